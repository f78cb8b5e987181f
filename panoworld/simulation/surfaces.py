"""What each ray found, looked up from its triangle and material, for `shading` to light."""

from typing import Any

import numpy as np

from panoworld.arrays import Array
from panoworld.compiled import compiled
from panoworld.simulation.tracing import FAR, RAYS

SURFACE = np.dtype(
    [("normals", "f4", (3, 3)), ("tints", "f4", (3, 3)), ("coordinates", "f4", (2, 3)), ("material", "i4")], align=True
)
"""A triangle's values, with its corners along the last axis."""
FINDING = np.dtype(
    [
        *[(name, "f4", (3, RAYS)) for name in ("normal", "base", "span", "colour")],
        *[(name, "f4", (2, RAYS)) for name in ("u", "v", "footprint", "strength")],
        *[(name, "f4", RAYS) for name in ("mottle", "lamp", "mirror", "share", "across", "down", "weight")],
        ("cell", "u4", (2, RAYS)),
    ],
    align=True,
)
"""For one packet. A surface's own colour is `base` + `span` × `mottle`, and `mottle` sums two layers of noise.

`colour` is what has been seen so far, and `share` the part of it still to be found. The rest is room to work in.
"""
_NO_NOISE = np.float32(1)  # a footprint wider than every octave


@compiled
def look_up_hits(
    packets: Array,
    shadows: Array,
    findings: Array,
    planes: Array,
    surfaces: Array,
    materials: Array,
    texels: Array,
    noise: Array,
    sun: Array,
    spread: Any,
) -> None:
    """Fill `findings`, and `shadows` with rays from just above each lit hit. `spread` is the angle between rays."""
    for index in range(len(packets)):
        packet, shadow, found = packets[index], shadows[index], findings[index]
        for axis in range(3):
            for ray in range(RAYS):
                short = packet.distance[ray] * np.float32(1 - 1e-5) - np.float32(1e-3)
                shadow.origin[axis, ray] = packet.origin[axis, ray] + short * packet.direction[axis, ray]
                shadow.direction[axis, ray], found.normal[axis, ray] = sun[axis], 0
                found.base[axis, ray], found.span[axis, ray] = 0, 0
        for ray in range(RAYS):
            shadow.distance[ray], found.lamp[ray], found.mirror[ray] = 0, 0, 0
            found.footprint[0, ray], found.footprint[1, ray] = _NO_NOISE, _NO_NOISE
            found.u[0, ray], found.v[0, ray], found.u[1, ray], found.v[1, ray] = 0, 0, 0, 0
            found.strength[0, ray], found.strength[1, ray] = 1, 0
        for ray in range(RAYS):
            if packet.plane[ray] < 0:
                continue
            plane = planes[np.uint32(packet.plane[ray])]
            surface, normal = surfaces[np.uint32(plane.triangle)], plane.normal
            material, facing = materials[np.uint32(surface.material)], _along(packet, ray, normal)
            if facing * _along(shadow, ray, normal) < 0:
                shadow.distance[ray] = FAR
            footprint = packet.distance[ray] * spread / np.sqrt(abs(facing))
            _place_noise(found, ray, material, normal, shadow.origin, footprint)
            second, third, side = packet.second[ray], packet.third[ray], np.float32(-1 if facing > 0 else 1)
            for axis in range(3):
                tint = _blend(surface.tints, axis, second, third)
                found.normal[axis, ray] = side * _blend(surface.normals, axis, second, third)
                found.base[axis, ray] = tint * material.dark[axis]
                found.span[axis, ray] = tint * (material.bright[axis] - material.dark[axis])
            if material.mirror > 0:
                found.mirror[ray] = material.mirror * (0.15 + 0.85 * (1 - abs(facing)) ** 3)
            if material.rows or material.fill[0] > 0:
                u, v = _blend(surface.coordinates, 0, second, third), _blend(surface.coordinates, 1, second, third)
                if material.rows:
                    _apply_picture(found, ray, material, texels, u, v)
                else:
                    _apply_inlay(found, ray, material, noise, u, v, footprint)


@compiled
def look_up_sky(packets: Array, findings: Array, picture: Array, rows: int) -> None:
    """Give the rays that hit nothing their colour from a panorama, given as (texels, 3)."""
    for index in range(len(packets)):
        packet, base = packets[index], findings[index].base
        for ray in range(RAYS):
            if packet.plane[ray] < 0:
                x, y, z = packet.direction[0, ray], packet.direction[1, ray], packet.direction[2, ray]
                row = min(max(np.arccos(min(max(z, -1.0), 1.0)) / np.pi * rows - 0.5, 0.0), rows - 1.0)
                column = (1 - np.arctan2(y, x) / np.pi) * rows - 0.5
                base[0, ray], base[1, ray], base[2, ray] = _texel(picture, 0, rows, 2 * rows, row, column)


@compiled
def _along(packet: Any, ray: int, axis: Array) -> Any:
    return packet.direction[0, ray] * axis[0] + packet.direction[1, ray] * axis[1] + packet.direction[2, ray] * axis[2]


@compiled
def _blend(values: Array, row: int, second: Any, third: Any) -> Any:
    return values[row, 0] + second * (values[row, 1] - values[row, 0]) + third * (values[row, 2] - values[row, 0])


@compiled
def _place_noise(found: Any, ray: int, material: Any, normal: Array, points: Array, footprint: Any) -> None:
    """Project the first layer along the axis nearest to the normal, and stretch the second into level bands."""
    x, y, z = points[0, ray], points[1, ray], points[2, ray]
    if abs(normal[2]) >= max(abs(normal[0]), abs(normal[1])):
        u, v = x, y
    else:
        u, v = (y, z) if abs(normal[0]) > abs(normal[1]) else (z, x)
    found.u[0, ray], found.v[0, ray] = u * material.grain + material.shift, v * material.grain
    found.footprint[0, ray] = footprint * material.grain
    if material.strata > 0:
        found.u[1, ray], found.v[1, ray] = 0.02 * (x + y), z + 0.02 * x
        found.footprint[1, ray], found.strength[1, ray] = footprint / 2, material.strata


@compiled
def _apply_picture(found: Any, ray: int, material: Any, texels: Array, u: float, v: float) -> None:
    row, column = (1 - v) * material.rows - 0.5, u * material.columns - 0.5
    texel = _texel(texels, material.first_texel, material.rows, material.columns, row, column)
    for channel in range(3):
        found.base[channel, ray] *= texel[channel]
        found.span[channel, ray] *= texel[channel]


@compiled
def _apply_inlay(found: Any, ray: int, material: Any, noise: Array, u: float, v: float, footprint: float) -> None:
    u, v = u / material.cell[0], v / material.cell[1]
    cover = _stripe(u, material.fill[0], footprint / material.cell[0])
    cover *= _stripe(v, material.fill[1], footprint / material.cell[1])
    chance = noise[int(u + material.shift) & 255, int(v) & 255]
    found.lamp[ray] = cover * (chance < material.lamps)
    # Cells too small to tell apart take their mean.
    gain = 0.75 + 0.3 * (chance - 0.5) * max(1 - footprint / min(material.cell[0], material.cell[1]), 0.0)
    for channel in range(3):
        found.base[channel, ray] += cover * (gain * material.inlay[channel] - found.base[channel, ray])
        found.span[channel, ray] += cover * (0.5 * material.inlay[channel] - found.span[channel, ray])


@compiled
def _stripe(at: float, fill: float, width: float) -> float:
    """The mean, over `width`, of a wave that is 1 in the middle `fill` of each unit."""
    width = min(max(width, 1e-4), 1.0)
    start, end = at - (1 - fill + width) / 2, at - (1 - fill - width) / 2
    whole = (np.floor(end) - np.floor(start)) * fill
    return float((whole + min(end - np.floor(end), fill) - min(start - np.floor(start), fill)) / width)


@compiled
def _texel(texels: Array, first: int, rows: int, columns: int, row: float, column: float) -> tuple[float, float, float]:
    """A bilinear sample of a picture that repeats."""
    top, left = np.floor(row), np.floor(column)
    red = green = blue = 0.0
    for down in range(2):
        for right in range(2):
            weight = abs(1 - down - (row - top)) * abs(1 - right - (column - left)) / 255
            at = first + (int(top) + down) % rows * columns + (int(left) + right) % columns
            red += weight * texels[at, 0]
            green += weight * texels[at, 1]
            blue += weight * texels[at, 2]
    return red, green, blue
