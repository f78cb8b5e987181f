"""A bounding volume hierarchy over triangles, split by the surface area heuristic."""

from typing import NamedTuple

import numpy as np

from panoworld.arrays import Array, Floats
from panoworld.compiled import compiled

NODE = np.dtype([("lower", "f4", 3), ("upper", "f4", 3), ("first", "i4"), ("count", "i2"), ("axis", "i2")], align=True)
"""A leaf holds `count` planes from `first`. Otherwise `count` is 0, and `first` is the lower of two children."""
PLANE = np.dtype(
    [("corner", "f4", 3), ("normal", "f4", 3), ("to_second", "f4", 3), ("to_third", "f4", 3), ("triangle", "i4")],
    align=True,
)
"""A triangle ready for rays: a point's offset from `corner`, times `to_second`, is the second corner's weight."""
_LEAF_SIZE = 4
_BINS = 16
_MARGIN = 1e-4


class Hierarchy(NamedTuple):
    nodes: Array
    planes: Array


def build_hierarchy(triangles: Floats) -> Hierarchy:
    """For (N, 3, 3) corners. Every triangle must have an area."""
    bounds = np.stack([triangles.min(1) - _MARGIN, triangles.max(1) + _MARGIN], axis=1).astype(np.float32)
    order, nodes = np.arange(len(triangles), dtype=np.int32), np.zeros(2 * len(triangles), NODE)
    used = _split_nodes(bounds, order, np.zeros(len(nodes), np.int32), nodes, np.empty((_BINS + 1, 8), np.float32))
    corner, second, third = triangles[order].astype(float).swapaxes(0, 1)
    normal = np.cross(second - corner, third - corner)
    squared = np.square(normal).sum(1, keepdims=True)
    planes = np.zeros(len(order), PLANE)
    planes["corner"], planes["normal"], planes["triangle"] = corner, normal / np.sqrt(squared), order
    planes["to_second"] = np.cross(third - corner, normal) / squared
    planes["to_third"] = np.cross(normal, second - corner) / squared
    return Hierarchy(nodes[:used].copy(), planes)


@compiled
def _split_nodes(bounds: Array, order: Array, ends: Array, nodes: Array, bins: Array) -> int:
    """Fill `nodes` breadth first and rearrange `order` to match. Returns the number of nodes."""
    ends[0], used, index = len(order), 1, 0
    while index < used:
        node = nodes[index]
        start, end = node.first, ends[index]
        index += 1
        least, extent = 0.0, 0.0
        for axis in range(3):
            lower, upper, first_centre, last_centre = 1e30, -1e30, 1e30, -1e30
            for slot in range(start, end):
                low, high = bounds[order[slot], 0, axis], bounds[order[slot], 1, axis]
                lower, upper = min(lower, low), max(upper, high)
                first_centre, last_centre = min(first_centre, low + high), max(last_centre, low + high)
            node.lower[axis], node.upper[axis] = lower, upper
            if last_centre - first_centre > extent:
                node.axis, least, extent = axis, first_centre, last_centre - first_centre
        if end - start <= _LEAF_SIZE:
            node.count = end - start
            continue
        middle = _partition(bounds, order, start, end, node.axis, least, extent, bins) if extent > 0 else start
        middle = middle if start < middle < end else (start + end) // 2
        nodes[used].first, ends[used], nodes[used + 1].first, ends[used + 1] = start, middle, middle, end
        node.first, used = used, used + 2
    return used


@compiled
def _partition(
    bounds: Array, order: Array, start: int, end: int, axis: int, least: float, extent: float, bins: Array
) -> int:
    """Move the triangles below the cheapest cut to the front, and return where the rest begin.

    A row of `bins` is a lower corner, a negated upper corner, a count and a cost. Its last row is a running union.
    """
    scale = 0.999 * _BINS / extent
    for row in range(_BINS):
        _empty(bins, row)
    for slot in range(start, end):
        item = order[slot]
        row = int((bounds[item, 0, axis] + bounds[item, 1, axis] - least) * scale)
        bins[row, 6] += 1
        for side in range(3):
            bins[row, side] = min(bins[row, side], bounds[item, 0, side])
            bins[row, 3 + side] = min(bins[row, 3 + side], -bounds[item, 1, side])
    _empty(bins, _BINS)
    for row in range(_BINS - 1):
        bins[row + 1, 7] = _absorb(bins, row)
    _empty(bins, _BINS)
    cut, cheapest = 1, 1e30
    for row in range(_BINS - 1, 0, -1):
        cost = bins[row, 7] + _absorb(bins, row)
        if cost < cheapest:
            cut, cheapest = row, cost
    middle = start
    for slot in range(start, end):
        item = order[slot]
        if int((bounds[item, 0, axis] + bounds[item, 1, axis] - least) * scale) < cut:
            order[slot], order[middle] = order[middle], item
            middle += 1
    return middle


@compiled
def _empty(bins: Array, row: int) -> None:
    for column in range(8):
        bins[row, column] = 1e9 if column < 6 else 0


@compiled
def _absorb(bins: Array, row: int) -> float:
    """Add a bin to the running union, and return the union's area times its count."""
    for column in range(6):
        bins[-1, column] = min(bins[-1, column], bins[row, column])
    bins[-1, 6] += bins[row, 6]
    x, y, z = bins[-1, 0] + bins[-1, 3], bins[-1, 1] + bins[-1, 4], bins[-1, 2] + bins[-1, 5]
    cost: float = (x * y + y * z + z * x) * bins[-1, 6]
    return cost
