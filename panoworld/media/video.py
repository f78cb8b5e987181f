"""Writing panoramic MP4s, and reading back the ones we wrote."""

import io
import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import IO

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, Interpolation, VideoReformatter

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.media.spherical import tag_equirectangular

PLAYBACK_FPS = 16
# Without these flags a trip through YUV darkens the picture by a level or two.
ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
# Otherwise x264's AVX-512 rate control gives other bytes each time, and training on them other weights.
_REPEATABLE = "cpu-independent=1"
# The PSNR of CRF 14 in a little over half the time, for a fifth more bytes.
SHORT_SEARCH = "crf=13.5:me=dia:subme=1:partitions=i8x8,i4x4"


def write_video(
    location: str, frames: Iterable[Pixels], crf: int = 14, fps: float = PLAYBACK_FPS, panoramic: bool = True
) -> int:
    """Encode frames as they arrive into H.264, tagged as 360° if `panoramic`, and return how many there were."""
    converter = VideoReformatter()
    converted = (to_bt709(av.VideoFrame.from_ndarray(pixels, format="rgb24"), converter) for pixels in frames)
    return encode_video(location, converted, f"crf={crf}", fps, panoramic)


def to_bt709(frame: av.VideoFrame, converter: VideoReformatter, size: tuple[int, int] | None = None) -> av.VideoFrame:
    """In the pixel format, colour matrix and range of our videos, at a width and height or else at its own."""
    return converter.reformat(
        frame,
        *(size or (frame.width, frame.height)),
        format="yuv420p",
        dst_colorspace=Colorspace.ITU709,
        dst_color_range=ColorRange.MPEG,
        interpolation=ACCURATE,
        threads=1,
    )


def encode_video(
    location: str,
    frames: Iterable[av.VideoFrame],
    tuning: str = SHORT_SEARCH,
    fps: float = PLAYBACK_FPS,
    panoramic: bool = True,
) -> int:
    """As `write_video`, for frames that are as `to_bt709` gives them. `tuning` holds x264's parameters."""
    remaining = iter(frames)
    first = next(remaining)
    with storage.writing(location) as path:
        with av.open(str(path), "w", format="mp4") as container:
            rate = Fraction(fps).limit_denominator(1001)
            options = {"preset": "veryfast", "x264-params": f"{tuning}:{_REPEATABLE}"}
            stream = container.add_stream("libx264", rate, options=options)
            encoder = stream.codec_context
            encoder.thread_count = 1  # the bytes depend on it
            encoder.height, encoder.width, encoder.pix_fmt = first.height, first.width, "yuv420p"
            encoder.colorspace, encoder.color_range = Colorspace.ITU709, ColorRange.MPEG
            encoder.color_primaries, encoder.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
            for index, frame in enumerate(itertools.chain([first], remaining)):
                frame.pts = index
                container.mux(stream.encode(frame))
            container.mux(stream.encode())
        if panoramic:
            tag_equirectangular(path)
    return index + 1


def read_clip(location: str) -> Pixels:
    """All frames (frames, height, width, 3) of a short video."""
    return np.stack(list(decode_video(io.BytesIO(storage.read_bytes(location)))))


def decode_video(file: IO[bytes]) -> Iterator[Pixels]:
    converter = VideoReformatter()
    with av.open(file, "r") as container:
        for frame in container.decode(video=0):
            yield to_pixels(frame, converter)


def to_pixels(frame: av.VideoFrame, converter: VideoReformatter) -> Pixels:
    rgb = converter.reformat(frame, format="rgb24", interpolation=ACCURATE, threads=1)
    return rgb.to_ndarray().astype(np.uint8, copy=False)
