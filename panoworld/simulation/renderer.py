"""Panoramas and their depth, traced a batch of square tiles at a time."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Floats, Pixels
from panoworld.compiled import compiled
from panoworld.geometry.sphere import pixels_to_rays, resize_panorama
from panoworld.simulation.scenes import Scene
from panoworld.simulation.shading import shade
from panoworld.simulation.surfaces import FINDING, look_up_hits, look_up_sky
from panoworld.simulation.tracing import FAR, PACKET, RAYS, TILE, trace

_BATCH = 128  # packets: few enough to stay in the processor's cache from one stage to the next
_BOUNCES = 2


def render(scene: Scene, position: Floats, height: int, rotation: Rotation | None = None, samples: int = 2) -> Pixels:
    """The panorama seen from a pose, with `samples` × `samples` rays a pixel."""
    rows, (nodes, planes), light = height * samples, scene.hierarchy, scene.lighting
    looks = (planes, scene.surfaces, scene.materials, scene.texels, scene.noise, light.record["sun"][0])
    image, spread = np.empty((*_padded(rows), 3), np.uint8), np.float32(np.pi / rows)
    shadows, findings, stack = np.empty(_BATCH, PACKET), np.empty(_BATCH, FINDING), np.empty(len(nodes), np.int32)
    for first, packets in _camera_packets(position, rotation, rows):
        findings["colour"], findings["share"] = 0, 1
        for _ in range(_BOUNCES):
            trace(packets, nodes, planes, stack, False)
            look_up_hits(packets, shadows, findings, *looks, spread)
            if light.picture is not None:
                look_up_sky(packets, findings, light.picture.reshape(-1, 3), len(light.picture))
            trace(shadows[: len(packets)], nodes, planes, stack, True)
            if not shade(packets, shadows, findings, scene.noise, light.record, float(spread)):
                break
        _develop(findings[: len(packets)], first, image)
    return resize_panorama(np.ascontiguousarray(image[:rows, : 2 * rows]), height)


def render_depth(scene: Scene, position: Floats, height: int, rotation: Rotation | None = None) -> Floats:
    """Metres (height, 2·height) along the ray through each pixel's centre. The sky is infinitely far."""
    stack, tiles = np.empty(len(scene.hierarchy.nodes), np.int32), []
    for _, packets in _camera_packets(position, rotation, height):
        trace(packets, *scene.hierarchy, stack, False)
        tiles.append(np.where(packets["plane"] < 0, np.inf, packets["distance"]))
    rows, columns = _padded(height)
    depth = np.concatenate(tiles).reshape(rows // TILE, -1, TILE, TILE).swapaxes(1, 2).reshape(rows, columns)
    return depth[:height, : 2 * height]


def _padded(height: int) -> tuple[int, int]:
    return height + -height % TILE, 2 * height + -2 * height % TILE


@functools.lru_cache(maxsize=2)
def _tiled_rays(height: int) -> Array:
    """Body-frame directions (tiles, 3, RAYS), row by row of tiles."""
    rows, columns = _padded(height)
    rays = np.empty((rows // TILE, columns // TILE, 3, TILE, TILE), np.float32)
    for band, top in enumerate(range(0, rows, TILE)):
        across, down = np.meshgrid(np.arange(columns, dtype=float), np.arange(top, top + TILE, dtype=float))
        rays[band] = pixels_to_rays(across, down, height, 2 * height).reshape(TILE, -1, TILE, 3).transpose(1, 3, 0, 2)
    return rays.reshape(-1, 3, RAYS)


def _camera_packets(position: Floats, rotation: Rotation | None, height: int) -> Iterator[tuple[int, Array]]:
    """Each batch's first tile and its packets, which the next batch overwrites."""
    rays, packets = _tiled_rays(height), np.empty(_BATCH, PACKET)
    eye, to_world = np.array(position, np.float32), np.eye(3) if rotation is None else rotation.as_matrix()
    for first in range(0, len(rays), _BATCH):
        batch = rays[first : first + _BATCH]
        _aim(batch, eye, np.ascontiguousarray(to_world, np.float32), packets)
        yield first, packets[: len(batch)]


@compiled
def _aim(rays: Array, eye: Array, to_world: Array, packets: Array) -> None:
    for index in range(len(rays)):
        packet = packets[index]
        for axis in range(3):
            start, x, y, z = eye[axis], to_world[axis, 0], to_world[axis, 1], to_world[axis, 2]
            for ray in range(RAYS):
                packet.direction[axis, ray] = (
                    x * rays[index, 0, ray] + y * rays[index, 1, ray] + z * rays[index, 2, ray]
                )
                packet.origin[axis, ray], packet.distance[ray] = start, FAR


@compiled
def _develop(findings: Array, first: int, image: Array) -> None:
    for index in range(len(findings)):
        colour, (top, left) = findings[index].colour, divmod(first + index, image.shape[1] // TILE)
        for channel in range(3):
            for ray in range(RAYS):
                colour[channel, ray] = 255 * min(max(colour[channel, ray], 0.0), 1.0) + 0.5
        for down in range(TILE):
            line = image[top * TILE + down, left * TILE :]
            for across in range(TILE):
                for channel in range(3):
                    line[across, channel] = colour[channel, down * TILE + across]
