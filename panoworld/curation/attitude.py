"""The camera's attitude at every frame of a stretch, from the pictures and the log together.

Pictures are precise from frame to frame, and wander over time. A log may jitter and may drift. How much of each it
does is measured against the pictures, so an exact log is followed exactly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation, Slerp

from panoworld.arrays import Array, Floats
from panoworld.curation.rotations import UP, best_rotation, chain, headings, robust_deviation, turns_between
from panoworld.curation.scan import Scan
from panoworld.curation.settings import Stabilisation
from panoworld.curation.smoothing import kalman_separate
from panoworld.curation.tracking import PHASE_VARIANCE
from panoworld.geometry.poses import Trajectory, about_up, interpolate
from panoworld.geometry.sphere import unit

_PICTURE_NOISE_MARGIN = 3.0
"""Compression moves whole regions together, so the pictures' noise may be this many times the tracker's variance."""
_WALK_SECONDS = 0.07
"""The time in which the pictures wander by the tracker's variance."""
_PICTURE_BIAS = 6.0
"""A drift of up to this many of the tracker's deviations a second may be the pictures' own."""
_DRIFT_EVIDENCE = 10.0
_PHASE_GATE = np.radians(3)
_ANCHOR_SECONDS = 10.0
_PRIOR_WEIGHT = 0.02
_COURSE_NOISE = 0.1


@dataclass(frozen=True)
class Attitudes:
    """Attitudes that agree with each other over seconds, in a frame that `anchor` ties to the world."""

    times: Floats
    rotations: Rotation
    travels: Floats
    """(N, 3) unit directions of travel seen in the pictures, in the frame of `rotations`; zero where unseen."""
    logged: Rotation | None = None
    up: Floats | None = None
    """The body axis that points up on average, where the log's tilt is not the pictures'."""
    level: bool = False
    """Whether the pictures are known to be level already."""
    drift: float = 0.0
    """Radians a second by which the log drifts, or zero where the pictures show no drift."""
    slips: Floats | None = None
    """(N,) radians by which the log drifted in the second around each frame."""

    def anchor(self, frames: slice, velocities: Floats | None) -> Rotation:
        """The rotation into the world around `frames`. `velocities` (N, 3) are the log's, zero where it hovers."""
        if self.up is None and not self.drift:
            return Rotation.identity()
        times = self.times[frames]
        near = slice(*np.searchsorted(self.times, [times[0] - _ANCHOR_SECONDS, times[-1] + _ANCHOR_SECONDS]))
        rotations = self.rotations[near]
        as_logged = np.zeros((3, 3))
        if self.logged is not None:
            as_logged = _PRIOR_WEIGHT * (self.logged[near] * rotations.inv()).as_matrix().mean(0)
        if self.up is None:
            # Either the log's tilt has held while it drifted in yaw, or the pictures' has held better than the log's.
            priors = [as_logged, _PRIOR_WEIGHT * np.eye(3)]
        else:
            up = rotations.apply(self.up).mean(0)
            if velocities is None:
                return Rotation.align_vectors(UP, up)[0]
            priors = [np.outer(UP, up) * (1e4 if self.level else _PRIOR_WEIGHT) + _PRIOR_WEIGHT * as_logged]
        assert velocities is not None
        fits = [_align_travel(self.travels[near], unit(velocities[near]), prior) for prior in priors]
        return max(fits, key=lambda fit: fit[1])[0]


def _align_travel(seen: Floats, flown: Floats, prior: Floats) -> tuple[Rotation, float]:
    """The rotation that lays the directions seen on those flown, and how many of them it explains."""
    weights = np.ones(len(flown))
    for _ in range(4):
        anchor = best_rotation(prior + (flown * weights[:, None]).T @ seen / len(flown))
        weights = 1 / (1 + ((anchor.apply(seen) - flown) ** 2).sum(1) / _COURSE_NOISE**2)
    return anchor, float(weights.sum())


def from_pictures(scan: Scan, stabilisation: Stabilisation, mount: Rotation, logged: Rotation | None) -> Attitudes:
    """What the camera has taken out already is not taken out again, not even by the pictures' own noise."""
    rotations = chain(scan.turns * (stabilisation != "locked"))
    if stabilisation == "levelled":
        rotations = about_up(np.cumsum(scan.turns[:, 2]))
    level = stabilisation != "none"
    up = UP if level else mount.inv().apply(UP)
    return Attitudes(scan.times, rotations, unit(rotations.apply(scan.travels)), logged, up, level)


def fuse(scan: Scan, log: Trajectory) -> Attitudes:
    """`log` is on the video's clock."""
    tracked = scan.variances[1:] < PHASE_VARIANCE
    logged = log.at(scan.times).orientations
    if tracked.sum() < 8:
        return Attitudes(scan.times, logged, unit(logged.apply(scan.travels)), logged)
    interval, log_interval = (float(np.median(np.diff(times))) for times in (scan.times, log.times))
    turns, variances = _fill_untracked(scan, logged, tracked)
    if log_interval > 1.5 * interval:
        logged = _between_rows(log, scan.times, turns)
    differences = _differences(logged, turns)
    # A fast log's samples within a frame average its jitter out. An exact log is better taken at the instant.
    averaged = _averaged(log, scan.times, interval, round(interval / log_interval))
    if _spread(smoother := _differences(averaged, turns), 1) < 0.9 * _spread(differences, 1):
        logged, differences = averaged, smoother

    frames_a_sample = max(1.0, log_interval / interval)
    usual = float(np.median(variances[tracked]))
    spread = _spread(differences, min(round(frames_a_sample), len(differences) // 2))
    jitter = max(spread - _PICTURE_NOISE_MARGIN * usual, 0) * frames_a_sample
    noise = jitter + np.append(usual, np.where(tracked, variances, usual)) * _PICTURE_NOISE_MARGIN / 2
    walk = np.where(tracked, variances * np.diff(scan.times) / _WALK_SECONDS, variances)
    steady, drifting = kalman_separate(scan.times, differences, noise, walk)
    drift = float(np.linalg.norm(np.diff(drifting.drift, axis=0), axis=1).sum() / np.ptp(scan.times))
    bias = max(_PICTURE_BIAS * float(np.sqrt(usual)), float(scan.biases.sum() / np.ptp(scan.times)))
    plain = steady.cost - drifting.cost > _DRIFT_EVIDENCE and drift > bias
    parts = drifting if plain else steady

    log_noise = (differences - parts.walk - parts.drift) * (jitter / noise)[:, None]
    undrift = chain(-np.diff(parts.drift, axis=0, prepend=0))
    rotations = undrift * Rotation.from_rotvec(-log_noise) * logged
    later, earlier = (interpolate(scan.times + half, scan.times, parts.drift) for half in (0.5, -0.5))
    travels, slips = unit(rotations.apply(scan.travels)), np.linalg.norm(later - earlier, axis=1)
    return Attitudes(scan.times, rotations, travels, logged, drift=drift * plain, slips=slips)


def disagreement(scan: Scan, logged: Rotation, apart: int) -> Floats:
    """Radians (N − apart) between the turns that the log and the pictures give over `apart` frames."""
    tracked = scan.variances[1:] < PHASE_VARIANCE
    seen = chain(np.vstack([np.zeros(3), _fill_untracked(scan, logged, tracked)[0]]))
    return np.asarray(np.linalg.norm(turns_between(seen, apart) - turns_between(logged, apart), axis=1))


def _fill_untracked(scan: Scan, logged: Rotation, tracked: Array) -> tuple[Floats, Floats]:
    """Turns and their variances. Where features failed they are the log's, with a phase yaw that is near the log's."""
    turns = np.where(tracked[:, None], scan.turns[1:], turns_between(logged))
    yaw_errors = headings(about_up(scan.turns[1:, 2] - turns[:, 2]))
    trusted = (scan.variances[1:] == PHASE_VARIANCE) & (np.abs(yaw_errors) < _PHASE_GATE)
    turns[trusted, 2] += yaw_errors[trusted]
    return turns, np.minimum(scan.variances[1:], PHASE_VARIANCE)


def _between_rows(log: Trajectory, times: Floats, turns: Floats) -> Rotation:
    """A slow log's attitude at `times`, with the pictures supplying the turns between its rows."""
    seen = chain(np.vstack([np.zeros(3), turns]))
    inside = (log.times >= times[0]) & (log.times <= times[-1])
    if inside.sum() < 2:
        return log.at(times).orientations
    rows = log.times[inside]
    corrections = log.orientations[inside] * Slerp(times, seen)(rows).inv()
    return Slerp(rows, corrections)(np.clip(times, rows[0], rows[-1])) * seen


def _differences(logged: Rotation, turns: Floats) -> Floats:
    """The log's error less the pictures' (N, 3), in world axes. It is summed in steps, so it may grow to any size."""
    slips = (logged[1:] * (logged[:-1] * Rotation.from_rotvec(turns)).inv()).as_rotvec()
    return np.vstack([np.zeros(3), np.cumsum(slips, axis=0)])


def _spread(differences: Floats, apart: int) -> float:
    """The variance of their white noise."""
    changes = differences[apart:] - differences[:-apart]
    return float(np.mean(robust_deviation(changes - np.median(changes, axis=0)) ** 2)) / 2


def _averaged(log: Trajectory, times: Floats, interval: float, count: int) -> Rotation:
    middle = log.at(times).orientations
    if count < 2:
        return middle
    # Near the log's ends the window narrows, so that it stays centred.
    widths = np.clip(2 * np.minimum(times - log.times[0], log.times[-1] - times), 0, interval)
    others = (log.at(times + widths * shift).orientations for shift in (np.arange(count) + 0.5) / count - 0.5)
    return middle * Rotation.from_rotvec(sum((middle.inv() * other).as_rotvec() for other in others) / count)
