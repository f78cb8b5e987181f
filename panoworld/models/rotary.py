"""Rotary position codes, as unit complex numbers that multiply neighbouring pairs of channels."""

import functools
import math

import torch
from torch import Tensor

from panoworld.models.settings import Architecture

_WAN_THETA = 10_000.0


def rotate(features: Tensor, phases: Tensor) -> Tensor:
    """Turn `features` (B, N, heads, 2K) by `phases` (N, 1, K, 2), in fp32."""
    pairs = features.float().unflatten(-1, (-1, 2))
    if torch.compiler.is_compiling():  # the compiler fuses no complex arithmetic, which is the quicker without it
        (x, y), (cos, sin) = pairs.unbind(-1), phases.unbind(-1)
        turned = torch.stack([x * cos - y * sin, x * sin + y * cos], dim=-1)
    else:
        turned = torch.view_as_real(torch.view_as_complex(pairs) * torch.view_as_complex(phases))
    return turned.flatten(-2).type_as(features)


def harmonics(count: int, highest: int) -> Tensor:
    """Whole frequencies from `highest` down to 1. Any code built on them repeats after one turn."""
    return torch.logspace(math.log10(highest), 0, count, dtype=torch.float64).round()


@functools.lru_cache(maxsize=64)
@torch.inference_mode(False)  # a table that sampling made must serve training too
def backbone_phases(
    grid: tuple[int, int, int], head_size: int, architecture: Architecture, seam: int, device: torch.device
) -> Tensor:
    """Wan's RoPE (tokens, 1, head_size / 2, 2) over a grid of frames, rows and columns.

    Columns are numbered from `seam` and wrap around. Nothing else in the model knows where the picture's edge is, so
    this equals rolling the latents and rays by `seam` tokens and rolling the result back.
    """
    frames, rows, columns = (torch.arange(size, dtype=torch.float64) for size in grid)
    spatial = head_size // 6
    across = _wan_frequencies(spatial)
    if architecture.wrap == "harmonic":
        across = harmonics(spatial, architecture.highest_harmonic) * 2 * math.pi / len(columns)
    return grid_phases(
        torch.outer(frames, _wan_frequencies(head_size // 2 - 2 * spatial)),
        torch.outer(rows, _wan_frequencies(spatial)),
        torch.outer(columns.roll(seam), across),
    ).to(device)


def grid_phases(by_frame: Tensor, by_row: Tensor, by_column: Tensor) -> Tensor:
    """Join three tables of angles (positions, frequencies) into phases (tokens, 1, all frequencies, 2)."""
    grid = (len(by_frame), len(by_row), len(by_column))
    tables = (by_frame[:, None, None], by_row[None, :, None], by_column[None, None, :])
    phases = [torch.polar(torch.ones_like(angles), angles).to(torch.complex64).expand(*grid, -1) for angles in tables]
    return torch.view_as_real(torch.cat(phases, dim=-1).flatten(0, 2).unsqueeze(1))


def _wan_frequencies(count: int) -> Tensor:
    return torch.pow(_WAN_THETA, -torch.arange(count, dtype=torch.float64) / count)
