"""Where each direction lies in a picture that is not equirectangular.

A projection takes unit rays (..., 3) in the body frame and the picture's size, and gives columns and rows.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from panoworld.arrays import Floats
from panoworld.geometry.sphere import unit

FRONT, LEFT, UP = np.eye(3, dtype=np.float32)
BACK, RIGHT, DOWN = -FRONT, -LEFT, -UP


@dataclass(frozen=True)
class Cube:
    grid: tuple[int, int]
    """Rows and columns of cells."""
    faces: tuple[tuple[int, Floats, Floats], ...]
    """For each face: its cell in reading order, the direction it looks in, and the direction of its top edge."""
    equiangular: bool = False

    @property
    def half_turn(self) -> tuple[float, float]:
        """The share of the picture's height and width that 180° takes."""
        return 2 / self.grid[0], 2 / self.grid[1]

    @property
    def joins(self) -> Floats:
        """Rays (12 edges, 2 sides, points, 3) just either side of where two faces meet."""
        along = np.linspace(-0.95, 0.95, 24)[:, None]
        pairs = itertools.combinations([look for _, look, _ in self.faces], 2)
        edges = [(first, second, along * np.cross(first, second)) for first, second in pairs if first @ second == 0]
        return np.array([[1.01 * one + other + line, one + 1.01 * other + line] for one, other, line in edges])

    def __call__(self, rays: Floats, height: int, width: int) -> tuple[Floats, Floats]:
        cells, looks, tops = (np.array(part) for part in zip(*self.faces, strict=True))
        depths = rays @ looks.T
        face = depths.argmax(axis=-1)
        places = []
        for axes, cell, side in (
            (np.cross(looks, tops), cells % self.grid[1], width / self.grid[1]),
            (-tops, cells // self.grid[1], height / self.grid[0]),
        ):
            offset = (rays * axes[face]).sum(axis=-1) / depths.max(axis=-1)
            if self.equiangular:
                offset = np.arctan(offset) * 4 / np.pi
            # The next cell may show another part of the sphere, so interpolation must not reach it.
            places.append(cell[face] * side + np.clip((offset + 1) / 2 * side - 0.5, 0, side - 1))
        return places[0], places[1]


@dataclass(frozen=True)
class DualFisheye:
    """Two equidistant lenses, back to back. Each circle fills its half, and the right one looks forward."""

    degrees: float

    @property
    def half_turn(self) -> tuple[float, float]:
        return 180 / self.degrees, 90 / self.degrees

    @property
    def joins(self) -> Floats:
        """Rays (1 ring, 2 sides, points, 3) just either side of where the lenses meet, from the zenith round."""
        angles = np.linspace(0, 2 * np.pi, 192)[:, None]
        ring = np.cos(angles) * UP + np.sin(angles) * LEFT
        return np.array([[ring + 0.02 * FRONT, ring + 0.02 * BACK]])

    def __call__(self, rays: Floats, height: int, width: int) -> tuple[Floats, Floats]:
        forward, left, up = np.moveaxis(rays, -1, 0)
        behind, off_axis = forward < 0, np.hypot(left, up)
        radius = np.arctan2(off_axis, np.abs(forward)) / np.radians(self.degrees / 2) / np.maximum(off_axis, 1e-9)
        across = np.where(behind, 1 + left * radius, 3 - left * radius)
        return across * width / 4 - 0.5, (1 - up * radius) * height / 2 - 0.5


def pinhole_rays(height: int, width: int, degrees: float) -> Floats:
    """Unit float32 rays (height, width, 3) of an ordinary camera that looks forward and sees `degrees` across."""
    focal = width / 2 / np.tan(np.radians(degrees) / 2)
    left, up = np.meshgrid((width - 1) / 2 - np.arange(width), (height - 1) / 2 - np.arange(height))
    rays = np.stack([np.full_like(left, focal), left, up], axis=-1)
    return np.asarray(unit(rays), np.float32)


Projection = Cube | DualFisheye

_RIGHT_LEFT_UP_DOWN_FRONT_BACK = (
    (0, RIGHT, UP),
    (1, LEFT, UP),
    (2, UP, BACK),
    (3, DOWN, FRONT),
    (4, FRONT, UP),
    (5, BACK, UP),
)
CUBE_MAP = Cube((2, 3), _RIGHT_LEFT_UP_DOWN_FRONT_BACK)
CUBE_STRIP = Cube((1, 6), _RIGHT_LEFT_UP_DOWN_FRONT_BACK)
CUBE_CROSS = Cube(
    (3, 4), ((1, UP, BACK), (4, LEFT, UP), (5, FRONT, UP), (6, RIGHT, UP), (7, BACK, UP), (9, DOWN, FRONT))
)
EQUIANGULAR_CUBE = Cube(
    (2, 3),
    ((0, LEFT, UP), (1, FRONT, UP), (2, RIGHT, UP), (3, DOWN, RIGHT), (4, BACK, RIGHT), (5, UP, RIGHT)),
    equiangular=True,
)
