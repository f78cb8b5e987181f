"""What a picture's pixels say about its layout. Files are often untagged or stretched, so little else can.

Every measure takes a float thumbnail (rows, columns, 3) in levels of 0 to 255.
"""

import cv2
import numpy as np

from panoworld.arrays import Array, Floats, Pixels
from panoworld.media.projections import Cube, Projection

BLACK = 24
NOISE = 2.0
"""Levels. Added to denominators, so that an even sky or a dark night is no evidence of anything."""


def thumbnail(pixels: Pixels | Floats, height: int = 128) -> Floats:
    size = min(2 * height, pixels.shape[1]), min(height, pixels.shape[0])
    return cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32)


def is_blank(picture: Floats) -> bool:
    return float(_spread(picture).mean()) < NOISE / 2


def seam_gap(picture: Floats) -> float:
    """0 where the right edge runs on into the left one, and about 1 where they are as unlike as any two columns."""
    left, right = picture[:, :1], picture[:, -1:]
    neighbours = (_distance(left, picture[:, 1:2]) + _distance(right, picture[:, -2:-1])) / 2
    strangers = (_distance(left, picture) + _distance(right, picture)) / 2
    return (_distance(left, right) - neighbours) / (strangers + NOISE)


def pole_gap(picture: Floats) -> float:
    """0 where the top and bottom rows each show one point, and about 1 where either is like any other row.

    A row round a pole varies little, and far less along itself than toward the next row. A tripod or a logo spoils
    the first sign and sensor noise the second, so this is a geometric mean of the two.
    """
    gaps = []
    for edge, inner in (picture[:2], picture[:-3:-1]):
        variety = float(_spread(edge[None]).mean() / (_spread(picture).mean() + 1.5 * NOISE))
        grain = _distance(edge[1:], edge[:-1]) / (_distance(edge, inner) + NOISE / 2)
        gaps.append(variety**0.7 * grain**0.3)
    return float(max(gaps))


def halves_differ(picture: Floats, axis: int) -> float:
    """Near 0 where the halves along `axis` are two eyes' views. A pattern that repeats at other shifts too gives 1."""
    coarse = thumbnail(picture, 16)
    coarse -= coarse.mean(axis=1, keepdims=True)
    half = coarse.shape[axis] // 2
    by_shift = [_distance(coarse, np.roll(coarse, shift, axis)) + NOISE / 4 for shift in range(2, half + 1)]
    return by_shift[-1] / min(by_shift[:-2], default=by_shift[-1])


def has_lens_circles(picture: Floats, count: int) -> bool:
    """Whether `count` circles side by side hold the picture, with black round them."""
    rows, columns = np.mgrid[: picture.shape[0], : picture.shape[1]] + 0.5
    down, across = rows / picture.shape[0] * 2 - 1, columns / picture.shape[1] * count % 1 * 2 - 1
    radius, brightness = np.hypot(down, across), picture.max(axis=2)
    # The same rows on both sides, or a night with its light on the horizon would pass for a circle.
    outside, inside = (brightness[ring & (np.abs(down) > 0.5)] for ring in (radius > 1.08, radius < 0.92))
    return bool(np.quantile(outside, 0.9) < BLACK and inside.mean() > 2 * outside.mean() + 4 * NOISE)


def inside_bars(picture: Floats) -> Floats:
    """The picture without the black bars, equal on opposite sides, that pad it to another shape."""
    for _ in range(2):
        brightest, mean = picture.max(axis=(1, 2)), picture.mean(axis=(1, 2))
        bar = (brightest < BLACK) & (np.abs(mean - mean[0]) < NOISE)
        before, after = int(bar.argmin()), int(bar[::-1].argmin())
        if before and after and abs(before - after) <= 1 and before < 0.4 * len(picture) - 2:
            # One more row goes, which may be part bar and part picture.
            picture = picture[before + 1 : -after - 1]
        picture = picture.swapaxes(0, 1)
    return picture


def grid_cuts(picture: Floats, grid: tuple[int, int]) -> float:
    """The share of its length along which the least sharp of a grid's lines cuts the picture."""
    shares = []
    for lines, cells in zip((picture, picture.swapaxes(0, 1)), grid, strict=True):
        for at in np.arange(1, cells) * len(lines) // cells:
            samples = lines.take(at + np.array([-5, -2, 1, 4]), axis=0, mode="clip")
            before, over, after = np.abs(np.diff(samples, axis=0)).mean(axis=-1)
            shares.append(np.mean(over > 2 * (np.maximum(before, after) + NOISE)))
    return float(min(shares))


def has_empty_cells(picture: Floats, cube: Cube) -> bool:
    """Whether the cells that this cube leaves unused, and only those, are all of one colour."""
    down, across = cube.grid
    side = 8
    small: Array = cv2.resize(picture, (across * side, down * side), interpolation=cv2.INTER_AREA)
    cells = small.reshape(down, side, across, side, 3).swapaxes(1, 2).reshape(-1, side, side, 3)[:, 1:-1, 1:-1]
    used = [cell for cell, _, _ in cube.faces]
    unused = np.delete(cells, used, axis=0)
    return _distance(unused, unused[0, 0, 0]) < NOISE / 2 and _distance(cells[used], unused[0, 0, 0]) > 2 * NOISE


def join_gap(picture: Floats, projection: Projection) -> float:
    """Near 0 where the faces or lenses of this projection would meet, and about 1 where they would not."""
    columns, rows = np.round(projection(projection.joins, *picture.shape[:2])).astype(int)
    near, far = picture[rows, columns].swapaxes(0, 1)
    by_chance = min(_distance(near, wrong) for wrong in (far[:, ::-1], np.roll(far, 12, axis=1)))
    return (_distance(near, far) + NOISE) / (by_chance + NOISE)


def _distance(first: Floats, second: Floats) -> float:
    return float(np.abs(first - second).mean())


def _spread(picture: Floats) -> Floats:
    """How far each pixel is from the mean of its row."""
    return np.asarray(np.abs(picture - picture.mean(axis=1, keepdims=True)))
