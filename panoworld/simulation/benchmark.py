"""The fixed benchmark: fifteen sequences of each of six manoeuvres."""

import numpy as np

from panoworld.arrays import Floats
from panoworld.clips import Clip
from panoworld.geometry.paths import named_path
from panoworld.simulation.settings import BENCHMARK_CLIPS

MANOEUVRES = {
    "forward": "forward",
    "backward": "backward",
    "lateral": "left",
    "vertical": "up",
    "arc": "arc",
    "loop": "loop",
}
"""Each with its named path. About half of the sequences fly the mirror image: right, down or clockwise."""
_SOURCE = "benchmark"


def benchmark_rng(index: int) -> np.random.Generator:
    """A spawn key sets these streams apart from all that a seed can give."""
    return np.random.default_rng(np.random.SeedSequence(index, spawn_key=(BENCHMARK_CLIPS,)))


def benchmark_path(index: int, frames: int, step: float) -> Floats:
    """Positions (frames, 3) in the first frame's body axes."""
    # The environment changes with every index, so the side must not simply follow it.
    side = -1 if (index + index // 8) % 2 else 1
    return named_path(MANOEUVRES[_manoeuvre(index)], frames, step) * [1, side, side]


def benchmark_source(index: int) -> str:
    return f"{_SOURCE}/{_manoeuvre(index)}/{index:02d}"


def manoeuvre_of(clip: Clip) -> str | None:
    """None for a clip from outside the benchmark."""
    kind, _, rest = clip.source.partition("/")
    manoeuvre = rest.partition("/")[0]
    return manoeuvre if kind == _SOURCE and manoeuvre in MANOEUVRES else None


def _manoeuvre(index: int) -> str:
    return list(MANOEUVRES)[index * len(MANOEUVRES) // BENCHMARK_CLIPS]
