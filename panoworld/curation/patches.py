"""Features as small patches on planes that touch the sphere, found again by affine Lucas-Kanade alignment.

A patch is placed by three vectors: its centre's ray, and the two steps from one of its samples to the next. Turning
those turns the patch, so no picture is ever warped, and the seam is no obstacle. Letting patches stretch matters:
rigid ones are dragged by the nearer ground within them, which shows as a steady false pitch.
"""

from dataclasses import dataclass, fields, replace

import cv2
import numpy as np

from panoworld.arrays import Array, Floats, Pixels
from panoworld.compiled import compiled, inlined
from panoworld.geometry.sphere import pixels_to_rays, rays_to_pixels

SIDE = 15
_MARGIN = 32
_SMALLEST_LEVEL = 24
_HIGHEST_LATITUDE = np.radians(68)
_FAINTEST_CORNER = 1e-5
_STRETCH_STIFFNESS = 100.0
"""Squared grey levels that a patch pays for doubling in size, which holds those with too little texture."""
_BLUR = np.array([0.25, 0.5, 0.25], np.float32)
_DOWN, _ACROSS = np.indices((SIDE, SIDE), np.float32).reshape(2, -1) - SIDE // 2


@dataclass(frozen=True)
class Patches:
    places: Floats
    """(N, 3, 3): centre, step across and step down, in the body frame of the picture they were cut from."""
    values: Floats
    """(N, levels, samples), each with zero mean."""
    solvers: Floats
    """(N, levels, 6, samples): from differences in value to a shift and, on the finest level, a stretch."""
    covariances: Floats
    """(N, 6, 6) of the finest level's shift and stretch, for unit noise."""

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, kept: Array) -> Patches:
        return Patches(*(getattr(self, field.name)[kept] for field in fields(self)))

    def turned(self, turn: Floats) -> Patches:
        """In the body frame that `turn` (3, 3) takes to the present one."""
        return replace(self, places=self.places @ turn)

    def joined(self, other: Patches) -> Patches:
        return Patches(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))


class Pyramid:
    """A grey panorama at halving sizes, each with a margin from across the seam. Levels are made when first used."""

    def __init__(self, image: Pixels) -> None:
        self._levels = [_blurred(image)]

    def __len__(self) -> int:
        return int(np.clip((len(self._levels[0]) // _SMALLEST_LEVEL).bit_length(), 1, 4))

    def __getitem__(self, level: int) -> Floats:
        while level >= len(self._levels):
            larger, height = self._levels[-1][:, _MARGIN:-_MARGIN], len(self._levels[-1]) // 2
            self._levels.append(_blurred(cv2.resize(larger, (2 * height, height), interpolation=cv2.INTER_AREA)))
        return self._levels[level]


def _blurred(image: Array) -> Floats:
    wrapped = cv2.copyMakeBorder(image, 0, 0, _MARGIN, _MARGIN, cv2.BORDER_WRAP)
    return np.asarray(cv2.sepFilter2D(wrapped, cv2.CV_32F, _BLUR, _BLUR))


def rotated(places: Floats, turn: Floats) -> Floats:
    """`places @ turn`, as one product and not one for each patch."""
    return (places.reshape(-1, 3) @ turn).reshape(places.shape)


def cut_patches(pyramid: Pyramid, usable: Array, taken: Floats, bands: int) -> Patches:
    """At the best corner in each cell of an equal-area grid, so that no sharp object holds more than its share.

    The grid has `bands` rows. Cells that one of the rays `taken` falls in are passed over.
    """
    height, width = usable.shape
    columns, rows = _corners(pyramid, usable, taken, bands).T
    rays = pixels_to_rays(columns, rows, height, width)
    right = np.column_stack([rays[:, 1], -rays[:, 0], np.zeros(len(rays))]) / np.hypot(*rays.T[:2])[:, None]
    places = np.stack([rays, right * np.pi / height, np.cross(rays, right) * np.pi / height], axis=1)

    values = np.empty((len(rays), len(pyramid), SIDE**2), np.float32)
    solvers = np.zeros((len(rays), len(pyramid), 6, SIDE**2), np.float32)
    for level in reversed(range(len(pyramid))):
        values[:, level] = _sample_all(pyramid[level], places, 2.0**level)
        squares = values[:, level].reshape(-1, SIDE, SIDE)
        slopes = [np.reshape(np.gradient(squares, axis=axis), (-1, SIDE**2)) for axis in (2, 1)]
        stretches = [slope * offset for slope in slopes for offset in (_ACROSS, _DOWN)] if level == 0 else []
        jacobians = np.stack([*slopes, *stretches], axis=1)
        jacobians -= jacobians.mean(2, keepdims=True)
        damping = np.diag([1.0, 1.0] + [_STRETCH_STIFFNESS] * len(stretches))
        covariances = np.linalg.inv(jacobians @ jacobians.transpose(0, 2, 1) + damping).astype(np.float32)
        solvers[:, level, : len(damping)] = covariances @ jacobians
    return Patches(places, values, solvers, covariances)


def find_patches(
    patches: Patches, pyramid: Pyramid, turn: Floats, moved: Floats, levels: int
) -> tuple[Floats, Floats, Floats]:
    """Look for patches in a picture. `turn` (3, 3) takes its body frame to that of the patches' own picture.

    `moved` (N, 3, 3) is where to start, in the patches' frame. Returns where they are, in that frame; how alike
    they look, up to 1; and the variance of their differences.
    """
    places = rotated(moved, turn)
    likeness, noise = np.zeros(len(patches)), np.zeros(len(patches))
    rest = rotated(patches.places, turn)
    for level in reversed(range(min(levels, len(pyramid)))):
        arrays = patches.values, patches.solvers, patches.covariances
        _align(pyramid[level], level, *arrays, rest, places, likeness, noise)
    return rotated(places, turn.T), likeness, noise


def _corners(pyramid: Pyramid, usable: Array, taken: Floats, bands: int) -> Floats:
    """Columns and rows (N, 2) in the finest level."""
    small = pyramid[1 if len(usable) > 200 else 0]
    shrink = len(usable) / len(small)
    strength = cv2.cornerMinEigenVal(small / 255, 5)[:, _MARGIN:-_MARGIN]
    strength = strength * cv2.resize(usable.view(np.uint8), strength.shape[::-1], interpolation=cv2.INTER_NEAREST)
    taken_columns, taken_rows = np.rint(rays_to_pixels(taken, *strength.shape)).astype(int)
    strength[taken_rows.clip(0, len(small) - 1), taken_columns % strength.shape[1]] = np.inf
    edges = np.linspace(_HIGHEST_LATITUDE, -_HIGHEST_LATITUDE, bands + 1)
    rows = ((0.5 - edges / np.pi) * len(small)).astype(int)
    corners = []
    for top, bottom, latitude in zip(rows, np.maximum(rows[1:], rows[:-1] + 1), edges[1:], strict=False):
        cell = max(3, round((bottom - top) / np.cos(latitude)))
        band = strength[top:bottom, : strength.shape[1] // cell * cell]
        cells = band.reshape(bottom - top, -1, cell).transpose(1, 0, 2).reshape(-1, (bottom - top) * cell)
        row, column = np.divmod(cells.argmax(1), cell)
        found = np.column_stack([column + cell * np.arange(len(cells)), row + top])
        corners.append(found[(cells.max(1) > _FAINTEST_CORNER) & np.isfinite(cells.max(1))])
    return np.asarray((np.concatenate(corners) + 0.5) * shrink - 0.5)


@inlined
def _sampling_space() -> tuple[Array, Floats]:
    return np.empty(SIDE**2, np.uint32), np.empty((6, SIDE**2), np.float32)


@inlined
def _sample(image: Floats, place: Floats, scale: float, space: tuple[Array, Floats], values: Floats) -> None:
    """Fill `values` with a patch, less its mean. The plane is mapped to the panorama to second order."""
    height, stride = image.shape
    x, y, z = place[0, 0], place[0, 1], place[0, 2]
    cosine = max(np.sqrt(x * x + y * y), 0.05)
    pixels = height / np.pi
    column = np.float32(_MARGIN + height - 0.5 - np.arctan2(y, x) * pixels)
    row = np.float32(height / 2 - 0.5 - np.arctan2(z, cosine) * pixels)
    size = scale * pixels / cosine
    right_a, up_a = np.float32((place[1, 0] * y - place[1, 1] * x) * size), np.float32(place[1, 2] * size)
    right_d, up_d = np.float32((place[2, 0] * y - place[2, 1] * x) * size), np.float32(place[2, 2] * size)
    widening, bend = np.float32(1 / cosine), np.float32(z / cosine / pixels)
    last_column, last_row = np.float32(stride - 1.001), np.float32(height - 1.001)
    flat, zero, one, total = image.reshape(-1), np.float32(0), np.float32(1), np.float32(0)
    starts, parts = space
    # Three loops, because the first and last vectorise only without the scattered reads.
    for index in range(SIDE**2):
        right, up = right_a * _ACROSS[index] + right_d * _DOWN[index], up_a * _ACROSS[index] + up_d * _DOWN[index]
        u = min(last_column, max(zero, column + right * widening * (one + up * bend)))
        v = min(last_row, max(zero, row - up + right * right * bend * np.float32(0.5)))
        left, top = np.int32(u), np.int32(v)
        starts[index] = top * np.int32(stride) + left
        parts[0, index], parts[1, index] = u - np.float32(left), v - np.float32(top)
    for index in range(SIDE**2):
        at, under, next_one = np.uint64(starts[index]), np.uint64(starts[index]) + np.uint64(stride), np.uint64(1)
        parts[2, index], parts[3, index] = flat[at], flat[at + next_one]
        parts[4, index], parts[5, index] = flat[under], flat[under + next_one]
    for index in range(SIDE**2):
        upper = parts[2, index] + (parts[3, index] - parts[2, index]) * parts[0, index]
        lower = parts[4, index] + (parts[5, index] - parts[4, index]) * parts[0, index]
        values[index] = upper + (lower - upper) * parts[1, index]
        total += values[index]
    for index in range(SIDE**2):
        values[index] -= total / np.float32(SIDE**2)


@compiled
def _sample_all(image: Floats, places: Floats, scale: float) -> Floats:
    values = np.empty((len(places), SIDE**2), np.float32)
    space = _sampling_space()
    for patch in range(len(places)):
        _sample(image, places[patch], scale, space, values[patch])
    return values


@compiled
def _align(
    image: Floats,
    level: int,
    templates: Floats,
    solvers: Floats,
    covariances: Floats,
    rest: Floats,
    places: Floats,
    likeness: Floats,
    noise: Floats,
) -> None:
    """Inverse-compositional steps on one level. `rest` is how the patches would lie if they had only turned."""
    values, change, stretch = np.empty(SIDE**2, np.float32), np.zeros(6), np.zeros(4)
    scale, space = 2.0**level, _sampling_space()
    for patch in range(len(places)):
        template, place = templates[patch, level], places[patch]
        pixel = rest[patch, 1, 0] ** 2 + rest[patch, 1, 1] ** 2 + rest[patch, 1, 2] ** 2
        for _ in range(8):
            _sample(image, place, scale, space, values)
            ours, theirs, shared = np.float32(1e-3), np.float32(1e-3), np.float32(0)
            for index in range(SIDE**2):
                ours += template[index] * template[index]
                theirs += values[index] * values[index]
                shared += values[index] * template[index]
            gain = np.float32(min(1.5, max(0.67, np.sqrt(ours / theirs))))
            likeness[patch] = shared / np.sqrt(ours * theirs)
            noise[patch] = (ours - 2 * gain * shared + gain * gain * theirs) / SIDE**2
            for entry in range(4):
                step, along = 1 + entry % 2, 1 + entry // 2
                stretch[entry] = -1.0 if step == along else 0.0
                for axis in range(3):
                    stretch[entry] += place[step, axis] * rest[patch, along, axis] / pixel
            for unknown in range(6 if level == 0 else 2):
                total, solver = np.float32(0), solvers[patch, level, unknown]
                for index in range(SIDE**2):
                    total += solver[index] * (gain * values[index] - template[index])
                change[unknown] = total
                for entry in range(4 if level == 0 else 0):
                    change[unknown] += covariances[patch, unknown, 2 + entry] * _STRETCH_STIFFNESS * stretch[entry]
            _move(place, change, scale)
            if change[0] ** 2 + change[1] ** 2 < (0.02 if level == 0 else 0.3) ** 2:
                break


@inlined
def _move(place: Floats, change: Floats, scale: float) -> None:
    """Undo a shift and a stretch given in the patch's own samples, and lay the patch back on the sphere."""
    length, lean_across, lean_down = 0.0, 0.0, 0.0
    for axis in range(3):
        across, down = place[1, axis], place[2, axis]
        place[0, axis] -= scale * (change[0] * across + change[1] * down)
        place[1, axis] -= min(0.2, max(-0.2, change[2])) * across + min(0.2, max(-0.2, change[4])) * down
        place[2, axis] -= min(0.2, max(-0.2, change[3])) * across + min(0.2, max(-0.2, change[5])) * down
        length += place[0, axis] ** 2
        lean_across += place[1, axis] * place[0, axis]
        lean_down += place[2, axis] * place[0, axis]
    for axis in range(3):
        place[1, axis] -= lean_across / length * place[0, axis]
        place[2, axis] -= lean_down / length * place[0, axis]
        place[0, axis] /= np.sqrt(length)
