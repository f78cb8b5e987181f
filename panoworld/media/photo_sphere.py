"""Photo Sphere (GPano) tags, in which a phone or a stitcher says what part of the sphere a picture covers."""

import re

import numpy as np

from panoworld.arrays import Pixels
from panoworld.errors import InputError

LEAST_ACROSS, LEAST_DOWN = 355, 160
"""Degrees. A drone that cannot look straight up leaves a small cap of sky, which the rows round it can stand in for."""

# XMP may hold a tag as an attribute or as an element. A search needs no XML parser, with its entities, on uploads.
_TAG = re.compile(r"GPano:(\w{1,40})\s{0,9}(?:=\s{0,9}[\"']|>)\s{0,99}([\w.]{1,20})")
_SIZES = ("CroppedAreaImageWidth", "CroppedAreaImageHeight", "FullPanoWidth", "FullPanoHeight", "CroppedAreaTop")
_FIX = "Use a picture of the whole sphere; if this is one and its tags are wrong, set `layout` to equirectangular"


def whole_sphere(pixels: Pixels, xmp: bytes | str, name: str) -> Pixels:
    """The picture with small missing caps filled in. One that lacks more of the sphere is refused."""
    tags = dict(_TAG.findall(xmp.decode(errors="replace") if isinstance(xmp, bytes) else str(xmp)))
    if (projection := tags.get("ProjectionType", "equirectangular").lower()) != "equirectangular":
        raise InputError(name, f"is a {projection} panorama by its GPano tags, not an equirectangular one", _FIX)
    sizes = [tags.get(f"{key}Pixels", "") for key in _SIZES]
    if not all(re.fullmatch(r"[0-9]+(\.[0-9]*)?", size) for size in sizes):
        return pixels
    width, height, full_width, full_height, top = map(float, sizes)
    # Editors keep the tags. After a resize their ratios still hold; after a crop or a fill they say nothing.
    if not width * height * full_width * full_height or abs(pixels.shape[1] / len(pixels) * height / width - 1) > 0.02:
        return pixels
    across, down = 360 * min(width / full_width, 1), 180 * min(height / full_height, 1)
    if across < LEAST_ACROSS or down < LEAST_DOWN:
        cause = f"is a partial panorama of {across:.0f}°×{down:.0f}° by its GPano tags, not 360°×180°"
        raise InputError(name, cause, _FIX, *((across, LEAST_ACROSS) if across < LEAST_ACROSS else (down, LEAST_DOWN)))
    missing = round(len(pixels) * (180 / down - 1))
    above = min(round(top * len(pixels) / height), missing)
    return np.concatenate([_cap(pixels[0], above), pixels, _cap(pixels[-1], missing - above)[::-1]])


def _cap(edge: Pixels, rows: int) -> Pixels:
    """Rows that fade from the mean colour of `edge`, at the pole, to `edge` itself."""
    weights = np.linspace(0, 1, rows, endpoint=False, dtype=np.float32)[:, None, None]
    return np.asarray(np.round(weights * edge + (1 - weights) * edge.mean(axis=0, dtype=np.float32)), np.uint8)
