"""A light decoder for Wan's latents: causal in time, and with no seam."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from panoworld.models.settings import LightDecoderShape
from panoworld.settings import FRAMES_PER_LATENT

DecoderState = dict[str, Tensor]
"""What a decoder keeps of earlier frames. It is empty before a video's first latent, and decoding updates it."""

_LAST_SHUFFLE = 2


class _WrappedConvolution(nn.Conv2d):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, padding=(1, 0))

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(torch.cat([images[..., -1:], images, images[..., :1]], dim=-1))


class _Level(nn.Module):
    """Works at one resolution. Each frame sees the one before it, once."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.from_previous = nn.Conv2d(width, width, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.SiLU(), _WrappedConvolution(width, width), nn.SiLU(), _WrappedConvolution(width, width))
            for _ in range(blocks)
        )

    def forward(self, frames: Tensor, before: Tensor) -> Tensor:
        """`frames` (B, T, width, h, w) follow `before` (B, 1, width, h, w)."""
        images: Tensor = frames.flatten(0, 1) + self.from_previous(torch.cat([before, frames[:, :-1]], 1).flatten(0, 1))
        for block in self.blocks:
            images = images + block(images)
        return images


class LightDecoder(nn.Module):
    """Each level has twice the resolution and half the width of the one before. The last two also double the frames."""

    def __init__(self, channels: int, latent_side: int, shape: LightDecoderShape) -> None:
        super().__init__()
        widths = [shape.width >> level for level in range(round(math.log2(latent_side // _LAST_SHUFFLE)) + 1)]
        self._frames_from_one = [1] * (len(widths) - 3) + [2, FRAMES_PER_LATENT // 2]
        self.first = _WrappedConvolution(channels, widths[0])
        self.levels = nn.ModuleList(_Level(width, shape.blocks) for width in widths)
        self.enlarge = nn.ModuleList(
            nn.Conv2d(wide, 4 * frames * narrow, 1)
            for (wide, narrow), frames in zip(itertools.pairwise(widths), self._frames_from_one, strict=True)
        )
        self.last = _WrappedConvolution(widths[-1], 3 * _LAST_SHUFFLE**2)

    def forward(self, latents: Tensor, state: DecoderState) -> Tensor:
        """Video (B, 3, frames, H, W), not clamped, for the `latents` that follow `state`."""
        batch, skipped = len(latents), 0 if state else FRAMES_PER_LATENT - 1
        images = self.first(latents.transpose(1, 2).flatten(0, 1).contiguous(memory_format=torch.channels_last))
        for index, level in enumerate(self.levels):
            frames = images.unflatten(0, (batch, -1))
            before = state[str(index)].type_as(frames) if str(index) in state else torch.zeros_like(frames[:, :1])
            state[str(index)] = frames[:, -1:].detach().clone()
            images = level(frames, before)
            if index < len(self.enlarge):
                images = functional.pixel_shuffle(self.enlarge[index](images), 2)
                images = images.unflatten(1, (self._frames_from_one[index], -1)).flatten(0, 1)
        video: Tensor = functional.pixel_shuffle(self.last(images), _LAST_SHUFFLE).unflatten(0, (batch, -1))
        return video[:, skipped:].transpose(1, 2)

    def decode(self, latents: Tensor, state: DecoderState | None = None) -> Tensor:
        video: Tensor = self(latents.type_as(self.last.weight), {} if state is None else state)
        return video.float().clamp(-1, 1)
