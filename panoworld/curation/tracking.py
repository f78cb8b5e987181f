"""Rotation from frame to frame, from the pictures alone.

Every frame is matched with a recent key frame, so errors add up only from one key frame to the next.
"""

from collections import deque
from dataclasses import dataclass, field

import cv2
import numpy as np

from panoworld.arrays import Array, Floats, Pixels
from panoworld.curation.epipolar import Motion, solve_motion
from panoworld.curation.patches import SIDE, Pyramid, cut_patches, find_patches, rotated
from panoworld.curation.rotations import matrix_of, vector_of
from panoworld.geometry.sphere import latitudes

PHASE_VARIANCE = float(np.radians(0.5) ** 2)
"""Marks a step whose features failed, and whose turn is phase correlation's yaw."""
_FEWEST_FEATURES = 16
_FEWEST_BANDS, _ROWS_IN_A_BAND = 14, 26
_KEY_PARALLAX, _KEY_PARALLAX_PIXELS = np.radians(6), 12
"""A key frame lasts until parallax passes the larger of these."""
_KEY_FRAMES_APART = 60
_WORST_STRETCH = 0.4
_LEAST_LIKENESS = 0.8
_BEST_PRECISION_PIXELS = 0.02
_STILL_PIXELS = 0.25
_LEAP = 4.0
_FORESEEN_SHARE = 0.8
_SMALLEST_LEAP_PIXELS = 2.0
_PHASE_HEIGHT = 96
_LEAST_PHASE_PEAK = 0.25


@dataclass
class Step:
    """How the camera moved to reach a frame from the one before."""

    turn: Floats = field(default_factory=lambda: np.zeros(3))
    """A rotation vector that takes this frame's body axes to the earlier frame's."""
    variance: float = np.inf
    """Of each axis of `turn`. Infinite where the pictures say nothing."""
    travel: Floats = field(default_factory=lambda: np.zeros(3))
    """The direction of travel in this frame's body axes, times the parallax it caused in radians."""
    bias: float = 0.0
    """Radians by which that parallax may have dragged `turn` the same way as its neighbours."""
    cut: bool = False


class Tracker:
    """Give it grey panoramas in order; `steps` then holds one entry for each."""

    def __init__(self, usable: Array) -> None:
        """`usable` (height, width) is false where features must not be taken."""
        self.steps: list[Step] = []
        self._usable = cv2.erode(usable.astype(np.uint8), np.ones((SIDE, SIDE), np.uint8)).astype(bool)
        self._pixel = np.pi / len(usable)
        self._bands = max(_FEWEST_BANDS, len(usable) // _ROWS_IN_A_BAND)
        # Measured on rendered flights: patches that span more of the sphere bend in ways that a stretch cannot follow.
        self._drag = 0.003 + 0.12 * (SIDE * self._pixel) ** 2
        self._previous: Pixels = np.zeros(usable.shape, np.uint8)
        self._attitudes: list[Floats] = []
        self._advances: deque[float] = deque(maxlen=10)
        self._parallax = 0.0
        self._direction: Floats | None = None

    def add(self, image: Pixels) -> None:
        pyramid = Pyramid(image)
        if not self.steps:
            self.steps.append(Step())
            self._set_key(pyramid)
        elif not self._follow(pyramid, self.steps[-1].turn, levels=2):
            self._recover(image, pyramid)
        self._previous = image

    def _recover(self, image: Pixels, pyramid: Pyramid) -> None:
        """Try again from the frame before, facing as phase correlation suggests. Failing that, start afresh."""
        self._set_key(Pyramid(self._previous))
        yaw, peak = phase_yaw(self._previous, image, self._usable)
        turn = np.array([0, 0, yaw])
        if self._follow(pyramid, turn, levels=4):
            return
        before = len(self._patches)
        self._set_key(pyramid)
        blank = min(before, len(self._patches)) < 2 * _FEWEST_FEATURES
        self.steps.append(Step(turn, PHASE_VARIANCE) if peak >= _LEAST_PHASE_PEAK else Step(cut=not blank))

    def _set_key(self, pyramid: Pyramid, carried: Array | None = None) -> None:
        """Patches that are `carried` over keep their first look, so the error of this frame cancels at the next."""
        if carried is None:
            self._patches = cut_patches(pyramid, self._usable, np.zeros((0, 3)), self._bands)
            self._moved = self._patches.places
        else:
            moved = self._moved[carried] @ self._attitudes[-1]
            fresh = cut_patches(pyramid, self._usable, moved[:, 0], self._bands)
            self._patches = self._patches[carried].turned(self._attitudes[-1]).joined(fresh)
            self._moved = np.concatenate([moved, fresh.places])
        self._rays = self._moved[:, 0]
        self._drifts, self._foreseen = np.zeros_like(self._rays), False
        self._found_at_key = len(self._patches)
        self._attitudes, self._parallax = [np.eye(3)], 0.0
        self._direction = None

    def _follow(self, pyramid: Pyramid, guess: Floats, levels: int) -> bool:
        """Append the step to a picture, unless too few of the key frame's features can be found in it."""
        attitude = self._attitudes[-1] @ matrix_of(guess)
        for _ in range(3):
            matched = self._match(pyramid, attitude, levels)
            if matched is None:
                return False
            motion, kept, moved = matched
            attitude = motion.turn @ attitude
            # A poor guess loses features that a second look finds.
            if np.abs(motion.turn - np.eye(3)).max() < 3 * self._pixel:
                break
        self.steps.append(Step(vector_of(self._attitudes[-1].T @ attitude), motion.variance))
        self._attitudes.append(attitude)
        before, self._moved = self._moved, rotated(moved, motion.turn.T)
        self._drifts = (self._moved[:, 0] - before[:, 0]) * kept[:, None]
        span = len(self._attitudes) - 1
        if self._leaps(motion.parallax):
            self.steps[-1] = Step(cut=True)
            self._set_key(pyramid)
            return True
        # The direction is searched for afresh until parallax is plain enough to hold it.
        self._direction = motion.direction if motion.parallax > 2 * self._pixel else None
        if motion.parallax > 0.3 * self._pixel:
            travels = motion.direction @ np.array(self._attitudes[1:]) * motion.parallax / span
            for step, travel in zip(self.steps[-span:], travels, strict=True):
                step.travel, step.bias = travel, self._drag * motion.parallax / span
        far = motion.parallax > max(_KEY_PARALLAX, _KEY_PARALLAX_PIXELS * self._pixel)
        worn = far or kept.sum() < 0.6 * self._found_at_key
        if worn or span >= _KEY_FRAMES_APART:
            stretches = np.linalg.svd(self._moved[:, 1:], compute_uv=False) / self._pixel
            self._set_key(pyramid, kept & (np.abs(np.log(stretches)).max(1) < _WORST_STRETCH))
        elif kept.mean() < 0.9:
            self._patches, self._moved = self._patches[kept], self._moved[kept]
            self._rays, self._drifts = self._rays[kept], self._drifts[kept]
        return True

    def _leaps(self, parallax: float) -> bool:
        """Whether the camera went much farther than lately, as it does where an edit takes a moment out."""
        advance, self._parallax = abs(parallax - self._parallax), parallax
        usual = max(self._advances) if len(self._advances) > 2 else np.inf
        self._advances.append(advance)
        return advance > max(_LEAP * usual, _SMALLEST_LEAP_PIXELS * self._pixel)

    def _match(self, pyramid: Pyramid, attitude: Floats, levels: int) -> tuple[Motion, Array, Floats] | None:
        """The motion that remains after `attitude`, which patches were found, and where all of them lie."""
        patches = self._patches
        needed = max(_FEWEST_FEATURES, 0.25 * len(patches))
        moved, likeness, noise = self._find(pyramid, attitude, levels)
        found = likeness > _LEAST_LIKENESS
        if found.sum() < needed:
            return None
        used = found & ~self._fixed_to_camera(moved[:, 0] @ attitude, found)
        covariances = patches.covariances[used, :2, :2] * (4 * noise[used, None, None] + 1)
        covariances += _BEST_PRECISION_PIXELS**2 * np.eye(2)
        steps = moved[used, 1:]
        spreads = steps.transpose(0, 2, 1) @ covariances @ steps
        motion = solve_motion(self._rays[used], moved[used, 0], spreads, self._pixel, self._direction)
        found[used] = motion.inliers
        return (motion, found, moved) if found.sum() >= needed and motion.variance < PHASE_VARIANCE else None

    def _find(self, pyramid: Pyramid, attitude: Floats, levels: int) -> tuple[Floats, Floats, Floats]:
        """As `find_patches`, from where parallax is taking them. While that proves right, the finest level will do."""
        expected = self._moved.copy()
        expected[:, 0] += self._drifts
        for tried in (1, levels) if self._foreseen else (levels,):
            moved, likeness, noise = find_patches(self._patches, pyramid, attitude, expected, tried)
            near = np.linalg.norm(moved[:, 0] - expected[:, 0], axis=1) < self._pixel
            self._foreseen = bool(np.sum(near & (likeness > _LEAST_LIKENESS)) > _FORESEEN_SHARE * len(near))
            if self._foreseen:
                break
        return moved, likeness, noise

    def _fixed_to_camera(self, rays: Floats, found: Array) -> Array:
        """Features that have not moved in the picture while the scene has: a drone's arms, a hand, a logo."""
        still = found & (np.linalg.norm(rays - self._rays, axis=1) < _STILL_PIXELS * self._pixel)
        moving = found.sum() - still.sum()
        bunched = np.linalg.norm(rays[still].sum(0)) > 0.7 * still.sum()
        return np.asarray(still & (moving >= _FEWEST_FEATURES and (moving > still.sum() or bunched)))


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
