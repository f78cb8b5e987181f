"""How a sphere is laid out in a picture: refusing what is not equirectangular, and converting what is declared."""

import functools
import statistics
from collections.abc import Sequence
from typing import NamedTuple, cast

import cv2
import numpy as np

from panoworld.arrays import Array, Floats, Pixels
from panoworld.errors import InputError
from panoworld.geometry.sphere import pixel_rays, resize_panorama
from panoworld.media import layout_clues as clues
from panoworld.media.layout_names import Layout
from panoworld.media.projections import CUBE_CROSS, CUBE_MAP, CUBE_STRIP, EQUIANGULAR_CUBE, DualFisheye, Projection

_PROJECTIONS: dict[str, Projection] = {
    "cubemap": CUBE_MAP,
    "cube_strip": CUBE_STRIP,
    "cube_cross": CUBE_CROSS,
    "eac": EQUIANGULAR_CUBE,
    **{f"dual_fisheye_{degrees}": DualFisheye(degrees) for degrees in (180, 190, 200)},
}

SHORTEST_SIDE, LONGEST_SIDE = 16, 32_000
ASPECTS = (1.25, 2.4)
"""The widths, in heights, to which a whole sphere may have been stretched."""
OPEN_SEAM = 0.35
OPEN_POLES = 0.8
AJAR = 0.3
BOTH_OPEN = 0.3
SAME_HALVES = 0.4
CLOSED_JOINS = 0.5
CUT_GRID = 0.8

_USE_360 = "Use a 360° picture of the whole sphere"


class _Fault(NamedTuple):
    kind: str
    fix: str
    measured: float | None = None
    limit: float | None = None


_DUAL_FISHEYE = _Fault(
    "a dual fisheye picture",
    "Stitch it in the camera's software, or set `layout` to dual_fisheye_180, _190 or _200 by the lenses' angle",
)


def check_sides(pixels: Pixels, name: str) -> None:
    height, width = pixels.shape[:2]
    if min(height, width) < SHORTEST_SIDE or max(height, width) > LONGEST_SIDE:
        cause = f"is {width}×{height}, and a panorama has from {SHORTEST_SIDE} to {LONGEST_SIDE} pixels each way"
        raise InputError(name, cause, _USE_360)


def check_equirectangular(frames: Sequence[Pixels], name: str) -> None:
    """Refuse a still, or a sample of a video's frames, unless it shows one whole sphere, equirectangular.

    The frames may be shrunk, but must keep their shape. Most of them decide, and blank ones have no say.
    """
    height, width = frames[0].shape[:2]
    check_sides(frames[0], name)
    pictures = [clues.thumbnail(frame) for frame in frames]
    pictures = [picture for picture in pictures if not clues.is_blank(picture)] or pictures
    faults = [fault for picture in pictures if (fault := _find_fault(picture, width / height))]
    if 2 * len(faults) > len(pictures):
        commonest = statistics.mode(fault.kind for fault in faults)
        kind, fix, measured, limit = next(fault for fault in faults if fault.kind == commonest)
        fix += "; if it is an equirectangular panorama after all, set `layout` to equirectangular"
        raise InputError(name, f"is not an equirectangular 360° panorama but looks like {kind}", fix, measured, limit)


def to_equirectangular(pixels: Pixels, layout: Layout, height: int) -> Pixels:
    """A panorama of height × 2·height. Of a stereo pair, it is the top or left view."""
    rows, columns = pixels.shape[:2]
    if layout in _PROJECTIONS:
        # Interpolation alone would alias where it shrinks by more than about two.
        tall, wide = _PROJECTIONS[layout].half_turn
        while min(len(pixels) * tall, pixels.shape[1] * wide) >= 2 * height:
            size = pixels.shape[1] // 2, len(pixels) // 2
            pixels = cast(Pixels, cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR))
        maps = _maps(layout, *pixels.shape[:2], height)
        return cast(Pixels, cv2.remap(pixels, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))
    if layout == "stereo_top_bottom":
        pixels = pixels[: max(rows // 2, 1)]
    elif layout == "stereo_side_by_side":
        pixels = pixels[:, : max(columns // 2, 1)]
    elif layout == "letterboxed":
        top, left = max(rows - columns // 2, 0) // 2, max(columns - 2 * rows, 0) // 2
        pixels = pixels[top : rows - top, left : columns - left]
    return np.ascontiguousarray(resize_panorama(pixels, height))


@functools.lru_cache(maxsize=4)
def _maps(layout: str, rows: int, columns: int, height: int) -> tuple[Array, Array]:
    across, down = _PROJECTIONS[layout](pixel_rays(height, 2 * height), rows, columns)
    return across.astype(np.float32), down.astype(np.float32)


def _find_fault(picture: Floats, aspect: float) -> _Fault | None:
    if clues.has_empty_cells(picture, CUBE_CROSS):
        return _Fault("a cube map in the shape of a cross", "Set `layout` to cube_cross")
    if fault := _lens_fault(picture) or _stereo_fault(picture):
        return fault
    # Parts of a true panorama meet by chance too, so only a doubtful one is tried as something else.
    doubtful = min(clues.seam_gap(picture), clues.pole_gap(picture)) > AJAR
    if doubtful and (fault := _projection_fault(picture)):
        return fault
    if clues.grid_cuts(picture, CUBE_MAP.grid) > CUT_GRID:
        return _Fault("a cube map", "Set `layout` to eac (as YouTube stores it) or cubemap")
    content = clues.inside_bars(picture)
    if fault := _sphere_fault(content, aspect):
        return fault
    kept_rows, kept_columns = np.divide(content.shape[:2], picture.shape[:2])
    # A bar's end is known only to a row or two of the thumbnail.
    two_to_one_inside = content.shape != picture.shape and abs(aspect * kept_columns / kept_rows - 2) < 0.12
    if two_to_one_inside and not _is_two_to_one(aspect):
        return _Fault("one padded with black bars", "Set `layout` to letterboxed to cut them off")
    return None


def _is_two_to_one(aspect: float) -> bool:
    return abs(aspect - 2) < 0.04


def _lens_fault(picture: Floats) -> _Fault | None:
    if clues.has_lens_circles(picture, 2):
        return _DUAL_FISHEYE
    return _Fault("a fisheye picture from one lens", _USE_360) if clues.has_lens_circles(picture, 1) else None


def _stereo_fault(picture: Floats) -> _Fault | None:
    for axis, (words, layout) in enumerate([("top-bottom", "top_bottom"), ("side-by-side", "side_by_side")]):
        if (difference := clues.halves_differ(picture, axis)) < SAME_HALVES:
            fix = f"If each eye covers 360°, set `layout` to stereo_{layout} to use one of them"
            return _Fault(f"a {words} stereo pair", fix, difference, SAME_HALVES)
    return None


def _sphere_fault(picture: Floats, aspect: float) -> _Fault | None:
    seam, poles = clues.seam_gap(picture), clues.pole_gap(picture)
    # Stitched and generated panoramas have flawed seams or poles, so the usual shape earns the benefit of the doubt.
    usual_shape = _is_two_to_one(aspect)
    if seam > OPEN_SEAM and (seam * poles**2 > BOTH_OPEN if usual_shape else poles > AJAR):
        kind = "a flat picture (its left and right edges do not meet, and its top and bottom are not poles)"
        return _Fault(kind, _USE_360, seam, OPEN_SEAM)
    if poles > OPEN_POLES and not usual_shape:
        kind = "a flat picture or a cropped panorama (its top and bottom are not poles)"
        return _Fault(kind, _USE_360, poles, OPEN_POLES)
    if not ASPECTS[0] <= aspect <= ASPECTS[1]:
        kind = f"a flat picture or part of a sphere (it is {aspect:.2f} times as wide as high, not 2)"
        return _Fault(kind, _USE_360, aspect, ASPECTS[aspect > 2])
    return None


def _projection_fault(picture: Floats) -> _Fault | None:
    # The empty cells of a cross, which is known by them, would match each other in any dark or even picture.
    gap, layout = min(
        (clues.join_gap(picture, _PROJECTIONS[name]), name) for name in _PROJECTIONS.keys() - {"cube_cross"}
    )
    if gap > CLOSED_JOINS:
        return None
    if layout.startswith("dual_fisheye"):
        return _DUAL_FISHEYE
    return _Fault("an equi-angular cube map" if layout == "eac" else "a cube map", f"Set `layout` to {layout}")
