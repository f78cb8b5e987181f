"""A source's frames, whether they are in a video or in a folder of pictures."""

import itertools
from collections.abc import Iterator
from typing import cast

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from panoworld.curation.sources import Source
from panoworld.media.footage import CHECKED_FRAMES, SEGMENT_FRAMES, Footage, Segment, probe_footage, read_segment
from panoworld.media.image_folders import UNTIMED_FPS, Frames, list_frames
from panoworld.media.images import read_frame
from panoworld.media.layouts import check_equirectangular, to_equirectangular
from panoworld.media.planes import Planes
from panoworld.media.video import to_bt709

_MOST_SEGMENTS = 64
"""Each segment of a folder lists it again."""


def probe_source(source: Source) -> Footage:
    """A folder's segments count pictures where a video's count ticks."""
    location, layout = source.video.location, source.flight.layout
    if not source.is_folder:
        return probe_footage(location, layout)
    frames = _list_frames(source)
    count = len(frames.locations)
    samples = [read_frame(frames.locations[count * part // CHECKED_FRAMES]) for part in range(CHECKED_FRAMES)]
    if layout == "auto":
        check_equirectangular(samples, location)
    edges = np.linspace(0, count - 1, np.clip(round(count / SEGMENT_FRAMES), 1, _MOST_SEGMENTS) + 1).astype(int)
    segments = tuple(Segment(first, last, None) for first, last in itertools.pairwise(edges.tolist()))
    fps = (count - 1) / float(np.ptp(frames.times)) if count > 1 else UNTIMED_FPS
    height, width = samples[0].shape[:2]
    return Footage(location, layout, "pictures", width, height, fps, count / fps, 0, segments)


def read_source(source: Source, footage: Footage, segment: Segment, height: int) -> Iterator[tuple[float, Planes]]:
    """Each frame's time in seconds, and its panorama."""
    if not source.is_folder:
        yield from read_segment(footage, segment, height)
        return
    frames, converter = _list_frames(source), VideoReformatter()
    rows = slice(segment.first, cast(int, segment.last) + 1)
    for time, location in zip(frames.times[rows].tolist(), frames.locations[rows], strict=True):
        pixels = to_equirectangular(read_frame(location, 2 * height), footage.layout, height)
        yield time, Planes.of(to_bt709(av.VideoFrame.from_ndarray(pixels, "rgb24"), converter))


def _list_frames(source: Source) -> Frames:
    named_log = source.read_log()
    return list_frames(source.video.location, source.flight.camera, named_log and named_log[0], source.flight.log)
