"""Generation, streaming and the autoencoder beside stock diffusers, on random weights. It needs neither Ray nor PyAV.

`python -m panoworld.benchmarks.generation` checks the fast paths against the plain ones, and then times everything.
"""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from diffusers import UniPCMultistepScheduler, WanImageToVideoPipeline
from PIL import Image
from torch import Tensor

from panoworld.arrays import Pixels
from panoworld.benchmarks import random_models
from panoworld.benchmarks.random_models import SpeedSettings
from panoworld.benchmarks.timing import beside, best_device, describe, measure
from panoworld.generation.flight import Flight, FlightRig, advance_together
from panoworld.generation.memory import ViewBank
from panoworld.generation.rollout import STUDENT_SIGMAS
from panoworld.generation.sampling import sample_clip
from panoworld.generation.settings import BundleConfig, Sampling
from panoworld.models.codecs import encode_stills, video_to_pixels
from panoworld.models.settings import Tuning, torch_dtype
from panoworld.models.transformer import Anchors
from panoworld.settings import FRAMES_PER_LATENT

Work = Callable[[], object]
_GUIDANCE, _CHUNK_REPEATS = 5.0, 3


@torch.inference_mode()
def bench_generate(settings: SpeedSettings) -> dict[str, Any]:
    """A photo to a clip's frames, with guidance. Neither side encodes text."""
    device, photo = best_device(), _photo(settings)
    scheduler = UniPCMultistepScheduler(prediction_type="flow_prediction", use_flow_sigmas=True, flow_shift=5.0)
    noise, text, centres, anchors = _inputs(settings, device)

    def stock() -> Work:
        parts = {"transformer": random_models.stock_transformer(settings, device), "scheduler": scheduler}
        vae = random_models.stock_vae(settings, device)
        pipeline = WanImageToVideoPipeline(tokenizer=None, text_encoder=None, vae=vae, **parts, expand_timesteps=True)
        pipeline.set_progress_bar_config(disable=True)
        size = {"height": len(photo), "width": 2 * len(photo), "num_frames": settings.clip.frames}
        prompts = {"prompt_embeds": text, "negative_prompt_embeds": -text, "guidance_scale": _GUIDANCE}
        return lambda: pipeline(Image.fromarray(photo), **size, **prompts, num_inference_steps=settings.steps)

    def ours() -> Work:
        model, codec = random_models.our_transformer(settings, device), random_models.our_codec(settings, device)
        given = torch.cat([text, -text]), centres, anchors, Sampling(steps=settings.steps, guidance=_GUIDANCE)
        return lambda: video_to_pixels(
            codec.decode(sample_clip(model, scheduler, noise, encode_stills(codec, photo[None], device), *given))
        )

    baseline = measure(stock, settings.repeats, device)
    return _report(settings, [beside(baseline, "generate", measure(ours, settings.repeats, device))])


@torch.inference_mode()
def bench_stream(settings: SpeedSettings) -> dict[str, Any]:
    """A chunk with a full window. Stock Wan has no cache, so it runs over the whole window at every step."""
    device, chunking, repeats = best_device(), settings.chunking, _CHUNK_REPEATS * settings.repeats
    noise, text, _, _ = _inputs(settings, device, 1 + chunking.window + chunking.latents)
    frames = FRAMES_PER_LATENT * chunking.latents

    def stock() -> Work:
        model, vae = random_models.stock_transformer(settings, device), random_models.stock_vae(settings, device)
        latents, prompt = (tensor.to(torch_dtype(settings.precision)) for tensor in (noise, text))
        timesteps = noise.new_zeros(1, noise[0, 0].numel() // settings.shape.patch**2)

        def chunk() -> object:
            for _ in STUDENT_SIGMAS:
                velocity = model(latents, timesteps, prompt).sample
            return video_to_pixels(vae.decode(velocity[:, :, -1 - chunking.latents :]).sample.float())

        return chunk

    def ours(light: bool, count: int) -> Work:
        config = BundleConfig.model_construct(clip=settings.clip, causal=chunking)  # type: ignore[call-arg]
        model, codec = random_models.our_transformer(settings, device), random_models.our_codec(settings, device)
        rig = FlightRig(config, "random weights", model, codec, random_models.light_decoder(settings, device), device)
        photo, moves = _photo(settings), [np.tile([settings.clip.step, 0, 0], (frames, 1))] * count
        flights: list[Flight] = []

        def chunk() -> object:
            """The first call also starts the flights and fills their windows."""
            while len(flights) < count:
                flights.append(Flight.start(rig, ViewBank(config.anchors), photo, text, len(photo), 0, light))
            while flights[0].rollout.flown <= chunking.window:
                advance_together(flights, moves)
            return advance_together(flights, moves)

        return chunk

    baseline, results = measure(stock, repeats, device), []
    for name, light, count in (
        ("wan_decoder", False, 1),
        ("light_decoder", True, 1),
        ("batched", True, settings.flights),
    ):
        timed = measure(functools.partial(ours, light, count), repeats, device)
        each = {"seconds": timed["seconds"] / count, "chunk_seconds": timed["seconds"]}
        results.append(beside(baseline, name, timed | each | {"fps": frames / each["seconds"]}))
    return _report(settings, results)


@torch.inference_mode()
def bench_vae(settings: SpeedSettings) -> dict[str, Any]:
    device, dtype, clip = best_device(), torch_dtype(settings.precision), settings.clip
    video = torch.rand(1, 3, clip.frames, clip.height, 2 * clip.height, device=device)
    results = []
    for name, data in (("encode", video), ("decode", _inputs(settings, device)[0])):
        timed = [
            measure(lambda: functools.partial(getattr(make(settings, device), name), given), settings.repeats, device)  # noqa: B023
            for make, given in ((random_models.stock_vae, data.to(dtype)), (random_models.our_codec, data))
        ]
        results.append(beside(timed[0], name, timed[1]))
    return _report(settings, results)


@torch.inference_mode()
def relative_errors(settings: SpeedSettings) -> dict[str, float]:
    """Of one forward with these settings against plain fp32, and of the autoencoder against stock fp32."""
    device, plain = best_device(), settings.model_copy(update={"precision": "fp32", "tuning": Tuning()})
    latents, text, centres, anchors = _inputs(settings, device, 1 + settings.chunking.latents)

    def velocity(chosen: SpeedSettings) -> Tensor:
        model, timesteps = random_models.our_transformer(chosen, device), torch.full_like(centres[..., 0], 500)
        return torch.as_tensor(model(latents, timesteps, model.condition(text, latents.shape[3:], centres, anchors)))

    vae, codec = random_models.stock_vae(plain, device), random_models.our_codec(settings, device, wrap=False)
    video = vae.decode(latents[:, :, :3]).sample
    pairs = {
        "transformer": (velocity(settings), velocity(plain)),
        "decoder": (codec.decode(latents[:, :, :3]), video),
        "encoder": (codec.encode(video), vae.encode(video).latent_dist.mode()),
    }
    return {name: float((fast - exact).norm() / exact.norm()) for name, (fast, exact) in pairs.items()}


def _inputs(settings: SpeedSettings, device: torch.device, frames: int = 0) -> tuple[Tensor, Tensor, Tensor, Anchors]:
    """Latents, text, camera centres and anchors, for `frames` latent frames or else a clip's."""
    channels, in_a_clip, *size = settings.shape.latent_size(settings.clip)
    frames, views = frames or in_a_clip, BundleConfig.model_fields["anchors"].default.count
    with device:
        text = torch.randn(1, settings.architecture.text_tokens, settings.shape.text_size)
        anchors = Anchors(torch.randn(1, channels, views, *size), torch.randn(1, views, 3))
        return torch.randn(1, channels, frames, *size), text, torch.randn(1, frames, 3), anchors


def _photo(settings: SpeedSettings) -> Pixels:
    return np.random.default_rng(0).integers(256, size=(settings.clip.height, 2 * settings.clip.height, 3), dtype="u1")


def _report(settings: SpeedSettings, results: list[dict[str, Any]]) -> dict[str, Any]:
    return {"device": describe(best_device()), "settings": settings.model_dump(), "results": results}


def main() -> None:
    """A line of JSON for each part as it ends: plain, then compiled, and then with FP8 too."""
    for tuning in (Tuning(), Tuning(compile=True), Tuning(compile=True, fp8=True)):
        settings = SpeedSettings.for_this_machine().model_copy(update={"tuning": tuning})
        for part in (relative_errors, bench_stream, bench_generate, *([] if tuning.fp8 else [bench_vae])):
            print(json.dumps({"part": part.__name__, "tuning": tuning.model_dump(), **part(settings)}), flush=True)


if __name__ == "__main__":
    main()
