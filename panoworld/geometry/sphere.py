"""Equirectangular panoramas as pictures of the unit sphere.

Directions are in the body frame: x forward, y left, z up. The centre column looks along +x, columns grow toward −y,
and the top row is +z. Pixel centres have whole coordinates.
"""

import functools
from typing import cast

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Floats, Pixels

"""(height, width) or (height, width, channels), of any type that OpenCV takes."""


def latitudes(height: int) -> Floats:
    return (0.5 - (np.arange(height) + 0.5) / height) * np.pi


def latitude_weights(height: int) -> Floats:
    """The share of the sphere that each row covers, scaled to a mean of one."""
    weights = np.cos(latitudes(height))
    return cast(Floats, weights / weights.mean())


def unit(vectors: Floats) -> Floats:
    """Zero vectors stay zero."""
    return cast(Floats, vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12))


def direction(longitude: Floats | float, latitude: Floats | float) -> Floats:
    """Unit vectors (..., 3), from radians left of +x and above the horizon."""
    level = np.cos(latitude)
    return np.stack([level * np.cos(longitude), level * np.sin(longitude), np.sin(latitude)], axis=-1)


def pixels_to_rays(columns: Floats, rows: Floats, height: int, width: int) -> Floats:
    """Unit directions (..., 3) through the given pixel coordinates."""
    return direction((0.5 - (columns + 0.5) / width) * 2 * np.pi, (0.5 - (rows + 0.5) / height) * np.pi)


def rays_to_pixels(rays: Floats, height: int, width: int) -> tuple[Floats, Floats]:
    """The columns and rows that unit directions (..., 3) fall on."""
    longitude = np.arctan2(rays[..., 1], rays[..., 0])
    latitude = np.arcsin(np.clip(rays[..., 2], -1, 1))
    return (0.5 - longitude / (2 * np.pi)) * width - 0.5, (0.5 - latitude / np.pi) * height - 0.5


@functools.lru_cache(maxsize=8)
def pixel_rays(height: int, width: int) -> Floats:
    """Read-only float32 directions (height, width, 3) through every pixel's centre."""
    columns, rows = np.meshgrid(np.arange(width, dtype=float), np.arange(height, dtype=float))
    rays = pixels_to_rays(columns, rows, height, width).astype(np.float32)
    rays.flags.writeable = False
    return rays


def rotate_panorama(image: Pixels, turn: Rotation) -> Pixels:
    """What the camera sees after turning on the spot. `turn` takes the new body frame to the old one."""
    if turn.magnitude() < 1e-7:
        return image
    return sample_panorama(image, cast(Floats, cv2.transform(pixel_rays(*image.shape[:2]), turn.as_matrix())))


def sample_panorama[Picture: Array](image: Picture, rays: Floats) -> Picture:
    """What `image` shows in the float32 unit directions `rays` (height, width, 3)."""
    columns, rows = rays_to_pixels(rays, *image.shape[:2])
    return cast(Picture, cv2.remap(pad_sphere(image, 2), columns + 2, rows + 2, cv2.INTER_CUBIC))


def resize_panorama[Picture: Array](image: Picture, height: int) -> Picture:
    """Resample to height × 2·height."""
    if image.shape[:2] == (height, 2 * height):
        return image
    shrinking = image.shape[0] > height
    return cast(
        Picture, cv2.resize(image, (2 * height, height), interpolation=cv2.INTER_AREA if shrinking else cv2.INTER_CUBIC)
    )


def blur_panorama(image: Floats, deviation: float) -> Floats:
    """A Gaussian blur, in pixels, that reaches across the seam and the poles."""
    margin = min(int(3 * deviation) + 1, len(image))
    return cast(Floats, cv2.GaussianBlur(pad_sphere(image, margin), (0, 0), deviation)[margin:-margin, margin:-margin])


def pad_sphere[Picture: Array](image: Picture, margin: int) -> Picture:
    """Add the pixels that lie beyond each pole and across the seam."""
    half_turn = image.shape[1] // 2
    north, south = (np.roll(cap[::-1], half_turn, axis=1) for cap in (image[:margin], image[-margin:]))
    tall = np.concatenate([north, image, south])
    return cast(Picture, cv2.copyMakeBorder(tall, 0, 0, margin, margin, cv2.BORDER_WRAP))
