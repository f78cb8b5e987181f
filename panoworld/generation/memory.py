"""Past views that GMA can recall in later clips."""

import numpy as np
import torch
from torch import Tensor

from panoworld.arrays import Floats
from panoworld.generation.settings import AnchorRule
from panoworld.models.transformer import Anchors


class ViewBank:
    """A bounded store of still-image latents, indexed by where they were seen."""

    def __init__(self, rule: AnchorRule, capacity: int = 256) -> None:
        self._rule, self._capacity = rule, capacity
        self._positions = np.empty((0, 3))
        self._latents: list[Tensor] = []

    def __len__(self) -> int:
        return len(self._latents)

    def add(self, positions: Floats, latents: Tensor) -> None:
        """Keep `latents` (1, channels, N, h, w) seen from `positions` (N, 3), thinning where views are densest."""
        self._positions = np.concatenate([self._positions, positions])
        self._latents += [latent.clone() for latent in latents.split(1, dim=2)]
        while len(self) > self._capacity:
            gaps = _distances(self._positions, self._positions)
            gaps[np.triu_indices(len(self))] = np.inf
            # Of the closest two, the older one stays: a place should look as it did when first seen.
            newer = int(gaps.min(axis=1).argmin())
            self._positions = np.delete(self._positions, newer, axis=0)
            del self._latents[newer]

    def recall(self, path: Floats) -> Anchors | None:
        """The views nearest to `path` (N, 3), relative to its start. Always as many as in training, or none."""
        distances = _distances(self._positions, path)
        eligible = np.flatnonzero(distances[:, 0] >= self._rule.nearest)
        if len(eligible) == 0:
            return None
        nearest = eligible[distances[eligible].min(axis=1).argsort(kind="stable")]
        chosen = np.resize(nearest, self._rule.count)
        latents = torch.cat([self._latents[index] for index in chosen], dim=2)
        return Anchors(latents, torch.tensor(self._positions[chosen] - path[0], device=latents.device)[None].float())


def _distances(first: Floats, second: Floats) -> Floats:
    distances: Floats = np.linalg.norm(first[:, None] - second[None], axis=-1)
    return distances
