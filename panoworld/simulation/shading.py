"""Noise, light, haze and sky for a packet's findings. The loops run along its rays, so that they vectorise."""

from typing import Any

import numpy as np

from panoworld.arrays import Array
from panoworld.compiled import compiled
from panoworld.simulation.tracing import FAR, RAYS

_OCTAVES = np.array([(0.45 * 3.1**octave, 0.45**octave) for octave in range(4)], np.float32)
"""Frequency and amplitude."""
_LAMP = np.array([1.0, 0.82, 0.5], np.float32)
_ZERO, _HALF, _ONE, _TWO, _THREE, _EIGHT = np.array([0, 0.5, 1, 2, 3, 8], np.float32)


@compiled
def shade(packets: Array, shadows: Array, findings: Array, noise: Array, lighting: Array, spread: float) -> bool:
    """Add to each finding's colour, and return whether there are reflections to trace.

    A ray that hit a mirror becomes its reflection, and every other ray loses its length.
    """
    light, reflections = lighting[0], False
    for index in range(len(packets)):
        packet, shadow, found = packets[index], shadows[index], findings[index]
        hits = 0
        for ray in range(RAYS):
            hits += packet.plane[ray] >= 0
        if hits < RAYS and light.clouds > 0:
            _place_clouds(packet, found, spread)
        _mottle(found, noise)
        if hits < RAYS:
            _add_sky(packet, found, light)
        if hits:
            _add_surfaces(packet, shadow, found, light)
        reflections |= _reflect(packet, shadow, found, light)
    return reflections


@compiled
def _mottle(found: Any, noise: Array) -> None:
    """Octaves of noise about a half, without those finer than a ray's footprint, which would alias."""
    for ray in range(RAYS):
        found.mottle[ray] = _HALF
    for layer in range(2):
        for octave in range(len(_OCTAVES)):
            frequency, amplitude, seen = _OCTAVES[octave, 0], _OCTAVES[octave, 1], False
            for ray in range(RAYS):
                fade = min(max(_TWO - _EIGHT * frequency * found.footprint[layer, ray], _ZERO), _ONE)
                found.weight[ray] = fade * amplitude * found.strength[layer, ray]
                seen |= fade > _ZERO
            if not seen:
                break
            _add_octave(found, noise, layer, frequency, np.float32(17) * amplitude)


@compiled
def _add_octave(found: Any, noise: Array, layer: int, frequency: Any, shift: Any) -> None:
    for ray in range(RAYS):
        u, v = found.u[layer, ray] * frequency + shift, found.v[layer, ray] * frequency
        left, top = np.floor(u), np.floor(v)
        across, down = u - left, v - top
        found.across[ray], found.down[ray] = across**2 * (_THREE - _TWO * across), down**2 * (_THREE - _TWO * down)
        found.cell[0, ray], found.cell[1, ray] = np.int32(left), np.int32(top)
    for ray in range(RAYS):
        i, j = found.cell[0, ray] & 255, found.cell[1, ray] & 255
        k, m = (i + 1) & 255, (j + 1) & 255
        near = noise[i, j] + (noise[k, j] - noise[i, j]) * found.across[ray]
        far = noise[i, m] + (noise[k, m] - noise[i, m]) * found.across[ray]
        found.mottle[ray] += found.weight[ray] * (near + (far - near) * found.down[ray] - _HALF)


@compiled
def _place_clouds(packet: Any, found: Any, spread: float) -> None:
    for ray in range(RAYS):
        if packet.plane[ray] < 0 and packet.direction[2, ray] > 0:
            reach = 4 / (packet.direction[2, ray] + 0.12)
            found.u[0, ray], found.v[0, ray] = packet.direction[0, ray] * reach, packet.direction[1, ray] * reach
            found.footprint[0, ray] = spread * reach * reach / 8


@compiled
def _add_sky(packet: Any, found: Any, light: Any) -> None:
    sx, sy, sz, glare, clouds = light.sun[0], light.sun[1], light.sun[2], light.glare, light.clouds
    for channel in range(3):
        horizon, zenith, sunlight = light.horizon[channel], light.zenith[channel], light.sunlight[channel]
        white = np.float32(0.62 * horizon + 0.3 * sunlight + 0.3)
        for ray in range(RAYS):
            up = max(packet.direction[2, ray], _ZERO)
            sky = found.base[channel, ray] if light.pictured else horizon + (zenith - horizon) * np.sqrt(up)
            if glare > 0:
                away = 1 - packet.direction[0, ray] * sx - packet.direction[1, ray] * sy - up * sz
                density = found.mottle[ray] + clouds - 1
                cloud = min(max(3 * density, 0.0), 1.0) * min(6 * up, 0.95)
                halo = glare * min(20 * up, 1.0) * (0.004 / (away + 0.012) + 0.0004 / (away + 0.0001))
                sky += np.float32(cloud * (white * (1 - 0.5 * density) - sky) + halo * sunlight * (1 - cloud / 2))
            found.colour[channel, ray] += found.share[ray] * sky if packet.plane[ray] < 0 else _ZERO


@compiled
def _add_surfaces(packet: Any, shadow: Any, found: Any, light: Any) -> None:
    sx, sy, sz, visibility = light.sun[0], light.sun[1], light.sun[2], light.visibility
    for channel in range(3):
        horizon, sunlight, lamp = light.horizon[channel], light.sunlight[channel], light.lamps * _LAMP[channel]
        west, east = light.ambient[0, 0, channel], light.ambient[0, 1, channel]
        south, north = light.ambient[1, 0, channel], light.ambient[1, 1, channel]
        down, up = light.ambient[2, 0, channel], light.ambient[2, 1, channel]
        for ray in range(RAYS):
            x, y, z = found.normal[0, ray], found.normal[1, ray], found.normal[2, ray]
            ambient = x * x * (east if x > 0 else west) + y * y * (north if y > 0 else south)
            ambient += z * z * (up if z > 0 else down)
            sunlit = max(x * sx + y * sy + z * sz, _ZERO) if shadow.distance[ray] > 0 else _ZERO
            own = found.base[channel, ray] + found.span[channel, ray] * found.mottle[ray]
            colour = (own * (ambient + sunlit * sunlight) + found.lamp[ray] * lamp) * (_ONE - found.mirror[ray])
            colour += (horizon - colour) * packet.distance[ray] / (packet.distance[ray] + visibility)
            found.colour[channel, ray] += found.share[ray] * colour if packet.plane[ray] >= 0 else _ZERO


@compiled
def _reflect(packet: Any, shadow: Any, found: Any, light: Any) -> bool:
    mirrors, visibility = False, light.visibility
    for ray in range(RAYS):
        found.share[ray] *= found.mirror[ray] * visibility / (packet.distance[ray] + visibility)
        packet.distance[ray] = FAR if found.mirror[ray] > 0 else _ZERO
        mirrors |= found.mirror[ray] > 0
    for ray in range(RAYS if mirrors else 0):
        x, y = packet.direction[0, ray], packet.direction[1, ray]
        z = abs(packet.direction[2, ray]) * (0.8 + 0.4 * found.mottle[ray])
        for axis, along in enumerate((x, y, np.float32(z))):
            packet.origin[axis, ray] = shadow.origin[axis, ray]
            packet.direction[axis, ray] = along / np.sqrt(x * x + y * y + z * z)
    return mirrors
