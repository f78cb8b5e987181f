"""Source video, read in stretches through ranged requests and shrunk as soon as it is decoded."""

import collections
import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, cast

import av
import cv2
import numpy as np
from av.container import InputContainer
from av.video.reformatter import Colorspace, ColorTrc, VideoReformatter
from av.video.stream import VideoStream

from panoworld import storage
from panoworld.arrays import Array, Pixels
from panoworld.compiled import compiled
from panoworld.errors import InputError
from panoworld.geometry.sphere import resize_panorama
from panoworld.media.layout_names import Layout
from panoworld.media.layouts import check_equirectangular, to_equirectangular
from panoworld.media.planes import Planes, plane_views
from panoworld.media.video import to_bt709, to_pixels

SEGMENT_FRAMES = 300
LARGEST_FRAME = 8192 * 8192
CHECKED_FRAMES = 3
_CHECKED_HEIGHT = 480
_READ_AHEAD = 1 << 20
_HALVED_FORMATS = ("yuv420p", "yuvj420p", "yuv420p10le", "yuv422p10le")
_UNTAGGED = 2
# FFmpeg goes by content, and would follow a playlist to other files and addresses.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi,mpegts"}
_EXPORT_AGAIN = "Copy it again, or export it as H.264, HEVC or VP9"


@dataclass(frozen=True)
class Segment:
    """The frames from one key frame to a later one, both included, in the stream's ticks. None is the video's end."""

    first: int | None
    last: int | None
    seek: int | None
    """A seek to here is known to reach `first`. In some containers one to `first` itself goes past it."""


@dataclass(frozen=True)
class Footage:
    location: str
    layout: Layout
    codec: str
    width: int
    height: int
    fps: float
    seconds: float
    origin: int
    """The first frame's timestamp, in the stream's ticks."""
    segments: tuple[Segment, ...]


def probe_footage(location: str, layout: Layout) -> Footage:
    """Check that a video is a panorama, and find where it can be split. Only a few key frames are decoded."""
    with _opened(location) as (container, stream):
        first = next(container.decode(stream), None)
        if first is None or first.pts is None or stream.time_base is None:
            raise InputError(location, "holds no timed video frame", _EXPORT_AGAIN)
        if first.color_trc in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67):
            raise InputError(location, "is HDR (PQ or HLG), which would look washed out", "Export it as SDR (BT.709)")
        if first.rotation:
            cause = f"is tagged to be shown turned by {first.rotation % 360}°"
            raise InputError(location, cause, "Encode it again, which applies the turn")
        fps = float(stream.average_rate or stream.guessed_rate or 30)
        seconds = float(stream.duration * stream.time_base if stream.duration else (container.duration or 0) / 1e6)
        ticks = seconds / stream.time_base
        if layout == "auto":
            marks = [first.pts + int(ticks * part / CHECKED_FRAMES) for part in range(CHECKED_FRAMES)]
            frames = [first, *_frames_at(container, stream, _key_frames(container, stream, marks, first.pts))]
            check_equirectangular([_to_rgb(frame, _CHECKED_HEIGHT) for frame in frames], location)
        count = max(1, round(seconds * fps / SEGMENT_FRAMES))
        marks = [first.pts + int(ticks * (part + 0.01) / count) for part in range(1, count)]
        seeks = _key_frames(container, stream, marks, first.pts)
        edges = itertools.pairwise([None, *seeks, None])
        segments = tuple(Segment(*ends, seek) for ends, seek in zip(edges, [None, *seeks.values()], strict=True))
        codec = stream.codec_context.name
        return Footage(location, layout, codec, first.width, first.height, fps, seconds, first.pts, segments)


def read_segment(footage: Footage, segment: Segment, height: int) -> Iterator[tuple[float, Planes]]:
    """Each frame's own time in seconds, and its panorama."""
    converter = VideoReformatter()
    with _opened(footage.location) as (container, stream):
        if segment.seek is not None:
            container.seek(segment.seek, stream=stream)
        latest = (footage.origin if segment.first is None else segment.first) - 1
        for frame in _timed_frames(container, stream):
            if frame.pts is None or frame.pts <= latest:
                continue
            latest = frame.pts
            time = float((latest - footage.origin) * cast(Any, stream.time_base))
            if frame.is_corrupt:
                raise InputError(footage.location, f"is damaged at {time:.2f} s", _EXPORT_AGAIN)
            yield time, _to_planes(frame, footage.layout, height, converter)
            if segment.last is not None and latest >= segment.last:
                return


def read_panoramas(location: str, height: int, frames: int) -> Pixels:
    """The first `frames` frames of a video that is known to be equirectangular."""
    converter = VideoReformatter()
    with _opened(location) as (container, stream):
        decoded = itertools.islice(container.decode(stream), frames)
        pictures = [resize_panorama(to_pixels(frame, converter), height) for frame in decoded]
    if len(pictures) < frames:
        raise InputError(location, f"has {len(pictures)} frames, not {frames}", "Make it longer, or set `frames`")
    return np.stack(pictures)


@contextlib.contextmanager
def _opened(location: str) -> Iterator[tuple[InputContainer, VideoStream]]:
    try:
        with (
            storage.open_file(location) as file,
            av.open(file, "r", buffer_size=_READ_AHEAD, container_options=_CONTAINERS) as container,
        ):
            stream = container.streams.best("video")
            if not isinstance(stream, VideoStream) or stream.codec_context is None:
                raise InputError(location, "has no video track that can be decoded", _EXPORT_AGAIN)
            if (pixels := (coded := stream.codec_context).width * coded.height) > LARGEST_FRAME:
                cause = f"has frames of {coded.width}×{coded.height}"
                raise InputError(location, cause, "Export it at 11K or less", pixels, LARGEST_FRAME)
            # Segments are decoded side by side, one to a core, which wastes less than threads within one.
            stream.codec_context.thread_count = 1
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(location, f"is damaged, cut short or not a video ({error.strerror})", _EXPORT_AGAIN) from None


def _timed_frames(container: InputContainer, stream: VideoStream) -> Iterator[av.VideoFrame]:
    """AVI stamps H.264 in the order of decoding, so there the nth frame shown takes the nth packet's time."""
    stamps: collections.deque[int | None] = collections.deque()
    restamped = container.format.name == "avi" and stream.codec_context.name == "h264"
    for packet in container.demux(stream):
        if restamped:
            stamps.append(packet.pts)
        for frame in stream.decode(packet):
            frame.pts = stamps.popleft() if stamps else frame.pts
            yield frame


def _key_frames(container: InputContainer, stream: VideoStream, marks: list[int], origin: int) -> dict[int, int]:
    """The timestamps of the key frames that seeks to the marks reach, each with its mark. The first is left out."""
    found = {}
    for mark in marks:
        container.seek(mark, stream=stream)
        with contextlib.suppress(av.InvalidDataError):
            found[next((packet.pts for packet in container.demux(stream) if packet.is_keyframe), None) or origin] = mark
    return {pts: found[pts] for pts in sorted(found) if pts > origin}


def _frames_at(container: InputContainer, stream: VideoStream, key_frames: dict[int, int]) -> Iterator[av.VideoFrame]:
    for mark in key_frames.values():
        container.seek(mark, stream=stream)
        with contextlib.suppress(av.InvalidDataError):
            yield from itertools.islice(container.decode(stream), 1)


def _to_planes(frame: av.VideoFrame, layout: Layout, height: int, converter: VideoReformatter) -> Planes:
    if layout in ("auto", "equirectangular"):
        frame = _shrunk(frame, height)
    else:
        # Other layouts spend only a part of the picture on the sphere.
        frame = av.VideoFrame.from_ndarray(to_equirectangular(_to_rgb(frame, 2 * height), layout, height), "rgb24")
    return Planes.of(to_bt709(frame, converter, (2 * height, height)))


def _to_rgb(frame: av.VideoFrame, height: int) -> Pixels:
    return to_pixels(_shrunk(frame, height), VideoReformatter())


def _shrunk(frame: av.VideoFrame, height: int) -> av.VideoFrame:
    """Halved or quartered while it stays as large as a panorama of `height`, which is far quicker than scaling."""
    if frame.colorspace == _UNTAGGED:
        # As players do.
        frame.colorspace = Colorspace.ITU709 if frame.height >= 720 else Colorspace.ITU601
    while frame.format.name in _HALVED_FORMATS and frame.height >= 2 * height and frame.width >= 4 * height:
        if frame.width % 4 or frame.height % 4:
            break
        quartering = frame.format.components[0].bits == 8 and not (frame.width % 8 or frame.height % 8)
        factor = 4 if quartering and frame.height >= 4 * height and frame.width >= 8 * height else 2
        small = av.VideoFrame(frame.width // factor, frame.height // factor, frame.format.name)
        small.colorspace, small.color_range = frame.colorspace, frame.color_range
        for source, target in zip(plane_views(frame), plane_views(small), strict=True):
            if factor == 4:
                _quarter(source.view(np.uint32), target)
            else:
                cv2.resize(source, target.shape[::-1], target, interpolation=cv2.INTER_AREA)
        frame = small
    return frame


@compiled
def _quarter(quads: Array, small: Pixels) -> None:
    """The mean of each 4×4 block, in one pass where halving twice takes two. An entry of `quads` is four pixels."""
    lanes, half = np.uint32(0x00FF00FF), np.uint32(8)
    for row in range(len(small)):
        for column in range(small.shape[1]):
            sums = np.uint32(0)
            for line in range(4):
                quad = quads[4 * row + line, column]
                sums = np.uint32(sums + (quad & lanes) + (quad >> 8 & lanes))
            small[row, column] = np.uint32((sums & 0xFFFF) + (sums >> 16) + half) >> 4
