"""Triangle meshes, and the simple solids that scenes are made of. Solids stand on the origin, with z up."""

from dataclasses import dataclass, replace

import numpy as np

from panoworld.arrays import Array, Floats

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

    def tinted(self, tints: Floats) -> "Mesh":
        return replace(self, tints=self.tints * tints)

    def moved(self, offset: Floats | tuple[float, float, float]) -> "Mesh":
        return replace(self, corners=self.corners + offset)

    def turned(self, matrix: Floats) -> "Mesh":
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


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20))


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
