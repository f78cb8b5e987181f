"""The Python interface to a trained model."""

import os
from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from diffusers.pipelines.wan.pipeline_output import WanPipelineOutput
from diffusers.utils.torch_utils import randn_tensor
from PIL import Image
from torch import Tensor

from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError
from panoworld.generation.bundle import Bundle, check_height
from panoworld.generation.flight_plan import FlightPlan, PathLike, plan_flight
from panoworld.generation.memory import ViewBank
from panoworld.generation.sampling import sample_clip
from panoworld.generation.settings import Sampling
from panoworld.media.images import panorama_from_image, read_panorama
from panoworld.models.codecs import encode_stills, video_to_pixels
from panoworld.models.text import pad_embeddings
from panoworld.settings import FRAMES_PER_LATENT, ClipShape

ImageLike = str | os.PathLike[str] | Image.Image | Pixels


class PanoWorldPipeline:
    """One panorama and a camera path in, a panoramic video out."""

    def __init__(self, bundle: Bundle, device: str | torch.device = "cpu") -> None:
        self.bundle, self.config = bundle, bundle.config
        self.transformer = bundle.load_transformer()
        self.scheduler = bundle.load_scheduler()
        self.to(device)

    @classmethod
    def from_pretrained(
        cls, location: str | os.PathLike[str], base: str | None = None, device: str | torch.device = "cpu"
    ) -> "PanoWorldPipeline":
        """Load a bundle from a folder or an s3:// URI. `base` names its base, if that has moved."""
        return cls(Bundle.open(os.fspath(location), base), device)

    def to(self, device: str | torch.device) -> "PanoWorldPipeline":
        self.device = torch.device(device)
        self.transformer.to(self.device)
        self.codec = self.bundle.load_codec(self.device)
        self.text_encoder = self.bundle.load_text_encoder(self.device)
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
        generator: torch.Generator | None = None,
        output_type: Literal["np", "pt", "pil"] = "np",
        return_dict: bool = True,
    ) -> WanPipelineOutput | tuple[object]:
        """Generate a whole video. As in diffusers, `.frames[0]` is (frames, height, width, 3) in [0, 1].

        Whatever is left as None takes the value that the model was trained or saved with.
        """
        if output_type not in ("np", "pt", "pil"):
            raise InputError("output_type", f"{output_type!r} is unknown", "Use np, pt or pil")
        height = height or (width // 2 if width else self.config.clip.height)
        if width not in (None, 2 * height):
            raise InputError("width", f"{width} is not twice the height, {height}", f"Use {2 * height}")
        changes = {"steps": num_inference_steps, "guidance": guidance_scale}
        values = dict(self.config.sampling) | {key: value for key, value in changes.items() if value is not None}
        plan = plan_flight(trajectory, num_frames, self.config.clip)
        frames = self.frames(image, plan, prompt, negative_prompt, height, Sampling.parse(values, "sampling"), generator)

        video: object
        if output_type == "pil":
            video = [[Image.fromarray(frame) for frame in frames]]
        else:
            array = np.stack(list(frames))[None] / np.float32(255)
            video = array if output_type == "np" else torch.from_numpy(array).permute(0, 1, 4, 2, 3)
        return WanPipelineOutput(frames=video) if return_dict else (video,)

    def frames(
        self,
        image: ImageLike,
        plan: FlightPlan,
        prompt: str = "",
        negative_prompt: str = "",
        height: int | None = None,
        sampling: Sampling | None = None,
        generator: torch.Generator | None = None,
    ) -> Iterator[Pixels]:
        """Yield RGB frames as they are made, a clip at a time, so that memory does not grow with length."""
        height = ClipShape.parse({"height": height or self.config.clip.height}, "size").height
        check_height(height, self.bundle.token_side, "height")
        if isinstance(image, str | os.PathLike):
            first = read_panorama(os.fspath(image), height)
        else:
            first = panorama_from_image(image, "image", height)
        sampling = sampling or self.config.sampling
        prompts = [prompt, negative_prompt] if sampling.guidance > 1 else [prompt]
        return plan.render(self._fly(first, plan.waypoints, prompts, sampling, generator))

    @torch.inference_mode()
    def _fly(
        self, image: Pixels, waypoints: Floats, prompts: list[str], sampling: Sampling, rng: torch.Generator | None
    ) -> Iterator[Pixels]:
        """A frame for each waypoint. Each clip starts from the last one's final frame and recalls earlier views."""
        if len(waypoints) == 1:
            yield image
            return
        text = pad_embeddings([self.text_encoder.encode(text) for text in prompts], self.config.architecture.text_tokens)
        bank = ViewBank(self.config.anchors)
        length = self.config.clip.frames
        first_frame = encode_stills(self.codec, image[None], self.device)
        for start in range(0, len(waypoints) - 1, length - 1):
            path = _extended(waypoints[start : start + length], length)[::FRAMES_PER_LATENT]
            frames = self._clip(first_frame, path, text, bank, sampling, rng)
            yield from frames[1 if start else 0 : len(waypoints) - start]
            if start + length < len(waypoints):
                stills = encode_stills(self.codec, frames[FRAMES_PER_LATENT::FRAMES_PER_LATENT], self.device)
                bank.add(path[:-1], torch.cat([first_frame, stills[:, :, :-1]], dim=2))
                first_frame = stills[:, :, -1:]

    def _clip(
        self, first: Tensor, path: Floats, text: Tensor, bank: ViewBank, sampling: Sampling, rng: torch.Generator | None
    ) -> Pixels:
        noise = randn_tensor((*first.shape[:2], len(path), *first.shape[3:]), rng, self.device, torch.float32)
        centres = torch.tensor(path - path[0], dtype=torch.float32, device=self.device)[None]
        latents = sample_clip(self.transformer, self.scheduler, noise, first, text, centres, bank.recall(path), sampling)
        return video_to_pixels(self.codec.decode(latents))


def _extended(path: Floats, length: int) -> Floats:
    """Carry a short last stretch straight on, since the model knows only whole clips."""
    beyond = np.arange(1, length - len(path) + 1)[:, None] * (path[-1] - path[-2])
    return np.concatenate([path, path[-1] + beyond])
