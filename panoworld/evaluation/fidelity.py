"""Scores of a video (frames, height, width, 3) against the true one, and against itself."""

import numpy as np

from panoworld.arrays import Array, Floats, Pixels
from panoworld.geometry.poses import arc_length
from panoworld.geometry.sphere import blur_panorama, latitude_weights
from panoworld.media.sharpness import sharpness

_SSIM_WINDOW, _SSIM_FLOORS = 1.5, ((0.01 * 255) ** 2, (0.03 * 255) ** 2)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_RANGES = 4
_SEAM_PERIOD = 8


def fidelity_scores(video: Pixels, truth: Pixels, revisits: Array) -> dict[str, float]:
    """The first frame is given, so it is not scored. `revisits` (N, 2) are from `find_revisits`."""
    errors = _row_errors(video[1:], truth[1:])
    similarities = np.array(list(map(ssim, video[1:], truth[1:], strict=True)))
    weighted = (errors * latitude_weights(video.shape[1])).mean(axis=1)
    scores = {"psnr": _decibels(weighted), "ssim": float(similarities.mean()), "seam": seam(video[1:])}
    for number, part in enumerate(np.array_split(np.arange(len(errors)), _RANGES), 1):
        scores |= {f"psnr_q{number}": _decibels(weighted[part]), f"ssim_q{number}": float(similarities[part].mean())}
    scores["late_psnr"] = _decibels(errors[len(errors) // 2 :])
    scores["sharpness_step"] = abs(sharpness(truth[0]) - sharpness(video[1]))
    scores["sharpness_kept"] = sharpness(video[-1]) / max(sharpness(truth[-1]), 1e-6)
    if len(revisits):
        later, earlier = revisits.T
        scores["revisit"] = _decibels(_row_errors(video[later], video[earlier]) * latitude_weights(video.shape[1]))
        scores["revisit_psnr"] = _decibels(weighted[later - 1])
    return scores


def find_revisits(positions: Floats, frames_apart: int) -> Array:
    """Pairs (N, 2) of a frame and the nearest one at least `frames_apart` earlier, if that is within a step of it."""
    step = arc_length(positions)[-1] / (len(positions) - 1)
    pairs = []
    for later in range(frames_apart, len(positions)):
        distances = np.linalg.norm(positions[: later - frames_apart + 1] - positions[later], axis=1)
        if distances.min() <= 1.01 * step:
            pairs.append((later, int(distances.argmin())))
    return np.array(pairs, int).reshape(-1, 2)


def psnr(first: Pixels, second: Pixels) -> float:
    """Of two frames, with each row weighted by its area."""
    return _decibels(_row_errors(first[None], second[None]) * latitude_weights(len(first)))


def ssim(first: Pixels, second: Pixels) -> float:
    """Of two frames' brightness, in Gaussian windows that wrap, with each row weighted by its area."""
    x, y = grey(first), grey(second)
    mean_x, mean_y, squares, product = (blur_panorama(part, _SSIM_WINDOW) for part in (x, y, x * x + y * y, x * y))
    level = (2 * mean_x * mean_y + _SSIM_FLOORS[0]) / (mean_x**2 + mean_y**2 + _SSIM_FLOORS[0])
    structure = (2 * (product - mean_x * mean_y) + _SSIM_FLOORS[1]) / (
        squares - mean_x**2 - mean_y**2 + _SSIM_FLOORS[1]
    )
    return float(((level * structure).mean(axis=1) * latitude_weights(len(x))).mean())


def seam(video: Pixels) -> float:
    """The step in colour across the picture's edge, over the mean step between other columns. 1 is no seam.

    The others are every eighth column, since the edge is also a border between a codec's blocks.
    """
    weights = latitude_weights(video.shape[1])[:, None, None]
    steps = np.abs(video[:, :, ::_SEAM_PERIOD].astype(np.float32) - np.roll(video, 1, axis=2)[:, :, ::_SEAM_PERIOD])
    edge, *others = (steps * weights).mean(axis=(0, 1, 3))
    return float((edge + 1e-3) / (np.mean(others) + 1e-3))


def grey(frame: Pixels) -> Floats:
    return np.asarray(frame @ _LUMA)


def _row_errors(first: Pixels, second: Pixels) -> Floats:
    """Mean squared errors (frames, rows), a frame at a time to keep memory small."""
    return np.array([np.square(a.astype(np.float32) - b).mean(axis=(1, 2)) for a, b in zip(first, second, strict=True)])


def _decibels(errors: Floats) -> float:
    return float(10 * np.log10(255**2 / max(float(errors.mean()), 1e-5)))
