"""Stills as cameras and editors save them."""

import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import ExifTags, Image, ImageCms

from panoworld.errors import InputError
from panoworld.geometry.sphere import resize_panorama
from panoworld.media.images import LARGEST_FILE, decode_panorama, panorama_from_image, read_panorama
from tests.core.test_layouts import SPHERE
from tests.support import SHARED_DATA, needs_shared_data, psnr

HEIGHT = 96
IMAGE = Image.fromarray(SPHERE)
EXPECTED = resize_panorama(SPHERE, HEIGHT)
GREY = np.asarray(IMAGE.convert("L"))
LIGHT = (((SPHERE / 255 + 0.055) / 1.055) ** 2.4).astype(np.float32)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def exr(**channels):
    file = io.BytesIO()
    OpenEXR.File({"type": OpenEXR.scanlineimage}, channels).write(file)
    return file.getvalue()


def decode(data, layout="auto"):
    return decode_panorama(data, "upload", HEIGHT, layout)


def with_hole(rows):
    alpha = np.full_like(GREY, 255)
    alpha[-rows:] = 0
    return Image.fromarray(np.dstack([SPHERE, alpha]))


COLOUR = {
    "progressive": lambda: saved(IMAGE, "JPEG", quality=95, progressive=True),
    "large": lambda: saved(IMAGE.resize((4101, 2051)), "JPEG", quality=95),
    "two pictures": lambda: saved(IMAGE, "MPO", quality=95, save_all=True, append_images=[IMAGE.rotate(90)]),
    "CMYK": lambda: saved(IMAGE.convert("CMYK"), "JPEG", quality=95),
    "broken profile": lambda: saved(IMAGE, icc_profile=b"none"),
    "sRGB profile": lambda: saved(
        IMAGE, icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    ),
    "broken EXIF": lambda: saved(IMAGE, "JPEG", quality=95, exif=b"Exif\0\0nonsense"),
    "broken EXIF in PNG": lambda: saved(IMAGE, exif=b"Exif\0\0nonsense"),
    "palette": lambda: saved(IMAGE.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=1)),
    "alpha": lambda: saved(with_hole(4)),
    "16-bit PNG": lambda: cv2.imencode(".png", SPHERE[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
    "16-bit TIFF": lambda: cv2.imencode(".tif", SPHERE[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
    "WebP": lambda: saved(IMAGE, "WEBP", quality=95),
    "AVIF": lambda: saved(IMAGE, "AVIF", quality=90, speed=10),
    "EXR": lambda: exr(RGB=LIGHT),
    "half EXR with alpha": lambda: exr(RGBA=np.dstack([LIGHT, np.ones_like(GREY)]).astype(np.float16)),
}


@pytest.mark.parametrize("kind", COLOUR)
def test_colour_pictures(kind):
    assert psnr(decode(COLOUR[kind]()), EXPECTED) > 30


@pytest.mark.parametrize(
    "data",
    [
        saved(IMAGE.convert("L")),
        saved(IMAGE.convert("LA")),
        saved(Image.fromarray(GREY.astype(np.uint16) * 257)),
        saved(Image.fromarray((GREY.astype(np.uint16) * 257).astype(">u2")), "TIFF"),
    ],
    ids=["grey", "with alpha", "16-bit", "16-bit big-endian"],
)
def test_grey_pictures(data):
    np.testing.assert_array_equal(decode(data), resize_panorama(np.dstack([GREY] * 3), HEIGHT))


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    red_and_blue_swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    assert psnr(decode(saved(IMAGE, icc_profile=red_and_blue_swapped)), EXPECTED[..., ::-1]) > 40


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize(("orientation", "stored"), [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90")])
def test_exif_orientation(kind, orientation, stored):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    assert psnr(decode(saved(IMAGE.transpose(Image.Transpose[stored]), kind, exif=exif)), EXPECTED) > 30


def tagged(pixels, width, height, top, projection="equirectangular"):
    """A JPEG whose tags were written when it was ten times as large."""
    sizes = {"CroppedAreaImageWidth": width, "CroppedAreaImageHeight": height, "CroppedAreaTop": top}
    sizes.update(FullPanoWidth=384, FullPanoHeight=192)
    attributes = " ".join(f'GPano:{key}Pixels="{10 * size}"' for key, size in sizes.items())
    xmp = f"<rdf:Description {attributes}><GPano:ProjectionType>{projection}</GPano:ProjectionType></rdf:Description>"
    return saved(Image.fromarray(pixels), "JPEG", quality=95, xmp=xmp.encode())


def test_a_small_missing_cap_is_filled_and_the_horizon_stays_in_place():
    assert psnr(decode(tagged(SPHERE[16:], 384, 176, 16))[8:], EXPECTED[8:]) > 35


def test_tags_that_no_longer_fit_the_picture_are_ignored():
    assert psnr(decode(tagged(SPHERE, 384, 96, 48)), EXPECTED) > 35


def test_a_declared_layout_overrules_tags_and_checks():
    assert psnr(decode(tagged(SPHERE, 192, 96, 48), "equirectangular"), EXPECTED) > 35


def png_claiming(width, height):
    small = saved(Image.new("L", (1, 1)))
    header = b"IHDR" + struct.pack(">II", width, height) + small[24:29]
    return small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:]


def exr_claiming(width, height):
    return exr(RGB=LIGHT).replace(struct.pack("<4i", 0, 0, 383, 191), struct.pack("<4i", 0, 0, width - 1, height - 1))


REFUSED = {
    "is empty": lambda: b"",
    "not a readable JPEG": lambda: b"%!PS-Adobe-3.0 EPSF-3.0\n",
    "a HEIC picture": lambda: b"\0\0\0\x18ftypheic" + bytes(40),
    "a video": lambda: b"\0\0\0\x18ftypisom" + bytes(40),
    "damaged or cut short": lambda: saved(IMAGE, "JPEG")[:5000],
    "damaged or cut": lambda: exr(RGB=LIGHT)[:5000],
    "16386×8193, more than the limit": lambda: png_claiming(16386, 8193),
    "more than the limit of 134,217,728 pixels": lambda: png_claiming(100_000, 50_000),
    "samples, more than the limit": lambda: exr_claiming(16384, 8192),
    "25% transparent": lambda: saved(with_hole(48)),
    "white is unknown": lambda: saved(IMAGE.convert("F"), "TIFF"),
    "almost all white": lambda: exr(RGB=LIGHT * 1000),
    "channels Z": lambda: exr(Z=LIGHT[..., 0].copy()),
    "partial panorama of 360°×90°": lambda: tagged(SPHERE[48:144], 384, 96, 48),
    "partial panorama of 180°×90°": lambda: tagged(SPHERE[48:144, :192], 192, 96, 48),
    "cylindrical": lambda: tagged(SPHERE, 384, 192, 0, "cylindrical"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_their_cause(cause):
    with pytest.raises(InputError, match=cause):
        decode(REFUSED[cause]())


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "photo.jpg").open("wb") as file:
        file.truncate(LARGEST_FILE + 1)
    with pytest.raises(InputError, match="over the limit of 256 MiB"):
        read_panorama(str(tmp_path / "photo.jpg"), HEIGHT)


def test_pictures_in_memory():
    for image in (IMAGE, SPHERE, SPHERE[::-1][::-1]):
        np.testing.assert_array_equal(panorama_from_image(image, "image", HEIGHT), EXPECTED)
    for wrong in (SPHERE / 255, SPHERE.transpose(2, 0, 1)):
        with pytest.raises(InputError, match="uint8 RGB"):
            panorama_from_image(wrong, "image", HEIGHT)


def test_stills_need_neither_pyav_nor_pyarrow():
    code = "import sys; sys.modules.update(av=None, pyarrow=None, OpenEXR=None); import panoworld.media.images"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


PANO = SHARED_DATA / "pano"
OTHER_LAYOUTS = {"not_erp_eac_labelled.jpg": "cube map", "stereo_top_bottom_walrus.jpg": "top-bottom stereo"}


@needs_shared_data
@pytest.mark.parametrize("path", sorted(PANO.glob("*")), ids=lambda path: path.name)
def test_public_stills(path):
    if path.name in OTHER_LAYOUTS:
        with pytest.raises(InputError, match=OTHER_LAYOUTS[path.name]):
            read_panorama(str(path), HEIGHT)
        return
    if path.suffix == ".exr":
        plain = (255 * OpenEXR.File(str(path)).channels()["RGB"].pixels.clip(0, 1) ** (1 / 2.2)).astype(np.uint8)
    else:
        plain = cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)
    assert psnr(read_panorama(str(path), HEIGHT), resize_panorama(plain, HEIGHT)) > 30


@needs_shared_data
def test_public_stills_in_a_declared_layout():
    chart = read_panorama(str(PANO / "labelled_faces.jpg"), HEIGHT)
    converted = read_panorama(str(PANO / "not_erp_eac_labelled.jpg"), HEIGHT, "eac")
    # The two charts draw the word on their bottom face a half turn apart.
    assert psnr(converted[: HEIGHT * 3 // 4], chart[: HEIGHT * 3 // 4]) > 25
    pair = PANO / "stereo_top_bottom_walrus.jpg"
    top_eye = resize_panorama(cv2.imread(str(pair), cv2.IMREAD_COLOR_RGB)[:2048], HEIGHT)
    assert psnr(read_panorama(str(pair), HEIGHT, "stereo_top_bottom"), top_eye) > 40
