"""Still panoramas, from a file, an upload or memory."""

import numpy as np
from PIL import Image

from panoworld.arrays import Array, Pixels
from panoworld.errors import InputError
from panoworld.media import photo_sphere
from panoworld.media.exr import EXR_MAGIC, display_levels, read_exr
from panoworld.media.file_sizes import check_size, read_at_most
from panoworld.media.image_files import MOST_PIXELS, as_rgb, decode_image, without_alpha
from panoworld.media.layout_names import Layout
from panoworld.media.layouts import check_equirectangular, check_sides, to_equirectangular

LARGEST_FILE = 256 << 20
_SHRINK = "Save it smaller, or as JPEG"


def read_panorama(location: str, height: int, layout: Layout = "auto") -> Pixels:
    """RGB of height × 2·height."""
    return decode_panorama(read_at_most(location, LARGEST_FILE, _SHRINK), location, height, layout)


def read_frame(location: str, shorter_side: int = MOST_PIXELS) -> Pixels:
    """RGB in the picture's own shape. A renderer's alpha is not a hole in the view, so it is ignored."""
    image = _decode(read_at_most(location, LARGEST_FILE, _SHRINK), location, shorter_side)
    return as_rgb(without_alpha(image, location), location, shorter_side)


def decode_panorama(data: bytes, name: str, height: int, layout: Layout = "auto") -> Pixels:
    """`name` is only for messages: the content decides the format."""
    check_size(name, len(data), LARGEST_FILE, _SHRINK)
    return panorama_from_image(_decode(data, name, _side_to_keep(height, layout)), name, height, layout)


def panorama_from_image(image: Image.Image | Pixels, name: str, height: int, layout: Layout = "auto") -> Pixels:
    image = image if isinstance(image, Image.Image) else _from_array(image, name)
    pixels = as_rgb(image, name, _side_to_keep(height, layout))
    check_sides(pixels, name)
    if layout == "auto":
        pixels = photo_sphere.whole_sphere(pixels, image.info.get("xmp", b""), name)
        check_equirectangular([pixels], name)
    return to_equirectangular(pixels, layout, height)


def _decode(data: bytes, name: str, shorter_side: int) -> Image.Image:
    if data.startswith(EXR_MAGIC):
        return Image.fromarray(display_levels(read_exr(data, name), name))
    return decode_image(data, name, shorter_side)


def _side_to_keep(height: int, layout: Layout) -> int:
    """The shorter side below which a picture is not shrunk while it is read."""
    return max(height, 256) * (2 if layout in ("auto", "equirectangular") else 4)


def _from_array(array: Array, name: str) -> Image.Image:
    array = np.asarray(array)
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (3,), (4,)) or not array.size:
        cause = f"is an array of {array.dtype} with shape {array.shape}"
        raise InputError(name, cause, "Give uint8 RGB of shape (height, width, 3), or a PIL image")
    return Image.fromarray(array)
