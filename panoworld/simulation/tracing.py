"""Rays against a hierarchy. They go in packets of neighbours, so that every inner loop vectorises."""

from typing import Any

import numpy as np

from panoworld.arrays import Array
from panoworld.compiled import compiled

TILE = 8
RAYS = TILE * TILE
PACKET = np.dtype(
    [
        *[(name, "f4", (3, RAYS)) for name in ("origin", "direction", "inverse")],
        *[(name, "f4", RAYS) for name in ("distance", "second", "third")],
        ("plane", "i4", RAYS),
    ],
    align=True,
)
"""`distance` is how far a ray may go, and once traced how far it went. `plane` is what it hit, or −1.

`second` and `third` are the weights of that triangle's corners.
"""
FAR = np.float32(1e4)
_SLACK = np.float32(2e-5)  # triangles overlap by this share, so that no ray slips between two
_ZERO, _ONE, _TINY = np.float32(0), np.float32(1), np.float32(1e-9)


@compiled
def trace(packets: Array, nodes: Array, planes: Array, stack: Array, any_hit: bool) -> None:
    """Find each ray's nearest hit, or with `any_hit` stop it at the first. `stack` has a slot for each node."""
    kept = _ZERO if any_hit else _ONE
    for index in range(len(packets)):
        packet = packets[index]
        for axis in range(3):
            for ray in range(RAYS):
                along = packet.direction[axis, ray]
                packet.inverse[axis, ray] = _ONE / (along if abs(along) > _TINY else _TINY)
        for ray in range(RAYS):
            packet.plane[ray] = -1
        stack[0], waiting = 0, 1
        while waiting:
            waiting -= 1
            node = nodes[stack[waiting]]
            if not _enters(packet, node):
                continue
            for plane in range(node.first, node.first + node.count):
                _meet(packet, planes[plane], np.int32(plane), kept)
            if node.count == 0:
                rising = int(packet.direction[node.axis, RAYS // 2] > 0)
                stack[waiting], stack[waiting + 1] = node.first + rising, node.first + 1 - rising
                waiting += 2


@compiled
def _enters(packet: Any, node: Any) -> bool:
    x0, y0, z0, x1, y1, z1 = node.lower[0], node.lower[1], node.lower[2], node.upper[0], node.upper[1], node.upper[2]
    origin, inverse, entered = packet.origin, packet.inverse, False
    for ray in range(RAYS):
        ax, bx = (x0 - origin[0, ray]) * inverse[0, ray], (x1 - origin[0, ray]) * inverse[0, ray]
        ay, by = (y0 - origin[1, ray]) * inverse[1, ray], (y1 - origin[1, ray]) * inverse[1, ray]
        az, bz = (z0 - origin[2, ray]) * inverse[2, ray], (z1 - origin[2, ray]) * inverse[2, ray]
        enter = max(min(ax, bx), min(ay, by), min(az, bz), _TINY)
        entered |= enter <= min(max(ax, bx), max(ay, by), max(az, bz), packet.distance[ray])
    return entered


@compiled
def _meet(packet: Any, plane: Any, index: Any, kept: Any) -> None:
    cx, cy, cz = plane.corner[0], plane.corner[1], plane.corner[2]
    nx, ny, nz = plane.normal[0], plane.normal[1], plane.normal[2]
    sx, sy, sz = plane.to_second[0], plane.to_second[1], plane.to_second[2]
    tx, ty, tz = plane.to_third[0], plane.to_third[1], plane.to_third[2]
    for ray in range(RAYS):
        x, y, z = packet.origin[0, ray] - cx, packet.origin[1, ray] - cy, packet.origin[2, ray] - cz
        dx, dy, dz = packet.direction[0, ray], packet.direction[1, ray], packet.direction[2, ray]
        facing = dx * nx + dy * ny + dz * nz
        distance = -(x * nx + y * ny + z * nz) / (facing if abs(facing) > _TINY else _TINY)
        x, y, z = x + distance * dx, y + distance * dy, z + distance * dz
        second, third = x * sx + y * sy + z * sz, x * tx + y * ty + z * tz
        inside = min(second, third, _ONE - second - third) > -_SLACK
        if inside & (distance > _ZERO) & (distance < packet.distance[ray]):
            packet.distance[ray], packet.plane[ray] = distance * kept, index
            packet.second[ray], packet.third[ray] = second, third
