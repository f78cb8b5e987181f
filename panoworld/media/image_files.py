"""From the bytes of a picture to upright 8-bit sRGB."""

import contextlib
import io
import struct
import warnings
from collections.abc import Iterator

import numpy as np
from PIL import ExifTags, Image, ImageCms, ImageOps, UnidentifiedImageError

from panoworld.arrays import Pixels
from panoworld.errors import InputError

MOST_PIXELS = 16384 * 8192
MOST_TRANSPARENT = 0.1
FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "PPM")
"""Pillow knows many more, and some of them start other programs."""

_OTHER_FILES = {
    b"#?RADIANCE": "a Radiance HDR picture",
    b"#?RGBE": "a Radiance HDR picture",
    b"ftyphei": "a HEIC picture",
    b"ftypmif1": "a HEIC picture",
    b"ftyp": "a video",
    b"GIF8": "a GIF",
}
EXPORT_PICTURE = "Export it as JPEG or PNG"


def decode_image(data: bytes, name: str, shorter_side: int) -> Image.Image:
    """A large JPEG is shrunk as it is decoded, though not below `shorter_side`."""
    with explained_damage(name), warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
        try:
            image = Image.open(io.BytesIO(data), formats=FORMATS)
        except UnidentifiedImageError:
            kind = next((kind for mark, kind in _OTHER_FILES.items() if mark in data[:16]), None)
            cause = f"is {kind}" if kind else f"is not a readable {', '.join(FORMATS)} or EXR picture"
            raise InputError(name, cause if data else "is empty", EXPORT_PICTURE) from None
        _check_pixels(image, name)
        image.draft(None, (shorter_side, shorter_side))
        return image


def without_alpha(image: Image.Image, name: str) -> Image.Image:
    with explained_damage(name):
        return image.convert("RGB") if image.mode == "RGBA" else image


def as_rgb(image: Image.Image, name: str, shorter_side: int) -> Pixels:
    """What a viewer would show, shrunk by a whole factor but not below `shorter_side`."""
    _check_pixels(image, name)
    with explained_damage(name):
        image.load()
        orientation, profile = _orientation_only(image), image.info.get("icc_profile")
        image = _opaque(_eight_bit(image, name), name)
        # `reduce` pads a size that its factor does not divide, which would open the seam.
        factor = max(min(image.size) // shorter_side, 1)
        image = image.resize((round(image.width / factor), round(image.height / factor)), Image.Resampling.BOX)
        image.info["exif"] = orientation
        ImageOps.exif_transpose(image, in_place=True)
        if profile and image.mode != "L":
            # Viewers too ignore a profile that is broken or made for another kind of picture.
            with contextlib.suppress(ImageCms.PyCMSError):
                srgb = ImageCms.createProfile("sRGB")
                image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        return np.array(image.convert("RGB"))


@contextlib.contextmanager
def explained_damage(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(name, f"has more than the limit of {MOST_PIXELS:,} pixels", "Save it smaller") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(name, f"is damaged or cut short ({error})", "Copy or export it again") from None


def _check_pixels(image: Image.Image, name: str) -> None:
    if (count := image.width * image.height) > MOST_PIXELS:
        cause = f"is {image.width}×{image.height}, more than the limit of {MOST_PIXELS:,} pixels"
        raise InputError(name, cause, "Save it at 16384×8192 or smaller", count, MOST_PIXELS)


def _orientation_only(image: Image.Image) -> bytes:
    """`exif_transpose` writes all tags again, and fails on the malformed ones that some cameras leave."""
    kept = Image.Exif()
    with contextlib.suppress(SyntaxError, struct.error):
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
        kept[ExifTags.Base.Orientation] = int(orientation) if orientation in range(1, 9) else 1
    return kept.tobytes()


def _eight_bit(image: Image.Image, name: str) -> Image.Image:
    """Pillow scales 16-bit colour itself, but would clip deep grey at 255."""
    if image.mode not in ("F", "I") and not image.mode.startswith("I;16"):
        return image
    levels = np.asarray(image)
    if image.mode == "F" or levels.min() < 0 or levels.max() > 0xFFFF:
        raise InputError(name, "has 32-bit or signed grey values, whose white is unknown", EXPORT_PICTURE)
    return Image.fromarray((levels >> 8).astype(np.uint8))


def _opaque(image: Image.Image, name: str) -> Image.Image:
    if image.has_transparency_data:
        image = image if image.mode in ("RGBA", "LA") else image.convert("RGBA")
        share = image.getchannel("A").histogram()[0] / (image.width * image.height)
        if share > MOST_TRANSPARENT:
            cause = f"is {share:.0%} transparent, over the limit of {MOST_TRANSPARENT:.0%}"
            raise InputError(name, cause, "Fill the holes, or save it without alpha", share, MOST_TRANSPARENT)
    return image if image.mode in ("RGB", "L", "CMYK") else image.convert("RGB")
