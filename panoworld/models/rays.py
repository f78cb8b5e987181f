"""The ray encoding that DPRC and GMA share: PRoPE with one camera for each token's ray."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from panoworld.geometry.sphere import pixel_rays
from panoworld.models.rotary import grid_phases, harmonics, rotate


@dataclass(frozen=True)
class RayEncoding:
    """Each token's block-diagonal D: its ray transform T on half of a head's channels, and 2-D RoPE on the rest.

    D·Attention(Dᵀq, D⁻¹k, D⁻¹v) depends only on Tᵢ·Tⱼ⁻¹. Features are (B, tokens, heads, head size).
    """

    to_ray: Tensor
    """T (B, tokens, 4, 4), from the clip's axes to the ray's."""
    from_ray: Tensor
    phases: Tensor
    opposite_phases: Tensor

    @classmethod
    def build(
        cls,
        centres: Tensor,
        rows: int,
        columns: int,
        head_size: int,
        highest_harmonic: int,
        turns: Tensor | None = None,
    ) -> RayEncoding:
        """`centres` (B, frames, 3) are camera positions in the clip's level axes, near the origin.

        Only the ablation without rotation decoupling has `turns` (B, frames, 3, 3), from each camera's axes to those.
        """
        axes, *phases = _tables(centres.shape[1], rows, columns, head_size, highest_harmonic, centres.device)
        if turns is not None:
            axes = turns[:, :, None] @ axes
        from_ray = centres.new_zeros(*centres.shape[:2], rows * columns, 4, 4, dtype=torch.float32)
        to_ray = torch.zeros_like(from_ray)
        from_ray[..., :3, :3], from_ray[..., :3, 3] = axes, centres[:, :, None]
        to_ray[..., :3, :3], to_ray[..., :3, 3] = axes.mT, -(axes * centres[:, :, None, :, None]).sum(-2)
        from_ray[..., 3, 3] = to_ray[..., 3, 3] = 1
        return cls(to_ray.flatten(1, 2), from_ray.flatten(1, 2), *phases)

    def last(self, tokens: int) -> RayEncoding:
        transforms = self.to_ray[:, -tokens:], self.from_ray[:, -tokens:]
        return RayEncoding(*transforms, self.phases[-tokens:], self.opposite_phases[-tokens:])

    def encode_queries(self, features: Tensor) -> Tensor:
        return _apply(features, self.to_ray.mT, self.opposite_phases)

    def encode_keys(self, features: Tensor) -> Tensor:
        """For values too."""
        return _apply(features, self.from_ray, self.opposite_phases)

    def decode(self, features: Tensor) -> Tensor:
        return _apply(features, self.to_ray, self.phases)


@functools.lru_cache(maxsize=16)
@torch.inference_mode(False)  # a table that sampling made must serve training too
def _tables(
    frames: int, rows: int, columns: int, head_size: int, highest_harmonic: int, device: torch.device
) -> tuple[Tensor, Tensor, Tensor]:
    """What does not depend on where the camera is: the rays' axes, and the phases both ways."""
    frequencies = harmonics(head_size // 8, highest_harmonic)
    phases = grid_phases(
        torch.zeros(frames, 0, dtype=torch.float64),
        torch.outer((torch.arange(rows) + 0.5).double() * math.pi / rows, frequencies),
        torch.outer(torch.arange(columns).double() * 2 * math.pi / columns, frequencies),
    )
    return _ray_axes(rows, columns).to(device), phases.to(device), (phases * torch.tensor([1, -1])).to(device)


def _ray_axes(rows: int, columns: int) -> Tensor:
    """R = [x y r] (rows·columns, 3, 3) for the ray r through each token. No token sits on a pole."""
    rays = torch.tensor(pixel_rays(rows, columns)).flatten(0, 1)
    down = torch.tensor([0.0, 0.0, -1.0]).expand_as(rays)
    across = functional.normalize(torch.linalg.cross(down, rays), dim=-1)
    return torch.stack([across, torch.linalg.cross(rays, across), rays], dim=-1)


def _apply(features: Tensor, matrices: Tensor, phases: Tensor) -> Tensor:
    # Translation scales the features without bound, so this stays in fp32.
    with torch.autocast(features.device.type, enabled=False):
        projective, rotary = features.float().chunk(2, dim=-1)
        points = projective.reshape(*projective.shape[:2], -1, 4)
        if torch.compiler.is_compiling():  # the compiler fuses no matrix product, however small
            moved = (points[..., None, :] * matrices[:, :, None]).sum(-1)
        else:
            moved = points @ matrices.mT
        return torch.cat([moved.view(projective.shape), rotate(rotary, phases)], dim=-1).type_as(features)
