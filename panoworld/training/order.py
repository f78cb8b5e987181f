"""The order in which a run sees its windows. A sample depends on its number alone, so a run can resume anywhere."""

import functools
from dataclasses import dataclass

import numpy as np

from panoworld.arrays import Array


@dataclass(frozen=True)
class Sample:
    window: bytes
    text: bytes
    seed: int
    """Decides the sample's noise, timestep and yaw."""
    no_text: bytes | None = None
    """The empty prompt, for guidance."""


@dataclass(frozen=True)
class Draw:
    window: int
    drop_caption: bool
    seed: int


@dataclass(frozen=True)
class SampleOrder:
    """Windows are numbered dataset after dataset.

    Each round takes from every dataset as many windows as its weight, and each dataset goes through epochs of its own.
    """

    sizes: tuple[int, ...]
    weights: tuple[int, ...]
    seed: int
    caption_dropout: float

    def passes(self, samples: int) -> list[float]:
        """How often that many samples go through each dataset."""
        return [
            samples * weight / sum(self.weights) / size for size, weight in zip(self.sizes, self.weights, strict=True)
        ]

    def draw(self, number: int) -> Draw:
        rounds, turn = divmod(number, sum(self.weights))
        slot = int(np.random.default_rng([self.seed, 2, rounds]).permutation(sum(self.weights))[turn])
        dataset = int(np.searchsorted(np.cumsum(self.weights), slot, side="right"))
        taken = rounds * self.weights[dataset] + slot - sum(self.weights[:dataset])
        epoch, place = divmod(taken, self.sizes[dataset])
        window = sum(self.sizes[:dataset]) + int(_shuffled(self.sizes[dataset], self.seed, epoch)[place])
        rng = np.random.default_rng([self.seed, 1, number])
        return Draw(window, rng.random() < self.caption_dropout, int(rng.integers(2**63)))


@functools.lru_cache(maxsize=32)
def _shuffled(windows: int, seed: int, epoch: int) -> Array:
    return np.random.default_rng([seed, 0, epoch]).permutation(windows)
