"""Series of rotations."""

from typing import cast

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Floats

UP = np.array([0.0, 0.0, 1.0])


def chain(turns: Floats) -> Rotation:
    """The attitudes after each of the rotation vectors (N, 3), each given in the axes that the one before left."""
    matrices = Rotation.from_rotvec(turns).as_matrix()
    reach = 1
    while reach < len(matrices):
        matrices[reach:] = matrices[:-reach] @ matrices[reach:]
        reach *= 2
    return Rotation.from_matrix(matrices)


def matrix_of(turn: Floats) -> Floats:
    """Of one rotation vector. In a loop over frames this is fifty times quicker than `Rotation`."""
    return cast(Floats, cv2.Rodrigues(turn)[0])


def vector_of(matrix: Floats) -> Floats:
    """The inverse of `matrix_of`, for a matrix that is known to be a rotation."""
    return cast(Floats, Rotation.from_matrix(matrix, assume_valid=True).as_rotvec())


def turns_between(attitudes: Rotation, apart: int = 1) -> Floats:
    """Rotation vectors (N − apart, 3) in body axes, from each attitude to a later one."""
    return cast(Floats, (attitudes[:-apart].inv() * attitudes[apart:]).as_rotvec())


def headings(attitudes: Rotation) -> Floats:
    """Radians left of +x in which the body's nose points."""
    forward = attitudes.apply([1.0, 0.0, 0.0])
    return cast(Floats, np.arctan2(forward[..., 1], forward[..., 0]))


def best_rotation(products: Floats) -> Rotation:
    """The R that brings each b closest to its a, given the sum of a·bᵀ."""
    left, _, right = np.linalg.svd(products)
    return Rotation.from_matrix(left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right)


def rms(vectors: Floats) -> float:
    return float(np.sqrt((vectors**2).sum() / max(len(vectors), 1)))


def robust_deviation(values: Floats) -> Floats:
    """The standard deviation of each column of zero-mean noise, unmoved by outliers."""
    return cast(Floats, 1.4826 * np.median(np.abs(values), axis=0))
