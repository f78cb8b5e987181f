"""Denoising one clip."""

import torch
from diffusers import UniPCMultistepScheduler
from torch import Tensor

from panoworld.generation.settings import Sampling
from panoworld.models.transformer import Anchors, PanoTransformer


def sample_clip(
    model: PanoTransformer,
    scheduler: UniPCMultistepScheduler,
    noise: Tensor,
    first_frame: Tensor,
    text: Tensor,
    centres: Tensor,
    anchors: Anchors | None,
    sampling: Sampling,
) -> Tensor:
    """Latents (1, channels, frames, h, w) that begin with `first_frame` and follow `centres` (1, frames, 3).

    With guidance, `text` holds the prompt and then the negative prompt, and both run as one batch.
    """

    def for_each_prompt(tensor: Tensor) -> Tensor:
        return tensor.expand(len(text), *tensor.shape[1:])

    if anchors is not None:
        anchors = Anchors(for_each_prompt(anchors.latents), for_each_prompt(anchors.centres))
    conditioning = model.condition(text, noise.shape[3:], for_each_prompt(centres), anchors)
    is_generated = (torch.arange(noise.shape[2], device=noise.device) > 0)[None]

    scheduler = type(scheduler).from_config(scheduler.config)  # it keeps state, and callers may run side by side
    scheduler.set_timesteps(sampling.steps, device=noise.device)
    latents = noise
    for index, timestep in enumerate(scheduler.timesteps):
        seam = model.seam_at(index, noise.shape[4])
        given = torch.cat([first_frame, latents[:, :, 1:]], dim=2)
        velocity = model(for_each_prompt(given), for_each_prompt(is_generated * timestep), conditioning, seam)
        if len(text) == 2:
            velocity = torch.lerp(velocity[1:], velocity[:1], sampling.guidance)
        latents = scheduler.step(velocity, timestep, latents, return_dict=False)[0]
    return torch.cat([first_frame, latents[:, :, 1:]], dim=2)
