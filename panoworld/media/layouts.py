"""How a sphere is laid out in a picture."""

from collections.abc import Sequence
from typing import Literal

from panoworld.arrays import Pixels
from panoworld.errors import InputError
from panoworld.geometry.sphere import resize_panorama

Layout = Literal["auto", "equirectangular"]


def check_equirectangular(frames: Sequence[Pixels], subject: str) -> None:
    height, width = frames[0].shape[:2]
    if width < 1.2 * height:
        raise InputError(subject, "is too tall for a panorama", "Set `layout`", width / height, 1.2)


def to_equirectangular(image: Pixels, layout: Layout, height: int) -> Pixels:
    return resize_panorama(image, height)
