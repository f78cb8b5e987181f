"""The exposure filter."""

import cv2
import numpy as np

from panoworld.arrays import Array, Floats, Pixels
from panoworld.curation.settings import Filters
from panoworld.errors import InputError
from panoworld.media.planes import BLACK, WHITE

BLOWN_LEVEL = 245
_LEVELS = np.clip((np.arange(256) - BLACK) * 255 / (WHITE - BLACK), 0, 255)


def measure_exposure(luma: Pixels, usable: Array) -> tuple[float, float, float]:
    """The mean, the standard deviation and the blown share of the usable pixels, in levels from 0 to 255."""
    counts = cv2.calcHist([luma[::2]], [0], usable[::2].view(np.uint8), [256], [0, 256]).ravel()
    shares = counts / counts.sum()
    mean = float(shares @ _LEVELS)
    return mean, float(np.sqrt(shares @ (_LEVELS - mean) ** 2)), float(shares[_LEVELS >= BLOWN_LEVEL].sum())


def check_exposure(exposures: Floats, filters: Filters, subject: str) -> None:
    """Refuse a clip by the average of its frames' measures (N, 3)."""
    if filters.scheme == "none":
        return
    mean, deviation, blown = exposures.mean(0).tolist()
    if mean < filters.min_mean:
        cause = f"is under-exposed (mean {mean:.1f}, under {filters.min_mean:g})"
        raise InputError(subject, cause, "Brighten it, or lower `filters.min_mean`", mean, filters.min_mean)
    if blown > filters.max_blown:
        cause = f"is over-exposed ({blown:.0%} blown, over {filters.max_blown:.0%})"
        raise InputError(subject, cause, "Export it darker, or raise `filters.max_blown`", blown, filters.max_blown)
    if deviation < filters.min_deviation:
        cause = f"has low contrast (deviation {deviation:.1f}, under {filters.min_deviation:g})"
        fix = "Grade it, or lower `filters.min_deviation`"
        raise InputError(subject, cause, fix, deviation, filters.min_deviation)
