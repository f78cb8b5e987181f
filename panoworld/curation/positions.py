"""A log's positions without their noise: outliers go first, then jitter. Gaps and jumps split the log into pieces."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import maximum_filter1d, median_filter

from panoworld.arrays import Array, Floats
from panoworld.curation.rotations import robust_deviation
from panoworld.curation.smoothing import JERK, whittaker

_SMOOTHED_RATE = 25
_LONGEST_SPIKE = 1.0
_SHORTEST_GAP = 0.3
_SMALLEST_JUMP = 0.1
_LONGEST_HOLD = 1.1


@dataclass(frozen=True)
class Piece:
    """A stretch of a log with no gap or jump in it."""

    start: float
    end: float
    curve: Any
    """Positions (N, 3) at given times; `curve(times, 1)` is velocity."""
    error: float
    """Metres by which a position may be off."""
    speed_noise: float
    """Metres a second that noise alone would seem to fly at."""


@dataclass(frozen=True)
class CleanPath:
    pieces: list[Piece]
    outliers: int
    noise: float
    """The jitter of one logged position, in metres."""


def clean_positions(times: Floats, positions: Floats, resolution: float, exact: bool) -> CleanPath:
    """`exact` positions, one to a frame, are split where they jump but are not smoothed."""
    if len(times) < 2:
        return CleanPath([], 0, 0.0)
    gap = max(_SHORTEST_GAP, 3.5 * float(np.median(np.diff(times))))
    stretch = np.append(0, np.cumsum(np.diff(times) > gap))
    if not exact:
        fresh = _fresh_fixes(times, positions)
        times, positions, stretch = times[fresh], positions[fresh], stretch[fresh]
    kept, jumps, noise = _find_outliers(times, positions, resolution)
    times, positions, stretch = times[kept], positions[kept], (stretch + np.cumsum(jumps))[kept]
    bridged = np.diff(times) <= max(gap, _LONGEST_SPIKE + _LONGEST_HOLD)
    edges = [0, *(np.flatnonzero((np.diff(stretch) > 0) | ~bridged) + 1), len(times)]
    pieces = [
        _fit_piece(times[start:end], positions[start:end], resolution, exact)
        for start, end in itertools.pairwise(edges)
        if end - start >= 2
    ]
    return CleanPath(pieces, int((~kept).sum()), noise)


def _fresh_fixes(times: Floats, positions: Floats) -> Array:
    """False for rows that only repeat a slower GPS's last fix. Longer repeats are hovering, and are only thinned."""
    changed = np.append(True, np.diff(positions, axis=0)[:, :2].any(1))
    starts = np.flatnonzero(changed)
    lengths = np.diff(np.append(starts, len(times)))
    if np.median(lengths) < 2:
        return np.ones(len(times), bool)
    durations = np.diff(np.append(times[starts], times[-1]))
    every = max(1, min(int(np.median(lengths)), int(0.5 / np.median(np.diff(times)))))
    due = (np.arange(len(times)) - np.repeat(starts, lengths)) % every == 0
    return cast(Array, changed | (due & np.repeat(durations > _LONGEST_HOLD, lengths)))


def _find_outliers(times: Floats, positions: Floats, resolution: float) -> tuple[Array, Array, float]:
    """Which rows to keep, which rows follow a jump, and the noise. A spike is a jump that soon comes back."""
    kept, jumps = np.ones(len(times), bool), np.zeros(len(times), bool)
    if len(times) < 5:
        return kept, jumps, 0.0
    intervals, moves = np.diff(times), np.diff(positions, axis=0)
    window = int(np.clip(0.5 / np.median(intervals), 4, 50)) * 2 + 1
    velocities = np.column_stack([median_filter(axis / intervals, window, mode="mirror") for axis in moves.T])
    surprises = moves - velocities * intervals[:, None]
    noise = float(np.linalg.norm(robust_deviation(np.diff(positions, 2, axis=0)))) / np.sqrt(6)
    usual = maximum_filter1d(np.linalg.norm(velocities, axis=1), window) * intervals
    limits = np.maximum(1.5 * usual, max(_SMALLEST_JUMP, 6 * noise, 3 * resolution))
    suspects = np.flatnonzero(np.linalg.norm(surprises, axis=1) > limits)
    longest = max(_LONGEST_SPIKE, 3.5 * float(np.median(intervals)))
    place = 0
    while place < len(suspects):
        first = suspects[place]
        soon = suspects[place : np.searchsorted(suspects, np.searchsorted(times, times[first + 1] + longest))]
        away = np.linalg.norm(np.cumsum(surprises[soon], axis=0), axis=1)
        back = np.flatnonzero(away < np.maximum(limits[first], 0.05 * np.maximum.accumulate(away)))
        if len(back):
            kept[first + 1 : soon[back[0]] + 1] = False
        else:
            jumps[first + 1] = True
        place += 1 + (back[0] if len(back) else 0)
    return kept, jumps, noise


def _fit_piece(times: Floats, positions: Floats, resolution: float, exact: bool) -> Piece:
    start, end, rounding = float(times[0]), float(times[-1]), resolution / math.sqrt(12)
    if exact or len(times) <= 2 * JERK:
        return Piece(start, end, make_interp_spline(times, positions, 1), rounding, 0.0)
    origin, counts = positions[0], np.ones(len(times))
    times, positions = times - start, positions - origin
    if (size := int(min(len(times) / times[-1] / _SMOOTHED_RATE, len(times) / (2 * JERK + 1)))) > 1:
        firsts = np.arange(0, len(times), size)
        counts = np.diff(np.append(firsts, len(times)))
        times = np.add.reduceat(times, firsts) / counts
        positions = np.add.reduceat(positions, firsts) / counts[:, None]
    # Rounded positions climb in stairs, whose corners look like motion unless some noise is insisted on.
    floors = np.array([rounding, rounding, 0]) * 0.7 / np.sqrt(counts.max())
    fits = [
        whittaker(times, axis, counts / counts.max(), floor) for axis, floor in zip(positions.T, floors, strict=True)
    ]
    smooth = np.column_stack([values for values, _, _ in fits])
    curve = make_interp_spline(times + start, smooth + origin, 3)
    # Between slow samples the path is unknown by a part of how much it bends there.
    bends = np.linalg.norm(curve(times + start, 2), axis=1) * np.gradient(times) ** 2 / 8
    error = max(rounding, float(np.linalg.norm([error for _, error, _ in fits])), float(np.median(bends)) / 2)
    return Piece(start, end, curve, error, float(np.linalg.norm([error / reach for _, error, reach in fits])))
