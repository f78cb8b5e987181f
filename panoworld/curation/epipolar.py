"""The rotation between two views of a sphere, whatever the camera's travel between them.

Travel moves each feature along the great circle that leads away from the direction of travel, by an amount that
depends on its depth. Only motion across that circle, or backwards along it, is evidence of rotation.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from panoworld.arrays import Array, Floats
from panoworld.compiled import compiled, inlined
from panoworld.curation.rotations import matrix_of, unit

_REFINEMENTS = 6
_DRAG = 0.005
"""The share of its parallax by which a feature may stray, as when it lies on an edge between two depths."""


@dataclass(frozen=True)
class Motion:
    turn: Floats
    """(3, 3). Takes the second view's rays to the first view's frame."""
    direction: Floats
    """The unit direction of travel, in the first view's frame."""
    parallax: float
    """Radians that travel moved the nearest quarter of the features by, at least."""
    variance: float
    """Of each axis of `turn`, in radians squared."""
    inliers: Array


def _spiral(count: int) -> Floats:
    """Evenly spread directions over the upper half of the sphere."""
    heights, angles = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.column_stack(
        [np.sqrt(1 - heights**2) * np.cos(angles), np.sqrt(1 - heights**2) * np.sin(angles), heights]
    )


_CANDIDATES = _spiral(48)


def solve_motion(first: Floats, second: Floats, spreads: Floats, pixel: float, direction: Floats | None) -> Motion:
    """From matched unit rays (N, 3) that are at most a few degrees from aligned. `pixel` is in radians.

    `spreads` (N, 3, 3) are the covariances of the matches, up to one factor.
    `direction` is where to start looking for the direction of travel; without it the whole sphere is searched.
    """
    turn: Floats = np.eye(3)
    if direction is None:
        turn, direction = _search(first, second, pixel)
    for _ in range(_REFINEMENTS):
        normal, gradient, misses, advance = _linearise(first, second @ turn.T, spreads, direction, pixel)
        # Without parallax the direction cannot be seen; damping leaves it where it was.
        normal[np.diag_indices(6)] += [1e-3] * 3 + [10] * 3
        covariance = np.linalg.inv(normal)
        change = covariance @ -gradient
        turn, direction = matrix_of(change[:3]) @ turn, direction + change[3:]
        direction = direction / np.linalg.norm(direction)
        if np.abs(change[:3]).max() < 0.005 * pixel:
            break
    inliers = misses < pixel
    parallax = float(np.quantile(advance[inliers], 0.75)) if inliers.any() else 0.0
    return Motion(turn, direction, parallax, float(np.trace(covariance[:3, :3])) / 3, inliers)


@compiled
def _linearise(
    first: Floats, second: Floats, spreads: Floats, direction: Floats, pixel: float
) -> tuple[Floats, Floats, Floats, Floats]:
    """Robust normal equations in turn and direction, with each feature's miss and its advance along its circle."""
    count = len(first)
    jacobians, errors, advances, variances = np.empty((count, 6)), np.empty(count), np.empty(count), np.empty(count)
    for index in range(count):
        ray, seen = first[index], second[index]
        x, y, z = _cross_of(ray, direction)
        sine = np.sqrt(x * x + y * y + z * z + 1e-6)
        across = (x / sine, y / sine, z / sine)
        along, turning = _cross_of(ray, across), _cross_of(seen, across)
        errors[index], advances[index] = _dot(seen, across), _dot(seen, along)
        variances[index] = (_DRAG * advances[index]) ** 2 + 1e-14
        for axis in range(3):
            variances[index] += across[axis] * _dot(spreads[index, axis], across)
            jacobians[index, axis], jacobians[index, 3 + axis] = turning[axis], across[axis] * advances[index] / sine
    scale = max(2.2 * np.median(errors * errors / variances), 0.1)
    normal, gradient, misses = np.zeros((6, 6)), np.zeros(6), np.empty(count)
    for index in range(count):
        misses[index] = np.hypot(errors[index], min(advances[index] + 0.3 * pixel, 0.0))
        variance = scale * variances[index]
        weight = 1 / (1 + misses[index] ** 2 / (9 * variance)) ** 2 / variance
        for row in range(6):
            gradient[row] += weight * jacobians[index, row] * errors[index]
            for column in range(6):
                normal[row, column] += weight * jacobians[index, row] * jacobians[index, column]
    return normal, gradient, misses, advances


@inlined
def _cross_of(a: Any, b: Any) -> tuple[float, float, float]:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _dot(a: Any, b: Any) -> Any:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _search(first: Floats, second: Floats, pixel: float) -> tuple[Floats, Floats]:
    """Fit a small rotation for each candidate direction, and keep the pair that explains most features."""
    across = unit(np.cross(first, _CANDIDATES[:, None]))
    along = np.cross(first, across)
    flow = second - first
    errors, advance = (flow * across).sum(-1), (flow * along).sum(-1)
    # A small turn w moves a feature across its circle by w·along, and along it by −w·across.
    scale = max(float(np.median(np.linalg.norm(flow, axis=1))), 0.3 * pixel)
    weights = 1 / (1 + (errors / (3 * scale)) ** 2)
    for narrowing in (0.6, 0.3, 0.2):
        weighted = (along * weights[..., None]).transpose(0, 2, 1)
        turns = np.linalg.solve(weighted @ along + 1e-9 * np.eye(3), weighted @ -errors[..., None])
        left = errors + (along @ turns)[..., 0]
        weights = 1 / (1 + (left / (narrowing * scale)) ** 2) ** 2
    advance = advance - (across @ turns)[..., 0]
    misses = left**2 + np.minimum(np.stack([advance, -advance]), 0) ** 2
    costs = np.log1p(misses / (0.1 * scale) ** 2).sum(-1)
    backwards, best = np.unravel_index(costs.argmin(), costs.shape)
    return matrix_of(turns[best, :, 0]), _CANDIDATES[best] * (-1 if backwards else 1)
