"""Where a camera can be: 1 m voxels that keep clear of every surface and are open to the sky."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from panoworld.arrays import Array, Floats
from panoworld.compiled import compiled
from panoworld.geometry.poses import arc_length, interpolate

CLEARANCE = 0.4
"""Metres from any point of a free voxel to the nearest surface, at least."""


@dataclass(frozen=True)
class FreeSpace:
    corner: Array
    """The whole-metre world position of the first voxel's lower corner."""
    free: Array
    """(x, y, z) booleans."""

    def allows(self, path: Floats) -> bool:
        """Whether the positions (N, 3), and the straight lines between them, are all free."""
        flown = arc_length(path)
        between = interpolate(np.arange(0, flown[-1], CLEARANCE / 4), flown, path)
        voxels = np.floor(np.concatenate([path, between])).astype(int) - self.corner
        return bool((voxels >= 0).all() and (voxels < self.free.shape).all() and self.free[*voxels.T].all())


def voxelise(triangles: Floats, centre: Floats, reach: int, headroom: int) -> FreeSpace:
    """The space within `reach` of `centre` (x, y), from its lowest surface to `headroom` above that."""
    lower, upper, corner = triangles.min(1), triangles.max(1), np.floor(centre).astype(int) - reach
    near = ((upper[:, :2] > corner - 1) & (lower[:, :2] < corner + 2 * reach + 1)).all(1)
    corner = np.append(corner, int(np.floor(lower[near, 2].min())) - 1)
    blocked = np.zeros((2 * reach, 2 * reach, headroom), bool)
    local = triangles[near] - corner - 0.5
    # Whatever rises above the grid is also laid flat on its top layer, which closes a tower that it cuts through.
    lids = local[local[..., 2].max(1) > headroom - 1]
    lids[..., 2] = headroom - 1
    local = np.concatenate([local, lids])
    bounds = np.stack([np.ceil(local.min(1) - 0.5 - CLEARANCE), np.floor(local.max(1) + 0.5 + CLEARANCE) + 1], axis=1)
    _block(local, np.clip(bounds, 0, blocked.shape).astype(int), blocked)
    # The inside of a building or a hill touches no triangle either.
    regions, count = ndimage.label(~blocked)
    is_open = np.zeros(count + 1, bool)
    is_open[regions[..., -1]] = True
    return FreeSpace(corner, is_open[regions] & ~blocked)


@compiled
def _block(triangles: Array, bounds: Array, blocked: Array) -> None:
    """Mark the voxels, centred on whole coordinates and grown by the clearance, that no axis parts from a triangle."""
    axes, spans = np.zeros((10, 3)), np.zeros((10, 2))
    for index in range(len(triangles)):
        _separating_axes(triangles[index], axes, spans)
        for x in range(bounds[index, 0, 0], bounds[index, 1, 0]):
            for y in range(bounds[index, 0, 1], bounds[index, 1, 1]):
                for z in range(bounds[index, 0, 2], bounds[index, 1, 2]):
                    touches = True
                    for axis in range(10):
                        at = x * axes[axis, 0] + y * axes[axis, 1] + z * axes[axis, 2]
                        touches &= spans[axis, 0] <= at <= spans[axis, 1]
                    blocked[x, y, z] |= touches


@compiled
def _separating_axes(corners: Array, axes: Array, spans: Array) -> None:
    """Each edge crossed with each world axis, then the normal; and along each, where a touching voxel's centre lies."""
    for first in range(3):
        second, third = (first + 1) % 3, (first + 2) % 3
        for edge in range(3):
            start, end = corners[edge], corners[(edge + 1) % 3]
            axes[3 * edge + first, second] = start[third] - end[third]
            axes[3 * edge + first, third] = end[second] - start[second]
    for first in range(3):
        second, third = (first + 1) % 3, (first + 2) % 3
        axes[9, first] = axes[first, second] * axes[3 + first, third] - axes[first, third] * axes[3 + first, second]
    for axis in range(10):
        x, y, z = axes[axis, 0], axes[axis, 1], axes[axis, 2]
        margin, least, most = (0.5 + CLEARANCE) * (abs(x) + abs(y) + abs(z)), 1e300, -1e300
        for corner in range(3):
            at = x * corners[corner, 0] + y * corners[corner, 1] + z * corners[corner, 2]
            least, most = min(least, at), max(most, at)
        spans[axis, 0], spans[axis, 1] = least - margin, most + margin
