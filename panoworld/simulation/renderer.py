"""A ray caster for scenes of blocks. Its inner loops run along a row of rays, so that they vectorise."""

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Floats, Pixels
from panoworld.compiled import compiled
from panoworld.geometry.sphere import pixel_rays, resize_panorama
from panoworld.simulation.scenes import Scene

_FAR = np.float32(1e4)
_HAZE_DISTANCE = 60.0
_AMBIENT = 0.55


def render(scene: Scene, position: Floats, height: int, rotation: Rotation | None = None, samples: int = 2) -> Pixels:
    """The panorama seen from a pose, with `samples` × `samples` rays a pixel."""
    rays = pixel_rays(height * samples, 2 * height * samples)
    to_world = np.eye(3) if rotation is None else rotation.as_matrix()
    # Everything is given relative to the camera, which keeps float32 exact enough far from the origin.
    arrays = (to_world, position, scene.blocks - position, scene.block_colours, scene.ground_colours, scene.sky_colours)
    image = _trace(rays, *(np.ascontiguousarray(array, np.float32) for array in (*arrays, scene.sun, scene.texture)))
    return resize_panorama(image, height)


@compiled
def _nearest_blocks(origins: Array, inverses: Array, blocks: Array, distances: Array, hits: Array) -> None:
    """Lower `distances` and set `hits` where a ray, given as (3, N) origins and 1/directions, meets a block."""
    for block in range(len(blocks)):
        x0, y0, z0 = blocks[block, 0, 0], blocks[block, 0, 1], blocks[block, 0, 2]
        x1, y1, z1 = blocks[block, 1, 0], blocks[block, 1, 1], blocks[block, 1, 2]
        for ray in range(len(distances)):
            ax, bx = (x0 - origins[0, ray]) * inverses[0, ray], (x1 - origins[0, ray]) * inverses[0, ray]
            ay, by = (y0 - origins[1, ray]) * inverses[1, ray], (y1 - origins[1, ray]) * inverses[1, ray]
            az, bz = (z0 - origins[2, ray]) * inverses[2, ray], (z1 - origins[2, ray]) * inverses[2, ray]
            enter = max(min(ax, bx), min(ay, by), min(az, bz))
            leave = min(max(ax, bx), max(ay, by), max(az, bz))
            nearer = (enter < leave) & (enter > 0) & (enter < distances[ray])
            distances[ray] = enter if nearer else distances[ray]
            hits[ray] = block if nearer else hits[ray]


@compiled
def _noise(texture: Array, u: float, v: float) -> float:
    left, top = np.floor(u), np.floor(v)
    across, down = u - left, v - top
    across, down = across * across * (3 - 2 * across), down * down * (3 - 2 * down)
    i, j, k, m = int(left) & 255, int(top) & 255, (int(left) + 1) & 255, (int(top) + 1) & 255
    near = texture[i, j] + (texture[k, j] - texture[i, j]) * across
    far = texture[i, m] + (texture[k, m] - texture[i, m]) * across
    return float(near + (far - near) * down - 0.5)


@compiled
def _pattern(texture: Array, u: float, v: float, footprint: float) -> float:
    """Octaves of noise about zero, without those finer than a ray's footprint, which would alias."""
    total, frequency, amplitude = 0.0, 0.45, 1.0
    while frequency * footprint < 0.25 and frequency < 20:
        fade = min(1.0, 2 - 8 * frequency * footprint)
        total += amplitude * fade * _noise(texture, u * frequency + 17 * amplitude, v * frequency)
        frequency, amplitude = frequency * 3.1, amplitude * 0.45
    return total


@compiled
def _trace(
    rays: Array,
    to_world: Array,
    eye: Array,
    blocks: Array,
    block_colours: Array,
    ground_colours: Array,
    sky_colours: Array,
    sun: Array,
    texture: Array,
) -> Array:
    height, width = rays.shape[:2]
    image = np.empty((height, width, 3), np.uint8)
    camera, directions = np.zeros((3, width), np.float32), np.empty((3, width), np.float32)
    inverses, points, sunward = np.empty_like(camera), np.empty_like(camera), np.empty_like(camera)
    distances, shadow_distances = np.empty(width, np.float32), np.empty(width, np.float32)
    hits, shadows = np.empty(width, np.int32), np.empty(width, np.int32)
    for axis in range(3):
        sunward[axis] = 1 / sun[axis]
    for row in range(height):
        for column in range(width):
            for axis in range(3):
                along = np.float32(1e-9)
                for body_axis in range(3):
                    along += to_world[axis, body_axis] * rays[row, column, body_axis]
                directions[axis, column], inverses[axis, column] = along, 1 / along
            distances[column] = min(-eye[2] * inverses[2, column], _FAR) if directions[2, column] < 0 else _FAR
        hits[:], shadows[:], shadow_distances[:] = -1, -1, _FAR
        _nearest_blocks(camera, inverses, blocks, distances, hits)
        for axis in range(3):
            for column in range(width):
                points[axis, column] = directions[axis, column] * (distances[column] - np.float32(1e-3))
        _nearest_blocks(points, sunward, blocks, shadow_distances, shadows)

        for column in range(width):
            distance, block, up = distances[column], hits[column], directions[2, column]
            if distance >= _FAR:
                blend = np.sqrt(max(up, 0.0))
                for channel in range(3):
                    sky = sky_colours[1, channel] + (sky_colours[0, channel] - sky_colours[1, channel]) * blend
                    image[row, column, channel] = 255 * sky + 0.5
                continue
            normal = 2
            if block >= 0:
                for axis in range(2):
                    side = 0 if directions[axis, column] > 0 else 1
                    if abs(blocks[block, side, axis] * inverses[axis, column] - distance) < 1e-5 * distance:
                        normal = axis
            facing = directions[normal, column]
            u_axis, v_axis = (normal + 1) % 3, (normal + 2) % 3
            footprint = distance * np.pi / height / np.sqrt(abs(facing))
            u, v = eye[u_axis] + points[u_axis, column], eye[v_axis] + points[v_axis, column]
            pattern = _pattern(texture, u + 40.0 * block, v, footprint)
            sunlight = max(0.0, -np.sign(facing) * sun[normal]) if shadows[column] < 0 else 0.0
            light = _AMBIENT + 0.06 * normal + 0.45 * sunlight
            haze = distance / (distance + _HAZE_DISTANCE)
            for channel in range(3):
                if block >= 0:
                    albedo = block_colours[block, channel] * (1 + 0.5 * pattern)
                else:
                    dark, bright = ground_colours[0, channel], ground_colours[1, channel]
                    albedo = dark + (bright - dark) * (0.5 + pattern)
                colour = albedo * light * (1 - haze) + sky_colours[1, channel] * haze
                image[row, column, channel] = 255 * min(max(colour, 0.0), 1.0) + 0.5
    return image
