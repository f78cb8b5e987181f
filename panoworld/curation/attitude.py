"""The camera's attitude at every frame of a stretch, from the pictures and the log together.

Pictures are precise from frame to frame, and wander over time. A log may jitter and may drift. How much of each it
does is measured against the pictures, so an exact log is followed exactly.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solveh_banded
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Floats
from panoworld.curation.rotations import (
    UP,
    about_up,
    best_rotation,
    chain,
    headings,
    robust_deviation,
    turns_between,
    unit,
)
from panoworld.curation.scan import Scan
from panoworld.curation.settings import Stabilisation
from panoworld.curation.tracking import PHASE_VARIANCE

_DRIFT_SECONDS = 1.5
_DRIFT_SIGNIFICANCE = 3.0
_PHASE_GATE = np.radians(3)
_ANCHOR_SECONDS = 10.0
_PRIOR_WEIGHT = 0.02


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

    def anchor(self, frames: slice, velocities: Floats | None) -> Rotation:
        """The rotation into the world around `frames`. `velocities` (N, 3) are the log's, zero where it hovers."""
        if self.up is None and not self.drift:
            return Rotation.identity()
        times = self.times[frames]
        near = slice(*np.searchsorted(self.times, [times[0] - _ANCHOR_SECONDS, times[-1] + _ANCHOR_SECONDS]))
        rotations = self.rotations[near]
        products = np.zeros((3, 3))
        if self.up is not None:
            products += np.outer(UP, rotations.apply(self.up).mean(0)) * (1e4 if self.level else _PRIOR_WEIGHT)
        if self.logged is not None:
            weight = _PRIOR_WEIGHT if self.up is None else _PRIOR_WEIGHT**2
            products += weight * (self.logged[near] * rotations.inv()).as_matrix().mean(0)
        if velocities is None:
            return Rotation.align_vectors(UP, products[2])[0]
        flown, seen = unit(velocities[near]), self.travels[near]
        weights = np.ones(len(flown))
        for _ in range(4):
            anchor = best_rotation(products + (flown * weights[:, None]).T @ seen / len(flown))
            weights = 1 / (1 + ((anchor.apply(seen) - flown) ** 2).sum(1) / 0.1**2)
        return anchor


def from_pictures(scan: Scan, stabilisation: Stabilisation, mount: Rotation, logged: Rotation | None) -> Attitudes:
    """What the camera has taken out already is not taken out again, not even by the pictures' own noise."""
    rotations = chain(scan.turns * (stabilisation != "locked"))
    if stabilisation == "levelled":
        rotations = about_up(np.cumsum(scan.turns[:, 2]))
    level = stabilisation != "none"
    up = UP if level else mount.inv().apply(UP)
    return Attitudes(scan.times, rotations, unit(rotations.apply(scan.travels)), logged, up, level)


def fuse(scan: Scan, logged: Rotation, log_interval: float) -> Attitudes:
    """`logged` is the log's attitude at each frame, and `log_interval` the seconds between its own samples."""
    tracked = scan.variances[1:] < PHASE_VARIANCE
    if tracked.sum() < 4:
        return Attitudes(scan.times, logged, unit(logged.apply(scan.travels)), logged)
    turns, variances = _fill_untracked(scan, logged, tracked)
    # How the log's error, less the pictures', changes from frame to frame, in world axes.
    slips = (logged[1:] * (logged[:-1] * Rotation.from_rotvec(turns)).inv()).as_rotvec()
    intervals = np.diff(scan.times)
    drifts = _drifts(slips, intervals, tracked, variances)
    differences = np.vstack([np.zeros(3), np.cumsum(slips - drifts, axis=0)])

    frames_a_sample = max(1.0, log_interval / float(np.median(intervals)))
    lag = int(np.clip(max(frames_a_sample, 0.1 / float(np.median(intervals))), 1, len(differences) // 2))
    spread = float(np.mean(robust_deviation(differences[lag:] - differences[:-lag]) ** 2)) / 2
    jitter = max(spread - 2 * lag * float(np.median(variances[tracked])), 0) * frames_a_sample
    noise = differences - kalman_smooth(differences, variances, jitter)
    undrift = chain(np.vstack([np.zeros(3), -drifts]))
    rotations = undrift * Rotation.from_rotvec(-noise) * logged
    drift = float(np.linalg.norm(drifts, axis=1).sum() / intervals.sum())
    return Attitudes(scan.times, rotations, unit(rotations.apply(scan.travels)), logged, drift=drift)


def kalman_smooth(measured: Floats, walk_variances: Floats, noise_variance: float) -> Floats:
    """A random walk (N, D), given its measurements: the Kalman smoother, solved in its banded information form."""
    stiffness = np.minimum(noise_variance / walk_variances, 1e10)
    bands = np.array([1 + np.pad(stiffness, (1, 0)) + np.pad(stiffness, (0, 1)), np.pad(-stiffness, (0, 1))])
    return np.asarray(solveh_banded(bands, measured, lower=True))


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


def _drifts(slips: Floats, intervals: Floats, tracked: Array, variances: Floats) -> Floats:
    """The log's drift over each interval, or zeros where it is no more than the pictures' own wander."""
    width = _DRIFT_SECONDS / float(np.median(intervals))
    # Jitter cancels between neighbouring slips, except at the ends of tracked runs, which therefore fade in.
    weights = np.clip(2 * gaussian_filter1d(tracked * 1.0, width / 4, mode="constant") - 1, 0, 1) * tracked
    slipped = gaussian_filter1d(slips * weights[:, None], width, axis=0, mode="constant")
    rates = slipped / (gaussian_filter1d(intervals * weights, width, mode="constant")[:, None] + 1e-12)
    averaged = min(3.5 * width, tracked.sum() / 2)
    wander = np.sqrt(3 * np.median(variances[tracked]) / averaged) / np.median(intervals)
    drifting = np.median(np.linalg.norm(rates[tracked], axis=1)) > _DRIFT_SIGNIFICANCE * wander
    return np.asarray(rates * intervals[:, None] * drifting)
