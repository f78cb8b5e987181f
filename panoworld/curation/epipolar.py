"""The rotation between two views of a sphere, whatever the camera's travel between them.

Travel moves each feature along the great circle that leads away from the direction of travel, by an amount that
depends on its depth. Only motion across that circle, or backwards along it, is evidence of rotation.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from panoworld.arrays import Array, Floats
from panoworld.compiled import compiled, inlined
from panoworld.curation.rotations import matrix_of

_REFINEMENTS = 6
_DAMPING = np.diag([1e-3] * 3 + [10] * 3)
"""Without parallax the direction cannot be seen; this leaves it where it was."""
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
        covariance = np.linalg.inv(normal + _DAMPING)
        change = covariance @ -gradient
        turn, direction = matrix_of(change[:3]) @ turn, direction + change[3:]
        direction = direction / np.linalg.norm(direction)
        if np.abs(change[:3]).max() < 0.005 * pixel:
            break
    inliers = misses < pixel
    parallax = float(np.sort(advance[inliers])[3 * inliers.sum() // 4]) if inliers.any() else 0.0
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
        across, along, sine = _circle(ray, direction)
        turning = _cross_of(seen, across)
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


@inlined
def _circle(ray: Any, direction: Any) -> tuple[Any, Any, float]:
    """Unit vectors across and along the circle on which travel moves a ray, and the sine of its angle to travel."""
    x, y, z = _cross_of(ray, direction)
    sine = np.sqrt(x * x + y * y + z * z + 1e-6)
    across = (x / sine, y / sine, z / sine)
    return across, _cross_of(ray, across), sine


def _search(first: Floats, second: Floats, pixel: float) -> tuple[Floats, Floats]:
    """Fit a small rotation for each candidate direction, and keep the pair that explains most features."""
    flow = second - first
    scale = max(float(np.median(np.linalg.norm(flow, axis=1))), 0.3 * pixel)
    across, along, errors, advance = _split_flow(first, flow, _CANDIDATES)
    # A small turn w moves a feature across its circle by w·along, and along it by −w·across.
    weights = 1 / (1 + (errors / (3 * scale)) ** 2)
    for narrowing in (0.6, 0.3, 0.2):
        weighted = along * weights[:, None]
        turns = np.linalg.solve(weighted @ along.mT + 1e-9 * np.eye(3), weighted @ -errors[..., None])
        left = errors + (turns.mT @ along)[:, 0]
        weights = 1 / (1 + (left / (narrowing * scale)) ** 2) ** 2
    advance = advance - (turns.mT @ across)[:, 0]
    misses = left**2 + np.minimum(np.stack([advance, -advance]), 0) ** 2
    costs = np.log1p(misses / (0.1 * scale) ** 2).sum(-1)
    backwards, best = np.unravel_index(costs.argmin(), costs.shape)
    return matrix_of(turns[best, :, 0]), _CANDIDATES[best] * (-1 if backwards else 1)


@compiled
def _split_flow(rays: Floats, flow: Floats, directions: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """For each direction, the unit vectors (3, N) across and along the rays' circles, and the flow (N) in each."""
    axes, parts = np.empty((2, len(directions), 3, len(rays))), np.empty((2, len(directions), len(rays)))
    for at in range(len(directions)):
        for index in range(len(rays)):
            across, along, _ = _circle(rays[index], directions[at])
            parts[0, at, index], parts[1, at, index] = _dot(flow[index], across), _dot(flow[index], along)
            for axis in range(3):
                axes[0, at, axis, index], axes[1, at, axis, index] = across[axis], along[axis]
    return axes[0], axes[1], parts[0], parts[1]
