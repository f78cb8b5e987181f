"""Past views that GMA can recall later."""

import numpy as np
import torch
from torch import Tensor

from panoworld.arrays import Floats
from panoworld.generation.settings import AnchorRule
from panoworld.models.transformer import Anchors

_REACH = 2
"""Times the rule's `farthest`. Translation scales attention without bound, so views beyond this are not recalled."""


class ViewBank:
    """A bounded store of still-image latents in host memory, indexed by where they were seen."""

    def __init__(self, rule: AnchorRule, capacity: int = 1024) -> None:
        self._rule, self._capacity = rule, capacity
        self.positions = np.empty((0, 3))
        self.views: list[Tensor] = []
        self._free: list[Tensor] = []
        self._gaps = np.empty(0)
        """From each view to the nearest older one."""

    def __len__(self) -> int:
        return len(self.views)

    @torch.inference_mode()
    def add(self, positions: Floats, latents: Tensor) -> None:
        """Keep `latents` (1, channels, N, h, w) seen from `positions` (N, 3), thinning where views are densest."""
        if not self._free:
            # One block, touched as it fills. Views allocated one by one would pin the heap between a chunk's arrays.
            self._free = list(torch.empty(self._capacity + 1, *latents[:, :, :1].shape, dtype=torch.float16))
        for position, view in zip(positions, latents.split(1, dim=2), strict=True):
            self._gaps = np.append(self._gaps, self.gap(position))
            self.positions = np.vstack([self.positions, position])
            self.views.append(self._free.pop().copy_(view))
            if len(self) > self._capacity:
                # Of the closest two, the older one stays: a place should look as it did when first seen.
                self._remove(int(self._gaps.argmin()))

    def gap(self, position: Floats, among: int | None = None) -> float:
        """Metres to the nearest view, or to the nearest of the `among` oldest."""
        return float(_distances(self.positions[:among], position[None]).min(initial=np.inf))

    def recall(self, path: Floats, device: torch.device, not_within: float = 0.0) -> Anchors | None:
        """The views nearest to `path` (N, 3) and `not_within` some metres of its start: the rule's count, or none."""
        distances = _distances(self.positions, path)
        closest = distances.min(axis=1)
        eligible = np.flatnonzero((distances[:, 0] >= not_within) & (closest <= _REACH * self._rule.farthest))
        if len(eligible) == 0:
            return None
        chosen = np.resize(eligible[closest[eligible].argsort(kind="stable")], self._rule.count)
        latents = torch.cat([self.views[index] for index in chosen], dim=2).to(device, torch.float32)
        return Anchors(latents, torch.tensor(self.positions[chosen], device=device)[None])

    def _remove(self, index: int) -> None:
        to_removed = _distances(self.positions, self.positions[index][None])[:, 0]
        orphans = np.flatnonzero((to_removed <= self._gaps)[index + 1 :]) + index
        self.positions, self._gaps = np.delete(self.positions, index, axis=0), np.delete(self._gaps, index)
        self._free.append(self.views.pop(index))
        for orphan in orphans:
            self._gaps[orphan] = self.gap(self.positions[orphan], int(orphan))


def _distances(first: Floats, second: Floats) -> Floats:
    distances: Floats = np.linalg.norm(first[:, None] - second[None], axis=-1)
    return distances
