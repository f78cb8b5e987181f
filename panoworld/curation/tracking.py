"""Rotation from frame to frame, from the pictures alone.

Each frame is turned to face as a recent key frame does, so that features keep their shape and errors add up only
from one key frame to the next.
"""

from dataclasses import dataclass, field
from typing import cast

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Floats, Pixels
from panoworld.curation.epipolar import Motion, solve_motion
from panoworld.geometry.sphere import latitudes, pixels_to_rays, rays_to_pixels, rotate_panorama

PHASE_VARIANCE = float(np.radians(0.5) ** 2)
"""Marks a step whose features failed, and whose turn is phase correlation's yaw."""
FEWEST_FEATURES = 16
_GRID_ROWS = 14
_HIGHEST_LATITUDE = np.radians(68)
_WINDOW = 11
_KEY_PARALLAX_PIXELS = 5
_KEY_FRAMES_APART = 30
_LEAST_LIKENESS = 0.7
_PHASE_HEIGHT = 96
_LEAST_PHASE_PEAK = 0.25
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.01)


@dataclass
class Step:
    """How the camera moved to reach a frame from the one before."""

    turn: Floats = field(default_factory=lambda: np.zeros(3))
    """A rotation vector that takes this frame's body axes to the earlier frame's."""
    variance: float = np.inf
    """Of each axis of `turn`. Infinite where the pictures say nothing."""
    travel: Floats = field(default_factory=lambda: np.zeros(3))
    """The direction of travel in this frame's body axes, times the parallax it caused in radians."""
    cut: bool = False


class Tracker:
    """Give it grey panoramas in order; `steps` then holds one entry for each."""

    def __init__(self, usable: Array) -> None:
        """`usable` (height, width) is false where features must not be taken."""
        self.steps: list[Step] = []
        self._usable = cv2.erode(usable.astype(np.uint8), np.ones((_WINDOW, _WINDOW), np.uint8)).astype(bool)
        self._pixel = np.pi / len(usable)
        self._direction: Floats | None = None
        self._previous: Pixels = np.zeros(usable.shape, np.uint8)

    def add(self, image: Pixels) -> None:
        if not self.steps:
            self._lose(image, Step())
            return
        last = self.steps[-1]
        followed = self._follow(
            image, Rotation.from_rotvec(last.turn if last.variance < PHASE_VARIANCE else np.zeros(3))
        )
        if not followed:
            self._set_key(self._previous)
            yaw, peak = phase_yaw(self._previous, image, self._usable)
            turn = np.array([0, 0, yaw])
            self._direction = None
            if not self._follow(image, Rotation.from_rotvec(turn)):
                blank = min(len(self._rays), len(_corners(image, self._usable))) < 2 * FEWEST_FEATURES
                self._lose(image, Step(turn, PHASE_VARIANCE) if peak >= _LEAST_PHASE_PEAK else Step(cut=not blank))
        self._previous = image

    def _lose(self, image: Pixels, step: Step) -> None:
        self.steps.append(step)
        self._set_key(image)
        self._previous = image

    def _set_key(self, image: Pixels) -> None:
        self._key, self._points = image, _corners(image, self._usable)
        self._rays = self._seen = self._to_rays(self._points)
        self._patches = _patches(image, self._points)
        self._found_at_key = len(self._points)
        self._attitudes = [Rotation.identity()]

    def _follow(self, image: Pixels, guess: Rotation) -> bool:
        """Append the step to `image`, unless too few of the key frame's features can be found in it."""
        attitude = self._attitudes[-1] * guess
        for _ in range(3):
            matched = self._match(image, attitude)
            if matched is None:
                return False
            motion, kept, seen = matched
            attitude = motion.turn * attitude
            # Patches are compared without rotation, so a poor guess is worth a second look.
            if motion.turn.magnitude() < 4 * self._pixel:
                break
        if motion.variance >= PHASE_VARIANCE:
            return False
        self.steps.append(Step((self._attitudes[-1].inv() * attitude).as_rotvec(), motion.variance))
        self._attitudes.append(attitude)
        self._points, self._rays, self._patches = self._points[kept], self._rays[kept], self._patches[kept]
        self._seen = motion.turn.apply(seen)
        span = len(self._attitudes) - 1
        # The direction is searched for afresh until parallax is plain enough to hold it.
        self._direction = motion.direction if motion.parallax > self._pixel else self._direction
        if motion.parallax > 0.3 * self._pixel:
            travels = Rotation.concatenate(self._attitudes[1:]).apply(motion.direction, inverse=True)
            for step, travel in zip(self.steps[-span:], travels * motion.parallax / span, strict=True):
                step.travel = travel
        worn = len(kept) < 0.6 * self._found_at_key or motion.parallax > _KEY_PARALLAX_PIXELS * self._pixel
        if worn or span >= _KEY_FRAMES_APART:
            self._set_key(image)
            self._direction = None
        return True

    def _match(self, image: Pixels, attitude: Rotation) -> tuple[Motion, Array, Floats] | None:
        """The motion that remains after `attitude`, the features that agree with it, and their rays in `image`."""
        if len(self._points) < FEWEST_FEATURES:
            return None
        turned = rotate_panorama(image, attitude.inv())
        start = np.column_stack(rays_to_pixels(self._seen, *image.shape)).astype(np.float32)
        points, status, _ = cv2.calcOpticalFlowPyrLK(
            self._key,
            turned,
            self._points,
            start,
            winSize=(_WINDOW, _WINDOW),
            maxLevel=3,
            criteria=_STOP,
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        likeness = np.einsum("ij,ij->i", self._patches, _patches(turned, points))
        found = np.flatnonzero(status.ravel().astype(bool) & (likeness > _LEAST_LIKENESS))
        needed = max(FEWEST_FEATURES, 0.3 * len(self._points))
        if len(found) < needed:
            return None
        rays = self._to_rays(points[found])
        motion = solve_motion(self._rays[found], rays, self._pixel, self._direction)
        return (motion, found[motion.inliers], rays[motion.inliers]) if motion.inliers.sum() >= needed else None

    def _to_rays(self, points: Array) -> Floats:
        columns, rows = points.astype(float).T
        return pixels_to_rays(columns, rows, *self._usable.shape)


def phase_yaw(first: Pixels, second: Pixels, usable: Array) -> tuple[float, float]:
    """The yaw from one grey panorama to the next by latitude-weighted phase correlation, and its peak, at most 1."""
    size = (2 * _PHASE_HEIGHT, _PHASE_HEIGHT)
    small = [
        cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA) for image in (first, second, usable)
    ]
    spectra = [np.fft.rfft((image - image.mean(1, keepdims=True)) * small[2]) for image in small[:2]]
    cross = spectra[1] * spectra[0].conj()
    weights = np.cos(latitudes(_PHASE_HEIGHT))[:, None] * np.abs(cross) ** 0.5
    phases = (weights * np.exp(1j * np.angle(cross))).sum(0) / (weights.sum(0) + 1e-6)
    fine = 16 * size[0]
    correlation = np.fft.irfft(phases[: _PHASE_HEIGHT // 2], fine) * fine / _PHASE_HEIGHT
    yaw = 2 * np.pi * correlation.argmax() / fine
    return float((yaw + np.pi) % (2 * np.pi) - np.pi), float(correlation.max())


def _corners(image: Pixels, usable: Array) -> Array:
    """Columns and rows (N, 2) of the best corner in each cell of an equal-area grid.

    A drone or a hand then holds no more of the features than of the sphere, however sharp it is.
    """
    height, width = image.shape
    shrink = 2 if height > 200 else 1
    small = cv2.resize(image, (width // shrink, height // shrink), interpolation=cv2.INTER_AREA)
    strength = cv2.cornerMinEigenVal(small, 5) * usable[::shrink, ::shrink][: len(small), : small.shape[1]]
    margin = _WINDOW // shrink
    strength[:, :margin] = strength[:, -margin:] = 0
    edges = np.linspace(_HIGHEST_LATITUDE, -_HIGHEST_LATITUDE, _GRID_ROWS + 1)
    rows = ((0.5 - edges / np.pi) * len(small)).astype(int)
    corners = []
    for top, bottom, latitude in zip(rows, np.maximum(rows[1:], rows[:-1] + 1), edges[1:], strict=False):
        cell = max(3, round((bottom - top) / np.cos(latitude)))
        band = strength[top:bottom, : small.shape[1] // cell * cell]
        cells = band.reshape(bottom - top, -1, cell).transpose(1, 0, 2).reshape(-1, (bottom - top) * cell)
        row, column = np.divmod(cells.argmax(1), cell)
        found = np.column_stack([column + cell * np.arange(len(cells)), row + top])
        corners.append(found[cells.max(1) > 2e-5])
    return np.asarray(np.concatenate(corners) * shrink, np.float32)


def _patches(image: Pixels, points: Array) -> Floats:
    """The neighbourhood of each point (N, window²), with zero mean and unit length."""
    if not len(points):
        return np.zeros((0, _WINDOW**2), np.float32)
    rows, columns = np.divmod(np.arange(_WINDOW**2, dtype=np.float32), _WINDOW)
    reach = _WINDOW // 2
    values = cv2.remap(image, points[:, :1] + columns - reach, points[:, 1:] + rows - reach, cv2.INTER_LINEAR)
    centred = values - values.mean(1, keepdims=True, dtype=np.float32)
    return cast(Floats, centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-3))
