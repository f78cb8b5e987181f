"""A user's HDR panorama as the sky, and the sun and ambient light that it gives."""

import re

import cv2
import numpy as np

from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld.geometry.sphere import latitude_weights, pixel_rays
from panoworld.media.exr import EXR_MAGIC, read_exr
from panoworld.media.file_sizes import read_at_most
from panoworld.media.images import LARGEST_FILE
from panoworld.simulation.lighting import Lighting
from panoworld.simulation.materials import GAMMA, shade

MOST_PIXELS = 8192 * 4096
_PICTURE_ROWS, _LIGHT_ROWS = 1024, 64
_MID_TONE = 0.55  # of white: brighter sky is compressed instead of clipped
_SUN_CONE = np.cos(np.radians(8))
_RADIANCE_SIZE = re.compile(rb"\n-Y (\d+) \+X (\d+)\n")
_SAVE = "Save it as an equirectangular .exr or .hdr of 8192×4096 or smaller"


def read_sky(location: str) -> Lighting:
    """Exposed so that level ground looks as it does by day. Its `visibility` is for the scene to set."""
    radiance = _read_radiance(location)
    coarse = cv2.resize(radiance, (2 * _LIGHT_ROWS, _LIGHT_ROWS), interpolation=cv2.INTER_AREA).astype(float)
    rays, upper = pixel_rays(_LIGHT_ROWS, 2 * _LIGHT_ROWS), slice(_LIGHT_ROWS // 2)
    # Solid angles over π, so that a sum is what a white surface shows.
    shares = latitude_weights(_LIGHT_ROWS)[:, None, None] * 2 / _LIGHT_ROWS**2

    brightest = rays.reshape(-1, 3)[coarse[upper].sum(-1).argmax()]
    beyond_sky = np.maximum(coarse - np.percentile(coarse[upper], 95, axis=(0, 1)), 0)
    direct = beyond_sky * (rays @ brightest > _SUN_CONE)[..., None]
    sun = np.einsum("hwc,hwa->a", direct * shares, rays) + 1e-9 * brightest
    sun, sunlight = sun / np.linalg.norm(sun), (direct * shares).sum((0, 1))
    ambient = np.einsum("hwc,hwas->asc", (coarse - direct) * shares, np.maximum(rays[..., None] * [-1, 1], 0))

    white = max((ambient[2, 1] + sunlight * sun[2]).mean() / 1.2, 1.5 * float(np.median(coarse[upper])))
    if white <= 0:
        raise InputError(location, "is black above the horizon", "Give a panorama with some light in its sky")
    picture = (255 * (radiance / (radiance + _MID_TONE * white)) ** (1 / GAMMA) + 0.5).astype(np.uint8)
    shaded, lit = ((light / white) ** (1 / GAMMA) for light in (ambient, ambient[2, 1] + sunlight))
    rows = len(picture)
    zenith, horizon = (
        picture[band].mean((0, 1)) / 255 for band in (slice(rows // 8), slice(rows * 7 // 16, rows // 2))
    )
    return Lighting(sun, shade(lit - shaded[2, 1], 1), shaded, shade(zenith, 1), shade(horizon, 1), 1, picture=picture)


def _read_radiance(location: str) -> Floats:
    """Linear RGB (rows, 2·rows, 3)."""
    data = read_at_most(location, LARGEST_FILE, _SAVE)
    if data.startswith(b"#?"):
        radiance = _decode_radiance(data, location)
    elif data.startswith(EXR_MAGIC):
        radiance = read_exr(data, location)
    else:
        raise InputError(location, "is not an OpenEXR or Radiance HDR picture", _SAVE)
    rows, columns = radiance.shape[:2]
    if abs(columns - 2 * rows) > 0.02 * columns:
        raise InputError(location, f"is {columns}×{rows}, not twice as wide as it is high", _SAVE)
    # A sun too bright for half floats is stored as infinity.
    radiance = np.clip(np.nan_to_num(np.atleast_3d(radiance), posinf=65504).astype(np.float32), 0, 1e12)
    rows = int(np.clip(rows, _LIGHT_ROWS, _PICTURE_ROWS))
    resized = cv2.resize(radiance, (2 * rows, rows), interpolation=cv2.INTER_AREA)
    return np.broadcast_to(np.atleast_3d(resized), (rows, 2 * rows, 3)).astype(np.float32)


def _decode_radiance(data: bytes, location: str) -> Floats:
    size = _RADIANCE_SIZE.search(data, endpos=1 << 16)
    if size and (pixels := int(size[1]) * int(size[2])) > MOST_PIXELS:
        cause = f"has {pixels:,} pixels, over the limit of {MOST_PIXELS:,}"
        raise InputError(location, cause, _SAVE, pixels, MOST_PIXELS)
    decoded = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED) if size else None
    if decoded is None:
        raise InputError(location, "is damaged, cut short or not stored from the top down", _SAVE)
    return np.asarray(decoded[..., ::-1], np.float32)
