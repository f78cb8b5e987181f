"""Frames as JPEG."""

import cv2

from panoworld.arrays import Pixels


def encode_jpeg(picture: Pixels, quality: int) -> bytes:
    """`picture` is RGB, or grey with no channel axis."""
    stored = cv2.cvtColor(picture, cv2.COLOR_RGB2BGR) if picture.ndim == 3 else picture
    _, data = cv2.imencode(".jpg", stored, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return data.tobytes()
