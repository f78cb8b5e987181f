"""Panoramas as video stores them, so that footage goes from decoder to encoder with no colour conversion."""

from typing import NamedTuple, Self, cast

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from scipy.spatial.transform import Rotation

from panoworld.arrays import Array, Pixels
from panoworld.geometry.sphere import resize_panorama
from panoworld.media.jpeg import encode_jpeg
from panoworld.media.video import to_pixels
from panoworld.media.warp import rotate_planes

BLACK, WHITE = 16, 235


class Planes(NamedTuple):
    """BT.709 in limited range: brightness (height, 2·height), and two colour planes of half that size."""

    luma: Pixels
    blue: Pixels
    red: Pixels

    @classmethod
    def of(cls, frame: av.VideoFrame) -> Self:
        return cls(*plane_views(frame))

    @classmethod
    def from_jpeg(cls, data: bytes) -> Self:
        stacked = cast(Pixels, cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE))
        height = stacked.shape[1] // 2
        return cls(stacked[:height], stacked[height:, :height], stacked[height:, height:])

    def to_jpeg(self, quality: int) -> bytes:
        """The three planes as one grey picture, for `from_jpeg` alone."""
        return encode_jpeg(np.vstack([self.luma, np.hstack([self.blue, self.red])]), quality)

    def to_frame(self) -> av.VideoFrame:
        frame = av.VideoFrame(self.luma.shape[1], len(self.luma), "yuv420p")
        frame.colorspace, frame.color_range = Colorspace.ITU709, ColorRange.MPEG
        for view, plane in zip(plane_views(frame), self, strict=True):
            view[:] = plane
        return frame

    def to_rgb(self) -> Pixels:
        return to_pixels(self.to_frame(), VideoReformatter())

    def resized(self, height: int) -> Planes:
        return Planes(resize_panorama(self.luma, height), *(resize_panorama(plane, height // 2) for plane in self[1:]))

    def blended(self, other: Planes, share: float) -> Planes:
        mixed = (cv2.addWeighted(ours, 1 - share, theirs, share, 0) for ours, theirs in zip(self, other, strict=True))
        return Planes(*(cast(Pixels, plane) for plane in mixed))

    def rotated(self, turn: Rotation) -> Planes:
        return Planes(*rotate_planes([self.luma], turn), *rotate_planes([self.blue, self.red], turn))


def plane_views(frame: av.VideoFrame) -> list[Array]:
    """Writable views of a planar frame's planes."""
    depth = np.uint8 if frame.format.components[0].bits <= 8 else np.uint16
    return [
        np.frombuffer(cast(bytes, plane), depth).reshape(plane.height, -1)[:, : plane.width] for plane in frame.planes
    ]
