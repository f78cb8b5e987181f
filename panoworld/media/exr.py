"""OpenEXR pictures, as linear light or as a viewer shows them."""

import io

import numpy as np

from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError
from panoworld.media.image_files import EXPORT_PICTURE, explained_damage

EXR_MAGIC = b"\x76\x2f\x31\x01"
MOST_EXR_SAMPLES = 8192 * 4096 * 4
"""Pixels times channels, over all of a file's parts."""


def read_exr(data: bytes, name: str) -> Floats:
    import OpenEXR

    with explained_damage(name):
        samples = 0
        for part in OpenEXR.File(io.BytesIO(data), header_only=True).parts:
            if part.type() not in (OpenEXR.scanlineimage, OpenEXR.tiledimage):
                raise InputError(name, "is a deep EXR", "Flatten it")
            (left, top), (right, bottom) = np.array(part.header["dataWindow"]).tolist()
            samples += (right - left + 1) * (bottom - top + 1) * len(part.header["channels"])
        if samples > MOST_EXR_SAMPLES:
            cause = f"has {samples:,} samples, more than the limit of {MOST_EXR_SAMPLES:,}"
            raise InputError(name, cause, "Save it as RGB at 8192×4096 or smaller", samples, MOST_EXR_SAMPLES)
        file = OpenEXR.File(io.BytesIO(data))
        channels = file.channels()
    if not np.array_equal(file.header()["dataWindow"], file.header()["displayWindow"]):
        raise InputError(name, "is an EXR whose data covers another area than its picture", EXPORT_PICTURE)
    if colour := channels.get("RGB") or channels.get("RGBA"):
        return np.asarray(colour.pixels[..., :3])
    if channels.keys() - {"A"} != {"Y"}:
        cause = f"is an EXR with the channels {', '.join(channels)[:100]}, not R, G and B"
        raise InputError(name, cause, EXPORT_PICTURE)
    return np.asarray(channels["Y"].pixels)


def display_levels(light: Floats, name: str) -> Pixels:
    """Linear light as sRGB, with 1 as white, which is how HDR viewers first show it."""
    light = np.fmin(np.fmax(light, 0), 1, dtype=np.float32)
    steps = np.linspace(0, 1, 1 << 16)
    table = np.round(255 * np.where(steps < 0.0031308, 12.92 * steps, 1.055 * steps ** (1 / 2.4) - 0.055))
    light *= len(steps) - 1
    levels: Pixels = table.astype(np.uint8)[light.astype(np.uint16)]
    if (levels == 255).mean() > 0.75 or (levels < 4).mean() > 0.95:
        cause = "is linear HDR that is almost all white or all black when 1 is taken as white"
        raise InputError(name, cause, "Choose an exposure in an image editor, and export it as JPEG or PNG")
    return levels
