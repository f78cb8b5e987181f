"""The offset between the video's clock and the log's, from motion that both have seen."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import minimize_scalar
from scipy.signal import correlate, find_peaks
from scipy.spatial.transform import Rotation, Slerp

from panoworld.arrays import Array, Floats
from panoworld.curation.positions import CleanPath
from panoworld.curation.rotations import best_rotation, chain, headings
from panoworld.curation.scan import Scan
from panoworld.curation.tracking import PHASE_VARIANCE
from panoworld.geometry.poses import Trajectory, about_up, interpolate
from panoworld.geometry.sphere import unit

LEAST_CONFIDENCE = 0.4
_GRID = 0.025
_TURN_SECONDS = 0.2
_TRAVEL_SECONDS = 0.1
LONGEST_COMPARISON = 120.0
_REFINING_ROWS = 4000
_WORST_MISMATCH = 0.5

Signal = Callable[[Floats], tuple[Floats, Array]]
"""Vectors (N, 3) at the given times, and whether each is known."""


@dataclass(frozen=True)
class Offset:
    seconds: float
    """What the log's clock reads when the video's reads zero."""
    source: str
    confidence: float = 1.0
    """One minus the mismatch here over the mismatch at the best rival offset."""


def estimate_offset(shot: Scan, log: Trajectory, path: CleanPath) -> Offset:
    """The surest offset that one uncut shot supports. Its confidence may be too low to use."""
    shot = shot[: int(np.searchsorted(shot.times, shot.times[0] + LONGEST_COMPARISON))]
    found = [Offset(0.0, "nothing", 0.0)]
    if len(shot) < 8 or len(log) < 4:
        return found[0]
    seen = chain(shot.turns)
    if log.rotations is not None:
        apart = turn_span(shot, log)
        turns = seen_turns(shot, seen, apart)
        logged = logged_turns(log.times, log.rotations, apart)
        yaw_only = logged_turns(log.times, about_up(headings(log.rotations)), apart)
        # Levelled footage shows only the log's yaw. A free rotation finds the offset under an undeclared mount.
        for signal, free in ((logged, False), (yaw_only, False), (logged, True)):
            found.append(_align(shot.times, turns, log.times, signal, free, "rotation"))
            if found[-1].confidence > 0.8:
                break
    # The tracker gives one direction from each key frame to the next. On a nearly even course those steps hide the
    # best offset. Smoothing them out shows it, but places it less exactly.
    for smoothed in (False, True):
        if max(offset.confidence for offset in found) < LEAST_CONFIDENCE:
            travel = _seen_travel(shot, seen, smoothed)
            found.append(_align(shot.times, travel, log.times, _logged_travel(path), True, "direction of travel"))
    return max(found, key=lambda offset: offset.confidence)


def turn_span(shot: Scan, log: Trajectory) -> float:
    """Seconds over which to compare turns: long enough to rise above jitter, and to be seen by both."""
    return max(_TURN_SECONDS, *(2 * float(np.median(np.diff(times))) for times in (shot.times, log.times)))


def seen_turns(shot: Scan, seen: Rotation, apart: float) -> Signal:
    lost = np.append(0, np.cumsum(shot.variances[1:] >= PHASE_VARIANCE))
    turns = logged_turns(shot.times, seen, apart)

    def signal(times: Floats) -> tuple[Floats, Array]:
        vectors, known = turns(times)
        return vectors, known & (np.interp(times, shot.times, lost) == np.interp(times + apart, shot.times, lost))

    return signal


def logged_turns(clock: Floats, attitudes: Rotation, apart: float) -> Signal:
    attitude_at = Slerp(clock, attitudes)
    gaps = np.append(0, np.cumsum(np.diff(clock) > 2 * apart))

    def signal(times: Floats) -> tuple[Floats, Array]:
        before, after = (attitude_at(np.clip(ends, clock[0], clock[-1])) for ends in (times, times + apart))
        unbroken = np.interp(times, clock, gaps) == np.interp(times + apart, clock, gaps)
        return (before.inv() * after).as_rotvec(), unbroken & (times >= clock[0]) & (times + apart <= clock[-1])

    return signal


def _seen_travel(shot: Scan, seen: Rotation, smoothed: bool) -> Signal:
    directions = unit(seen.apply(shot.travels))
    if smoothed:
        frames = _TRAVEL_SECONDS / float(np.median(np.diff(shot.times)))
        directions = gaussian_filter1d(directions, frames, axis=0, mode="nearest")
    middles = shot.times - np.gradient(shot.times) / 2

    def signal(times: Floats) -> tuple[Floats, Array]:
        vectors = interpolate(times, middles, directions)
        return unit(vectors), (np.linalg.norm(vectors, axis=1) > 0.9) & (times > middles[0]) & (times < middles[-1])

    return signal


def _logged_travel(path: CleanPath) -> Signal:
    def signal(times: Floats) -> tuple[Floats, Array]:
        velocities, known = np.zeros((len(times), 3)), np.zeros(len(times), bool)
        for piece in path.pieces:
            inside = slice(*np.searchsorted(times, [piece.start, piece.end]))
            velocities[inside], known[inside] = piece.curve(times[inside], 1), True
        return unit(velocities), known

    return signal


def _align(video_clock: Floats, seen: Signal, log_clock: Floats, logged: Signal, free: bool, source: str) -> Offset:
    """Slide one signal along the other. With `free`, the two may differ by any one rotation."""
    video_grid = np.arange(video_clock[0], video_clock[-1], _GRID)
    log_grid = _grid_without_gaps(log_clock, len(video_grid) * _GRID)
    mismatches = _mismatch_at_each_lag(*seen(video_grid), *logged(log_grid), free)
    best = int(mismatches.argmin())
    # A best lag at the end of those that could be compared is not a minimum.
    if (
        mismatches[best] > _WORST_MISMATCH
        or not np.isfinite(mismatches[[best - 1, (best + 1) % len(mismatches)]]).all()
    ):
        return Offset(0.0, source, 0.0)
    dips = find_peaks(-np.minimum(mismatches, 1), prominence=mismatches[best] / 2)[0]
    rival = min([1.0, *mismatches[dips[np.abs(dips - best) * _GRID > _TURN_SECONDS]]])

    coarse = log_grid[best] - video_grid[-1]
    # Refine at the log's own rows: between them it lacks quick turns, and its jitter looks smaller than it is.
    rows = log_clock[slice(*np.searchsorted(log_clock, video_clock[[0, -1]] + coarse))]
    rows = rows[:: len(rows) // _REFINING_ROWS + 1]
    reach = max(_GRID, float(np.median(np.diff(log_clock))) / 4)
    if len(rows) < 4:
        return Offset(0.0, source, 0.0)
    vectors, known = logged(rows)
    for end in (-reach, reach):
        known &= seen(rows - coarse + end)[1]

    def mismatch(shift: float) -> float:
        other = seen(rows[known] - coarse - shift)[0]
        other = best_rotation(vectors[known].T @ other).apply(other) if free else other
        return float(((vectors[known] - other) ** 2).sum())

    if known.sum() < 4:
        return Offset(0.0, source, 0.0)
    shift = minimize_scalar(mismatch, bounds=(-reach, reach), options={"xatol": 1e-5}).x
    return Offset(float(coarse + shift), source, float(1 - (mismatches[best] + 1e-3) / (rival + 1e-3)))


def _grid_without_gaps(clock: Floats, margin: float) -> Floats:
    """Even times up to `margin` seconds after any row. A log may stop for days, or have its clock set midway."""
    parts = np.split(clock, np.flatnonzero(np.diff(clock) > margin) + 1)
    return np.concatenate([np.arange(part[0], part[-1] + margin, _GRID) for part in parts])


def _mismatch_at_each_lag(seen: Floats, seen_known: Array, logged: Floats, logged_known: Array, free: bool) -> Floats:
    """Squared difference over variance, where enough of the two overlap, and infinity elsewhere."""

    def summed(of_logged: Array, of_seen: Array) -> Floats:
        return cast(Floats, correlate(of_logged * logged_known, of_seen * seen_known, method="fft"))

    seen_ones, logged_ones = np.ones(len(seen)), np.ones(len(logged))
    counts = np.rint(summed(logged_ones, seen_ones))
    energy = summed((logged**2).sum(1), seen_ones) + summed(logged_ones, (seen**2).sum(1))
    sums = [summed(axis, seen_ones) for axis in logged.T] + [summed(logged_ones, axis) for axis in seen.T]
    variance = energy - np.square(sums).sum(0) / np.maximum(counts, 1)
    if free:
        products = np.array([[summed(theirs, ours) for theirs in logged.T] for ours in seen.T]).transpose(2, 0, 1)
        strengths = np.linalg.svd(products, compute_uv=False)
        agreement = strengths[:, :2].sum(1) + strengths[:, 2] * np.sign(np.linalg.det(products))
    else:
        agreement = sum(summed(theirs, ours) for theirs, ours in zip(logged.T, seen.T, strict=True))
    enough = (counts >= max(0.5 * counts.max(), 0.5 / _GRID)) & (variance > 1e-7 * counts)
    return np.where(enough, (energy - 2 * agreement) / np.maximum(variance, 1e-12), np.inf)
