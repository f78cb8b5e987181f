"""From frames that are even in time to frames that are even in distance flown."""

import bisect
from dataclasses import dataclass

import numpy as np

from panoworld.arrays import Array, Floats

COARSEST = 1.5
"""The farthest apart, in steps, that source frames may be."""
_SHARP_BLEND = 0.075
"""Metres between two frames up to which a blend of them does not show double."""


@dataclass(frozen=True)
class Spacing:
    runs: list[Floats]
    """Unbroken runs of fractional frame numbers, a step apart. A fraction blends two frames."""
    too_coarse: Floats
    """The metres between those neighbouring frames that are too far apart for the step."""


def space_evenly(positions: Floats, moving: Array, alike: Array, step: float) -> Spacing:
    """Walk along frames' positions (N, 3) by 3-D arc length. Hovering, where `moving` (N − 1) is false, adds none.

    Between frames too far apart to blend, the nearer one is taken whole, with its own position. Frames that are
    `alike` (N − 1) show so little parallax that they blend sharply at any distance.
    """
    moves = np.linalg.norm(np.diff(positions, axis=0), axis=1) * moving
    arc = np.append(0, np.cumsum(moves)).tolist()
    blend_limit = min(COARSEST * step, _SHARP_BLEND)
    runs, reached = [[0.0]], 0.0
    while (after := bisect.bisect_left(arc, (target := reached + step) - 1e-9)) < len(arc):
        gap = arc[after] - arc[after - 1]
        if gap <= (COARSEST * step if alike[after - 1] else blend_limit):
            runs[-1].append(min(after, after - 1 + (target - arc[after - 1]) / gap))
            reached = target
            continue
        nearest = after - 1 if target - arc[after - 1] < min(arc[after] - target, step / 2) else after
        if gap > COARSEST * step or arc[nearest] - reached > COARSEST * step:
            runs.append([])
            nearest = after
        runs[-1].append(float(nearest))
        reached = arc[nearest]
    unbroken = []
    for run in map(np.array, runs):
        # What the log wandered while it hovered shows as a step that is too long.
        before, share = run.astype(int), (run % 1)[:, None]
        centres = positions[before] * (1 - share) + positions[np.ceil(run).astype(int)] * share
        chords = np.linalg.norm(np.diff(centres, axis=0), axis=1)
        unbroken += np.split(run, np.flatnonzero(chords > COARSEST * step + 1e-6) + 1)
    return Spacing(unbroken, moves[moves > COARSEST * step])


def window_starts(length: int, frames: int, stride: int | None) -> range:
    return range(0, length - frames + 1, stride or frames)
