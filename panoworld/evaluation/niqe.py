"""NIQE: how far a picture's local statistics are from those of a reference set (Mittal, Soundararajan and Bovik)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.special import gamma

from panoworld.arrays import Floats, Pixels
from panoworld.evaluation.fidelity import grey
from panoworld.geometry.sphere import blur_panorama, resize_panorama

_PATCH, _WINDOW, _SHARP_SHARE = 96, 7 / 6, 0.75
_SHAPES = np.arange(0.2, 10, 0.001)
_MOMENT_RATIOS = gamma(2 / _SHAPES) ** 2 / (gamma(1 / _SHAPES) * gamma(3 / _SHAPES))
_NEIGHBOURS = ((0, 1), (1, 0), (1, 1), (1, -1))


@dataclass(frozen=True)
class NiqeReference:
    mean: Floats
    covariance: Floats

    @classmethod
    def fit(cls, frames: Iterable[Pixels]) -> NiqeReference:
        """From each frame's sharpest patches."""
        patches = map(_patch_features, frames)
        chosen = np.concatenate([features[sharp >= _SHARP_SHARE * sharp.max()] for features, sharp in patches])
        return cls(chosen.mean(axis=0), np.cov(chosen.T))

    def score(self, frame: Pixels) -> float:
        """Lower is more natural."""
        features, _ = _patch_features(frame)
        gap = features.mean(axis=0) - self.mean
        return float(np.sqrt(gap @ np.linalg.pinv((np.cov(features.T) + self.covariance) / 2, hermitian=True) @ gap))


def _patch_features(frame: Pixels) -> tuple[Floats, Floats]:
    """Features (patches, 36) at two scales, and each patch's sharpness. Small pictures take smaller patches."""
    side = min(_PATCH, len(frame) // 4 * 2)
    rows, columns = len(frame) // side, frame.shape[1] // side
    features, sharpness = [], []
    for scale in (1, 2):
        image, size = resize_panorama(grey(frame), len(frame) // scale), side // scale

        def patches(values: Floats, size: int = size) -> Floats:
            tiles = values[: rows * size, : columns * size].reshape(rows, size, columns, size)
            return tiles.swapaxes(1, 2).reshape(rows * columns, -1).astype(np.float64)

        mean = blur_panorama(image, _WINDOW)
        deviation = np.sqrt(np.abs(blur_panorama(image * image, _WINDOW) - mean * mean))
        normalised = (image - mean) / (deviation + 1)
        shape, _, left, right = _fit_asymmetric_gaussian(patches(normalised))
        features += [shape, (left + right) / 2]
        for shift in _NEIGHBOURS:
            features += _fit_asymmetric_gaussian(patches(normalised * np.roll(normalised, shift, (0, 1))))
        sharpness.append(patches(deviation).mean(axis=1))
    return np.stack(features, axis=1), sharpness[0]


def _fit_asymmetric_gaussian(values: Floats) -> list[Floats]:
    """A generalised one to each row, by its moments: shape, mean, and the left and right scales."""
    squares = np.square(values)
    left, right = (np.sqrt((squares * side).sum(1) / side.sum(1).clip(1) + 1e-12) for side in (values < 0, values > 0))
    skew = left / right
    ratio = np.abs(values).mean(1) ** 2 / (squares.mean(1) + 1e-12) * (skew**3 + 1) * (skew + 1) / (skew**2 + 1) ** 2
    shape = np.interp(ratio, _MOMENT_RATIOS, _SHAPES)
    left, right = (side * np.sqrt(gamma(1 / shape) / gamma(3 / shape)) for side in (left, right))
    return [shape, (right - left) * gamma(2 / shape) / gamma(1 / shape), left, right]
