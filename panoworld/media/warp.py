"""`rotate_panorama` at a fraction of the cost, for curation. Generation and training do without numba."""

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Floats, Pixels
from panoworld.compiled import compiled, inlined
from panoworld.geometry.sphere import pad_sphere

_MARGIN = 3
_F = np.float32
_ARCTANGENT = tuple(map(_F, (-0.0117212, 0.05265332, -0.11643287, 0.19354346, -0.33262347, 0.99997726)))
"""A minimax polynomial in x² for arctan(x) / x on [0, 1], good to 2e-6 radians."""


def rotate_planes(planes: list[Pixels], turn: Rotation) -> list[Pixels]:
    """Cubic resampling of planes (height, width) of one size. `turn` takes the new body frame to the old one."""
    padded = np.stack([pad_sphere(plane, _MARGIN).reshape(-1) for plane in planes])
    # Each entry spans a pixel and the three to its right, so that one load fetches a row of the cubic's taps.
    quads = np.ndarray((len(planes), padded.shape[1] - 3), "<u4", padded, strides=(padded.shape[1], 1))
    turned = np.empty((len(planes), *planes[0].shape), np.uint8)
    _resample(quads, turn.as_matrix().astype(_F), turned)
    return list(turned)


@inlined
def _angle(y: np.float32, x: np.float32) -> np.float32:
    ratio = min(abs(x), abs(y)) / max(abs(x), abs(y), _F(1e-20))
    a, b, c, d, e, f = _ARCTANGENT
    square = ratio * ratio
    angle = ratio * (((((a * square + b) * square + c) * square + d) * square + e) * square + f)
    angle = _F(np.pi / 2) - angle if abs(y) > abs(x) else angle
    angle = _F(np.pi) - angle if x < 0 else angle
    return -angle if y < 0 else angle


@inlined
def _cubic(a: np.float32, b: np.float32, c: np.float32, d: np.float32, t: np.float32) -> np.float32:
    """OpenCV's cubic, `t` of the way from b to c."""
    return b + _F(0.75) * t * (c - a + t * (_F(2) * (a + c) - _F(3) * b - d + t * (_F(5 / 3) * (b - c) + d - a)))


@inlined
def _across(quad: np.uint32, t: np.float32) -> np.float32:
    a, b, c, d = np.int32(quad & 255), np.int32(quad >> 8 & 255), np.int32(quad >> 16 & 255), np.int32(quad >> 24)
    return _cubic(_F(a), _F(b), _F(c), _F(d), t)


@compiled
def _resample(quads: Array, turn: Floats, turned: Pixels) -> None:
    channels, height, width = turned.shape
    stride, columns, rows = width + 2 * _MARGIN, _F(width / 2 / np.pi), _F(height / np.pi)
    longitudes = (0.5 - (np.arange(width) + 0.5) / width) * 2 * np.pi
    cosines, sines = np.cos(longitudes).astype(_F), np.sin(longitudes).astype(_F)
    starts, acrosses, downs = np.empty(width, np.uint32), np.empty(width, _F), np.empty(width, _F)
    taps = np.empty((4, width), np.uint32)
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = turn
    for row in range(height):
        latitude = (0.5 - (row + 0.5) / height) * np.pi
        level, up = _F(np.cos(latitude)), _F(np.sin(latitude))
        for column in range(width):
            ahead, left = level * cosines[column], level * sines[column]
            x, y, z = (
                xx * ahead + xy * left + xz * up,
                yx * ahead + yy * left + yz * up,
                zx * ahead + zy * left + zz * up,
            )
            u = _F(width / 2 + _MARGIN - 1.5) - _angle(y, x) * columns
            v = _F(height / 2 + _MARGIN - 1.5) - _angle(z, np.sqrt(x * x + y * y)) * rows
            first, top = np.int32(u), np.int32(v)
            starts[column], acrosses[column], downs[column] = top * stride + first, u - _F(first), v - _F(top)
        for channel in range(channels):
            for column in range(width):
                for tap in range(4):
                    taps[tap, column] = quads[channel, np.uint64(starts[column]) + np.uint64(tap * stride)]
            for column in range(width):
                t = acrosses[column]
                a, b = _across(taps[0, column], t), _across(taps[1, column], t)
                c, d = _across(taps[2, column], t), _across(taps[3, column], t)
                value = _cubic(a, b, c, d, downs[column]) + _F(0.5)
                turned[channel, row, column] = np.int32(min(max(value, _F(0)), _F(255)))
