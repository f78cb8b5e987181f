"""Faster layers for Wan's autoencoder, with its own weights and results, which can also wrap around in longitude."""

from typing import Any

import torch
from diffusers.models.autoencoders.autoencoder_kl_wan import (
    AvgDown3D,
    DupUp3D,
    WanCausalConv3d,
    WanResample,
    WanRMS_norm,
)
from torch import Tensor, nn
from torch.nn import functional


def replace_layers(vae: nn.Module, wrap: bool) -> None:
    """Wan pads with zeros, which shows as a seam unless they `wrap`."""
    module: Any
    for name, module in list(vae.named_modules()):
        if isinstance(module, WanCausalConv3d):
            vae.set_submodule(name, CausalConvolution(module, wrap))
        elif isinstance(module, WanRMS_norm):
            vae.set_submodule(name, _ChannelNorm(module))
        elif isinstance(module, DupUp3D | AvgDown3D):
            vae.set_submodule(name, (_RepeatingShortcut if isinstance(module, DupUp3D) else _AveragingShortcut)(module))
        elif isinstance(module, WanResample) and module.mode != "none":
            kind = _Enlarge if module.mode.startswith("up") else _Shrink
            module.resample = kind(module.resample[1], wrap)


class CausalConvolution(nn.Module):
    """Gathers earlier frames and padding in one channels-last copy, where diffusers makes two."""

    def __init__(self, stock: WanCausalConv3d, wrap: bool) -> None:
        super().__init__()
        self.weight = nn.Parameter(stock.weight.contiguous(memory_format=torch.channels_last_3d), False)
        self.bias, self._stride, self._wrap = stock.bias, stock.stride, wrap
        self._side: int = stock._padding[0]
        self._earlier: int = stock._padding[4]

    def forward(self, frames: Tensor, earlier: Tensor | None = None) -> Tensor:
        batch, channels, count, height, width = frames.shape
        side, known = self._side, earlier.shape[2] if earlier is not None else 0
        known = min(known, self._earlier)
        # Before the video all is zero, so the taps that only ever meet that are left out: two thirds, for a still.
        idle = max(self._earlier - known - count + 1, 0)
        weight, blank = self.weight[:, :, idle:], self._earlier - known - idle
        if torch.compiler.is_compiling():  # the compiler writes each part straight into the whole
            parts = [frames] if earlier is None else [earlier, frames]
            frames = torch.cat([_widened(part.movedim(1, -1), side, self._wrap) for part in parts], dim=1)
            frames = functional.pad(frames, (0, 0, 0, 0, 0, 0, blank, 0)).movedim(-1, 1)
        elif side or known or blank:
            shape = (batch, blank + known + count, height, width + 2 * side, channels)
            padded = frames.new_empty(shape).movedim(-1, 1)
            padded[:, :, :blank] = 0
            if earlier is not None and known:
                padded[:, :, blank : blank + known, :, side : side + width] = earlier
            padded[:, :, -count:, :, side : side + width] = frames
            if side:
                padded[..., :side] = padded[..., width : width + side] if self._wrap else 0
                padded[..., -side:] = padded[..., side : 2 * side] if self._wrap else 0
            frames = padded
        return functional.conv3d(frames, weight, self.bias, self._stride, (0, side, 0))


class _ChannelNorm(nn.Module):
    def __init__(self, stock: WanRMS_norm) -> None:
        super().__init__()
        self.gamma = nn.Parameter(stock.gamma.flatten(), False)

    def forward(self, features: Tensor) -> Tensor:
        gamma = self.gamma.type_as(features)
        return functional.rms_norm(features.movedim(1, -1), gamma.shape, gamma, eps=1e-24).movedim(-1, 1)


class _Enlarge(nn.Module):
    """Doubling each pixel and then a 3×3 convolution, as one transposed convolution with 4/9 of the arithmetic."""

    def __init__(self, stock: nn.Conv2d, wrap: bool) -> None:
        super().__init__()
        spread = 4 * functional.avg_pool2d(functional.pad(stock.weight, (1, 1, 1, 1)), 2, 1)
        weight = spread.flip(2, 3).transpose(0, 1).contiguous(memory_format=torch.channels_last)
        self.weight, self.bias, self._wrap = nn.Parameter(weight, False), stock.bias, wrap

    def forward(self, images: Tensor) -> Tensor:
        images = _widened(images.movedim(1, -1), 1, self._wrap).movedim(-1, 1)
        return functional.conv_transpose2d(images, self.weight, self.bias, 2, (1, 3))


class _Shrink(nn.Module):
    def __init__(self, stock: nn.Conv2d, wrap: bool) -> None:
        super().__init__()
        self.convolution, self._wrap = stock, wrap

    def forward(self, images: Tensor) -> Tensor:
        padded = functional.pad(images, (0, 1, 0, 1))
        if self._wrap:
            padded[..., -1] = padded[..., 0]
        shrunk: Tensor = self.convolution(padded)
        return shrunk


class _RepeatingShortcut(nn.Module):
    """Channels become frames, rows and columns, and stay last."""

    def __init__(self, stock: DupUp3D) -> None:
        super().__init__()
        self._repeats, self._block = stock.repeats, (stock.factor_t, stock.factor_s, stock.factor_s)

    def forward(self, frames: Tensor, first_chunk: bool = False) -> Tensor:
        blocks = frames.movedim(1, -1).repeat_interleave(self._repeats, dim=-1).unflatten(-1, (-1, *self._block))
        frames = blocks.permute(0, 1, 5, 2, 6, 3, 7, 4).flatten(5, 6).flatten(3, 4).flatten(1, 2).movedim(-1, 1)
        return frames[:, :, self._block[0] - 1 :] if first_chunk else frames


class _AveragingShortcut(nn.Module):
    """Frames, rows and columns become channels, which stay last."""

    def __init__(self, stock: AvgDown3D) -> None:
        super().__init__()
        self._group, self._frames, self._side = stock.group_size, stock.factor_t, stock.factor_s

    def forward(self, frames: Tensor) -> Tensor:
        blocks = functional.pad(frames.movedim(1, -1), (0, 0, 0, 0, 0, 0, -frames.shape[2] % self._frames, 0))
        blocks = blocks.unflatten(3, (-1, self._side)).unflatten(2, (-1, self._side)).unflatten(1, (-1, self._frames))
        channels = blocks.permute(0, 1, 3, 5, 7, 2, 4, 6).flatten(4)
        averaged: Tensor = channels.unflatten(-1, (-1, self._group)).mean(-1)
        return averaged.movedim(-1, 1)


def _widened(features: Tensor, side: int, wrap: bool) -> Tensor:
    """(…, columns, channels) with `side` more columns at each edge."""
    if not side:
        return features
    if wrap:
        return torch.cat([features[..., -side:, :], features, features[..., :side, :]], dim=-2)
    return functional.pad(features, (0, 0, side, side))
