"""Triangle meshes, and the simple solids that scenes are made of. Solids stand on the origin, with z up."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Floats
from panoworld.geometry.sphere import unit

Point = tuple[float, float, float]
_BOX_QUADS = np.array([[0, 4, 5, 1], [6, 2, 3, 7], [2, 0, 1, 3], [4, 6, 7, 5], [1, 5, 7, 3], [0, 2, 6, 4]])
_BOX_CORNERS = np.indices((2, 2, 2)).reshape(3, 8).T


@dataclass(frozen=True)
class Mesh:
    """Each array is (triangles, 3 corners, values). Corners run anticlockwise, seen from outside."""

    corners: Floats
    normals: Floats
    tints: Floats
    """Multiply the material's colour."""
    coordinates: Floats
    """Texture coordinates: metres for a grid of inlays, and repeats for a picture."""

    def tinted(self, tints: Floats | float) -> Mesh:
        return replace(self, tints=self.tints * tints)

    def moved(self, offset: Floats | Point) -> Mesh:
        return replace(self, corners=self.corners + offset)

    def turned(self, matrix: Floats) -> Mesh:
        return replace(self, corners=self.corners @ matrix.T, normals=self.normals @ matrix.T)


def join(meshes: list[Mesh]) -> Mesh:
    return Mesh(*(np.concatenate(arrays) for arrays in zip(*(vars(mesh).values() for mesh in meshes), strict=True)))


def split(mesh: Mesh, count: int) -> list[Mesh]:
    """Undo the joining of `count` meshes of one size."""
    pieces = (array.reshape(count, -1, *array.shape[1:]) for array in vars(mesh).values())
    return [Mesh(*arrays) for arrays in zip(*pieces, strict=True)]


def area_normals(corners: Floats) -> Floats:
    """Normals (N, 3) whose length is twice each triangle's area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])


def has_area(corners: Floats) -> Array:
    return np.asarray(np.linalg.norm(area_normals(corners), axis=1) > 1e-12)


def faceted(corners: Floats) -> Mesh:
    """Flat triangles, whose texture coordinates run level and then uphill from each one's lower left."""
    normals = unit(area_normals(corners))
    level = unit(np.column_stack([1e-6 - normals[:, 1], normals[:, 0], np.zeros(len(normals))]))
    coordinates = corners @ np.stack([level, np.cross(normals, level)], axis=-1)
    coordinates -= coordinates.min(1, keepdims=True)
    return Mesh(corners, np.repeat(normals[:, None], 3, axis=1), np.ones_like(corners), coordinates)


def smooth(points: Floats, faces: Array) -> Mesh:
    """Triangles (N, 3) of indices into `points`, shaded as one curved surface."""
    normals = np.zeros_like(points)
    np.add.at(normals, faces, area_normals(points[faces])[:, None])
    return replace(faceted(points[faces]), normals=unit(normals)[faces])


def split_quads(quads: Array) -> Array:
    return quads[..., [[0, 1, 2], [0, 2, 3]]].reshape(-1, 3)


def grid_faces(index: Array) -> Array:
    """The triangles of a 2-D grid of point indices. They face up if its axes run along x and y."""
    return split_quads(np.stack([index[:-1, :-1], index[1:, :-1], index[1:, 1:], index[:-1, 1:]], axis=-1))


def boxes(bounds: Floats) -> Mesh:
    """Twelve triangles for each of the (N, 2, 3) lower and upper corners."""
    return faceted(bounds[:, _BOX_CORNERS, [0, 1, 2]][:, split_quads(_BOX_QUADS)].reshape(-1, 3, 3))


def box(length: float, width: float, height: float) -> Mesh:
    return boxes(np.array([[[-length / 2, -width / 2, 0], [length / 2, width / 2, height]]]))


def sheet(length: float, width: float) -> Mesh:
    """A level rectangle."""
    points = np.array([[-1, -1, 0], [1, -1, 0], [1, 1, 0], [-1, 1, 0]]) * [length / 2, width / 2, 0]
    return faceted(points[split_quads(np.arange(4))])


def lathe(profile: list[tuple[float, float]], sides: int = 12, rough: Floats | float = 1.0) -> Mesh:
    """A profile of (radius, height), from the bottom up, turned about z. `rough` (sides, points) scales the radii."""
    radii, heights = np.array(profile).T
    angles, radii = np.arange(sides)[:, None] * 2 * np.pi / sides, radii * rough
    points = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)
    index = np.arange(sides * len(profile)).reshape(sides, -1)
    faces, points = grid_faces(np.concatenate([index, index[:1]])), points.reshape(-1, 3)
    return smooth(points, faces[has_area(points[faces])])


def cylinder(radius: float, height: float, sides: int = 12, peak: float = 0.0) -> Mesh:
    """With a lid that rises by `peak`."""
    lid = lathe([(radius, height), (0, height + peak)], sides)
    return join([lathe([(radius, 0), (radius, height)], sides), lid, lathe([(0, 0), (radius, 0)], sides)])


def lump(rng: np.random.Generator, radius: float, height: float, sides: int = 7, rings: int = 5) -> Mesh:
    """An uneven ball."""
    angles = np.linspace(0, np.pi, rings)
    profile = list(zip((radius * np.sin(angles)).round(6), height * (1 - np.cos(angles)) / 2, strict=True))
    return lathe(profile, sides, rng.uniform(0.75, 1.2, (sides, rings)))


def gable(length: float, width: float, height: float) -> Mesh:
    """A roof with its ridge along x."""
    corners = box(length, width, height).corners.copy()
    corners[..., 1] *= corners[..., 2] == 0
    return faceted(corners[has_area(corners)])


def beam(start: Point, end: Point, radius: float, sides: int = 4) -> Mesh:
    along = np.subtract(end, start)
    tilt, bearing = np.arctan2(np.hypot(*along[:2]), along[2]), np.arctan2(along[1], along[0])
    upright = cylinder(radius, float(np.linalg.norm(along)), sides)
    return upright.turned(Rotation.from_euler("yz", [tilt, bearing]).as_matrix()).moved(start)


def copies(mesh: Mesh, places: Floats, yaws: Floats, scales: Floats, tints: Floats) -> Mesh:
    """One copy for each of the places (N, 3), yaws (N,), scales (N,) and tints (N, 3)."""
    turns, count = Rotation.from_rotvec(np.outer(-yaws, [0, 0, 1])).as_matrix(), len(places)
    corners = mesh.corners.reshape(-1, 3) @ (turns * scales[:, None, None]) + places[:, None]
    arrays = (corners, mesh.normals.reshape(-1, 3) @ turns, mesh.tints.reshape(-1, 3) * tints[:, None])
    corners, normals, tints = (array.reshape(-1, 3, 3) for array in arrays)
    return Mesh(corners, normals, tints, np.tile(mesh.coordinates, (count, 1, 1)))
