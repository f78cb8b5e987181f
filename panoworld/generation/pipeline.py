"""The Python interface to a trained model."""

import itertools
import numbers
import os
from collections.abc import Iterable, Iterator
from typing import Literal

import numpy as np
import torch
from diffusers.pipelines.wan.pipeline_output import WanPipelineOutput
from diffusers.utils.torch_utils import randn_tensor
from PIL import Image
from torch import Tensor

from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError
from panoworld.generation.alignment import align_latents
from panoworld.generation.boundary import BoundaryRefiner
from panoworld.generation.bundle import Bundle
from panoworld.generation.flight import Flight, FlightRig
from panoworld.generation.flight_plan import FlightPlan, PathLike, plan_flight
from panoworld.generation.memory import ViewBank
from panoworld.generation.sampling import sample_clip
from panoworld.generation.settings import Sampling, SamplingChanges
from panoworld.geometry.sphere import resize_panorama
from panoworld.media.images import panorama_from_image, read_panorama
from panoworld.media.layout_names import Layout
from panoworld.models.codecs import WanCodec, encode_stills, video_to_pixels
from panoworld.models.settings import Precision, Tuning, torch_dtype
from panoworld.models.text import pad_embeddings
from panoworld.settings import FRAMES_PER_LATENT, ClipShape

ImageLike = str | os.PathLike[str] | Image.Image | Pixels


class PanoWorldPipeline:
    """One panorama and a camera path in, a panoramic video out."""

    new_view_bank: type[ViewBank] = ViewBank

    def __init__(
        self,
        bundle: Bundle,
        device: str | torch.device = "cpu",
        precision: Precision = "fp32",
        tuning: Tuning | None = None,
    ) -> None:
        self.bundle, self.config, self._precision, self._tuning = bundle, bundle.config, precision, tuning or Tuning()
        self.transformer = bundle.load_generator().for_generation(precision, self._tuning)
        self.light_decoder = bundle.load_light_decoder()
        self.codec = bundle.load_codec(torch.device("cpu"), precision)
        if self._tuning.compile and isinstance(self.codec, WanCodec):
            self.codec.use_compiler()
        self.text_encoder = bundle.load_text_encoder(torch.device("cpu"), precision)
        self.scheduler = bundle.load_scheduler()
        # Read now: the files may be replaced or removed while the pipeline lives.
        self._token_side, self._fingerprint = bundle.shape.token_side, bundle.fingerprint
        self.to(device)

    @classmethod
    def from_pretrained(
        cls,
        location: str | os.PathLike[str],
        base: str | None = None,
        device: str | torch.device = "cpu",
        precision: Precision = "fp32",
        tuning: Tuning | None = None,
    ) -> PanoWorldPipeline:
        """Load a bundle from a folder or an s3:// URI. `base` names its base, if that has moved."""
        return cls(Bundle.open(os.fspath(location), base), device, precision, tuning)

    def to(self, device: str | torch.device) -> PanoWorldPipeline:
        if torch.device(device).type == "cuda" and not torch.cuda.is_available():
            raise InputError("device", "PyTorch finds no GPU here", "Use cpu")
        self.device = torch.device(device)
        self.transformer.to(self.device)
        self.codec.to(self.device)
        if not self._tuning.text_on_cpu:
            self.text_encoder.to(self.device)
        if self.light_decoder:
            self.light_decoder.to(self.device, torch_dtype(self._precision))
        return self

    def __call__(
        self,
        image: ImageLike,
        trajectory: PathLike = "forward",
        prompt: str = "",
        negative_prompt: str = "",
        num_frames: int | None = None,
        height: int | None = None,
        width: int | None = None,
        num_inference_steps: int | None = None,
        guidance_scale: float | None = None,
        generator: torch.Generator | list[torch.Generator] | None = None,
        output_type: Literal["np", "pt", "pil"] = "np",
        return_dict: bool = True,
        layout: Layout = "auto",
    ) -> WanPipelineOutput | tuple[object]:
        """Generate a whole video. As in diffusers, `.frames[0]` is (frames, height, width, 3) in [0, 1].

        Whatever is left as None takes the value that the model was trained or saved with.
        """
        if not (isinstance(prompt, str) and isinstance(negative_prompt, str)):
            raise InputError("prompt", "is not a string", "Give one string, since a call makes one video")
        if isinstance(generator, list):
            if len(generator) != 1:
                raise InputError("generator", f"is a list of {len(generator)}", "Give one: a call makes one video")
            generator = generator[0]
        if output_type not in ("np", "pt", "pil"):
            raise InputError("output_type", f"{output_type!r} is unknown", "Use np, pt or pil")
        height = height or (width // 2 if width else self.config.default_height)
        if width not in (None, 2 * height):
            raise InputError("width", f"{width} is not twice the height, {height}", f"Use {2 * height}")
        ClipShape.parse({"height": height}, "size")
        changes = SamplingChanges.parse({"steps": num_inference_steps, "guidance": guidance_scale}, "sampling")
        sampling = changes.applied_to(self.config.sampling)
        plan = plan_flight(trajectory, num_frames, self.config.clip)
        first = _read(image, height, layout)
        frames = self.fly(first, plan, prompt, negative_prompt, sampling, generator)

        video: object
        if output_type == "pil":
            video = [[Image.fromarray(frame) for frame in frames]]
        else:
            array = np.stack(list(frames))[None] / np.float32(255)
            video = array if output_type == "np" else torch.from_numpy(array).permute(0, 1, 4, 2, 3)
        return WanPipelineOutput(frames=video) if return_dict else (video,)

    def stream(
        self,
        image: ImageLike,
        motion: Iterable[Floats],
        prompt: str = "",
        seed: int = 0,
        layout: Layout = "auto",
    ) -> Iterator[Pixels]:
        """Yield the photo, and then an RGB frame for each move. `motion` is read only as frames are taken.

        It gives moves (3,), or several at a time (N, 3): metres from one frame to the next, in the photo's axes.
        """
        first = _read(image, self.config.default_height, layout)
        return itertools.chain([first], self.start_flight(first, prompt, seed).follow(motion))

    @torch.inference_mode()
    def start_flight(self, first: Pixels, prompt: str = "", seed: int = 0, light_decoder: bool = True) -> Flight:
        """A flight with frames the size of `first`. It uses the light decoder, if the model has one."""
        if not isinstance(seed, numbers.Integral) or not 0 <= seed < 2**63:
            raise InputError("seed", f"{seed!r} is not a whole number from 0 to 2⁶³ − 1", "Give one")
        if not isinstance(prompt, str):
            raise InputError("prompt", "is not a string", "Give one string")
        if not (isinstance(first, np.ndarray) and first.dtype == np.uint8 and first.shape[1:] == (2 * len(first), 3)):
            fix = "Read it with panoworld.media.images.read_panorama"
            raise InputError("first", "is not an array of RGB bytes (height, 2 × height, 3)", fix)
        rig, bank = self._rig(), self.new_view_bank(self.config.anchors)
        return Flight.start(rig, bank, self._fitted(first), self._embed([prompt]), len(first), seed, light_decoder)

    def resume_flight(self, data: bytes) -> Flight:
        """Carry on from `Flight.save`."""
        return Flight.resume(self._rig(), self.new_view_bank(self.config.anchors), data)

    def fly(
        self,
        first: Pixels,
        plan: FlightPlan,
        prompt: str = "",
        negative_prompt: str = "",
        sampling: Sampling | None = None,
        generator: torch.Generator | int | None = None,
    ) -> Iterator[Pixels]:
        """Yield RGB frames the size of `first` as they are made, so that memory does not grow with length."""
        photo, sampling = self._fitted(first), self.config.in_effect(sampling or self.config.sampling)
        if isinstance(generator, int):
            generator = torch.Generator().manual_seed(generator)
        if len(plan.waypoints) == 1:
            flown = iter([photo])
        elif self.config.causal:
            flown = self._chunk_by_chunk(photo, plan.waypoints, prompt, sampling, generator)
        else:
            prompts = [prompt, negative_prompt] if sampling.guidance > 1 and prompt != negative_prompt else [prompt]
            flown = self._clip_by_clip(photo, plan.waypoints, prompts, sampling, generator)
        return plan.render(resize_panorama(frame, len(first)) for frame in flown)

    def _fitted(self, photo: Pixels) -> Pixels:
        """At the largest size in whole tokens that fits: 704 rows for Wan's 720."""
        side = self._token_side
        return resize_panorama(photo, max(len(photo) // side, 1) * side)

    def _embed(self, prompts: list[str]) -> Tensor:
        embeddings = [self.text_encoder.encode(prompt) for prompt in prompts]
        return pad_embeddings(embeddings, self.config.architecture.text_tokens).to(self.device)

    def _rig(self) -> FlightRig:
        if self.config.causal is None:
            raise InputError("model", "is not causal, so it cannot stream", "Distil it as the realtime recipe does")
        parts = self.transformer, self.codec, self.light_decoder
        return FlightRig(self.config, self._fingerprint, *parts, self.device)

    def _refiner(self, photo: Pixels, frames: Pixels, positions: Floats, sampling: Sampling) -> BoundaryRefiner | None:
        return BoundaryRefiner(photo, frames, positions) if sampling.refine_boundary else None

    def _chunk_by_chunk(
        self, photo: Pixels, waypoints: Floats, prompt: str, sampling: Sampling, rng: torch.Generator | None
    ) -> Iterator[Pixels]:
        """A frame for each waypoint, from a causal model."""
        seed = int(torch.randint(2**62, (), generator=rng, device=rng.device if rng else None))
        flight, length = self.start_flight(photo, prompt, seed, sampling.light_decoder), self.config.chunk_frames
        flight.steadying = sampling.steadying
        stretches = (waypoints[start : start + length + 1] for start in range(0, len(waypoints) - 1, length))
        chunks = (flight.fly_through(_extended(part, length + 1)[1:])[: len(part) - 1] for part in stretches)
        frames = itertools.chain.from_iterable(chunks)
        opening = [photo, *itertools.islice(frames, self.config.clip.frames - 1)]
        refiner = self._refiner(photo, np.stack(opening), waypoints[: len(opening)], sampling)
        yield photo
        for frame, position in zip(itertools.chain(opening[1:], frames), waypoints[1:], strict=True):
            yield refiner.refine(frame, position) if refiner else frame

    @torch.inference_mode()
    def _clip_by_clip(
        self, photo: Pixels, waypoints: Floats, prompts: list[str], sampling: Sampling, rng: torch.Generator | None
    ) -> Iterator[Pixels]:
        """A frame for each waypoint. Each clip starts from the last one's final frame and recalls earlier views."""
        text, bank, length = self._embed(prompts), self.new_view_bank(self.config.anchors), self.config.clip.frames
        first_frame = photo_latent = encode_stills(self.codec, photo[None], self.device)
        refiner = None
        for start in range(0, len(waypoints) - 1, length - 1):
            positions = _extended(waypoints[start : start + length], length)
            path, wanted = positions[::FRAMES_PER_LATENT], min(length, len(waypoints) - start)
            frames = self._clip(first_frame, path, text, bank, sampling, rng)
            if not start:
                refiner = self._refiner(photo, frames, positions, sampling)
                yield photo if refiner else frames[0]
            for index in range(1, wanted):
                if refiner:
                    frames[index] = refiner.refine(frames[index], positions[index])
                yield frames[index]
            if start + length < len(waypoints):
                stills = encode_stills(self.codec, frames[FRAMES_PER_LATENT::FRAMES_PER_LATENT], self.device)
                bank.add(path[:-1], torch.cat([first_frame, stills[:, :, :-1]], dim=2))
                first_frame = stills[:, :, -1:]
                if sampling.align_latents:
                    first_frame = align_latents(first_frame, photo_latent)

    def _clip(
        self, first: Tensor, path: Floats, text: Tensor, bank: ViewBank, sampling: Sampling, rng: torch.Generator | None
    ) -> Pixels:
        noise = randn_tensor((*first.shape[:2], len(path), *first.shape[3:]), rng, self.device, torch.float32)
        centres = torch.tensor(path, device=self.device)[None]
        anchors = bank.recall(path, self.device, not_within=self.config.anchors.nearest)
        latents = sample_clip(self.transformer, self.scheduler, noise, first, text, centres, anchors, sampling)
        return video_to_pixels(self.codec.decode(latents))


def _read(image: ImageLike, height: int, layout: Layout) -> Pixels:
    if isinstance(image, str | os.PathLike):
        return read_panorama(os.fspath(image), height, layout)
    return panorama_from_image(image, "image", height, layout)


def _extended(path: Floats, length: int) -> Floats:
    """Carry a short last stretch straight on, since the model knows only whole clips."""
    beyond = np.arange(1, length - len(path) + 1)[:, None] * (path[-1] - path[-2])
    return np.concatenate([path, path[-1] + beyond])
