"""The rotation between two views of a sphere, whatever the camera's travel between them.

Travel moves each feature along the great circle that leads away from the direction of travel, by an amount that
depends on its depth. Only motion across that circle, or backwards along it, is evidence of rotation.
"""

from dataclasses import dataclass

import numpy as np

from panoworld.arrays import Array, Floats
from panoworld.curation.rotations import matrix_of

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
        turned = second @ turn.T
        across, along, sine = _circle_axes(first, direction)
        errors = np.einsum("ij,ij->i", turned, across)
        advance = np.einsum("ij,ij->i", turned, along)
        variances = np.einsum("ni,nij,nj->n", across, spreads, across) + (_DRAG * advance) ** 2 + 1e-14
        variances *= max(2.2 * float(np.median(errors**2 / variances)), 0.1)
        backwards = np.minimum(advance + 0.3 * pixel, 0)
        weights = 1 / (1 + (errors**2 + backwards**2) / (9 * variances)) ** 2 / variances
        jacobian = np.hstack([_cross(turned, across), across * (advance / sine)[:, None]])
        normal = jacobian.T @ (jacobian * weights[:, None])
        # Without parallax the direction cannot be seen; damping leaves it where it was.
        normal[np.diag_indices(6)] += [1e-3] * 3 + [10] * 3
        covariance = np.linalg.inv(normal)
        change = covariance @ (jacobian.T @ (weights * -errors))
        turn, direction = matrix_of(change[:3]) @ turn, direction + change[3:]
        direction = direction / np.linalg.norm(direction)
        if np.abs(change[:3]).max() < 0.005 * pixel:
            break
    inliers = np.hypot(errors, backwards) < pixel
    parallax = float(np.quantile(advance[inliers], 0.75)) if inliers.any() else 0.0
    return Motion(turn, direction, parallax, float(np.trace(covariance[:3, :3])) / 3, inliers)


def _search(first: Floats, second: Floats, pixel: float) -> tuple[Floats, Floats]:
    """Fit a small rotation for each candidate direction, and keep the pair that explains most features."""
    across, along, _ = _circle_axes(first, _CANDIDATES[:, None])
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


def _circle_axes(rays: Floats, direction: Floats) -> tuple[Floats, Floats, Floats]:
    """At each ray: the unit vectors across and along its circle, and the sine of its angle from `direction`."""
    across = _cross(rays, direction)
    sine = np.sqrt((across**2).sum(-1) + 1e-6)
    across /= sine[..., None]
    return across, _cross(rays, across), sine


def _cross(a: Floats, b: Floats) -> Floats:
    # Several times quicker than np.cross on arrays this small.
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]
