"""Still panoramas."""

import io

import numpy as np
from PIL import Image

from panoworld.arrays import Pixels
from panoworld.errors import InputError
from panoworld.media.layouts import Layout, check_equirectangular, to_equirectangular


def read_panorama(location: str, height: int, layout: Layout = "auto") -> Pixels:
    from panoworld import storage

    return decode_panorama(storage.read_bytes(location), location, height, layout)


def decode_panorama(data: bytes, name: str, height: int, layout: Layout = "auto") -> Pixels:
    try:
        image = Image.open(io.BytesIO(data)).convert("RGB")
    except OSError:
        raise InputError(name, "is not a readable image", "Save it as JPEG or PNG") from None
    return panorama_from_image(image, name, height, layout)


def panorama_from_image(image: Image.Image | Pixels, name: str, height: int, layout: Layout = "auto") -> Pixels:
    pixels = np.asarray(image.convert("RGB")) if isinstance(image, Image.Image) else image
    if layout == "auto":
        check_equirectangular([pixels], name)
    return to_equirectangular(pixels, layout, height)
