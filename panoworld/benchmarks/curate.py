"""Curation of one 4K flight, beside the FFmpeg chain that does only its picture work."""

import itertools
import tempfile
import time
from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from av.filter import Graph
from pydantic import Field

from panoworld.curation.settings import CurationSettings
from panoworld.media.planes import plane_views
from panoworld.media.video import SHORT_SEARCH
from panoworld.progress import progress_bar
from panoworld.settings import Height, Settings
from panoworld.simulation.raw_flights import RawFlight, simulate_raw_flight, write_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings

Job = Callable[[str, str, CurationSettings], int]
"""Curates a folder into a dataset, and returns the number of clips."""

_RATE = Fraction(60000, 1001)
_RENDERED_HEIGHT = 480
# A camera's stream: CABAC, deblocking, no B-frames and a key frame each second.
_CAMERA_OPTIONS = {"preset": "ultrafast", "x264-params": "cabac=1:deblock=1:8x8dct=1:subme=1:keyint=60:scenecut=0"}


class CurateBenchSettings(Settings):
    source_height: Height = 1920
    height: Height = 480
    seconds: float = Field(10, ge=3, le=600)
    speed: float = Field(1.8, gt=0, description="Metres a second. The faster the flight, the more frames are kept.")
    megabits: float = Field(60, gt=0, description="A second, of the source video.")


def bench_curate(settings: CurateBenchSettings, job: Job) -> dict[str, Any]:
    """Both sides get every core. Workers are warmed on a small flight first, as they would be in a long job."""
    raw = RawFlightSettings(seconds=settings.seconds, fps=float(_RATE), speed=settings.speed)
    flight = simulate_raw_flight(raw, 0)
    frames = len(flight.frame_times)
    with tempfile.TemporaryDirectory(prefix="panoworld-bench-") as name:
        folder = Path(name)
        video = write_footage(folder / "footage", flight, settings)
        for index in range(2):
            write_raw_flight(str(folder / "small"), RawFlightSettings(height=64, seconds=2), index)
        job(str(folder / "small"), str(folder / "warm-up"), CurationSettings(height=32, frames=9))

        decoding, _ = _timed(lambda: decode_only(video))
        baseline, _ = _timed(lambda: ffmpeg_chain(video, folder / "chain.mp4", flight, settings.height))
        curation = CurationSettings(height=settings.height)
        ours, clips = _timed(lambda: job(str(video.parent), str(folder / "dataset"), curation))
        megabits = video.stat().st_size * 8e-6 / settings.seconds
    result = {"name": "curate", "speedup": baseline / ours, "fps": frames / ours, "baseline_fps": frames / baseline}
    source = f"{2 * settings.source_height}×{settings.source_height} H.264, {frames} frames, {megabits:.0f} Mbit/s"
    return {"results": [result], "source": source, "clips": clips, "decode_only_fps": frames / decoding}


def write_footage(folder: Path, flight: RawFlight, settings: CurateBenchSettings) -> Path:
    """A flight and its noisy log. Frames are enlarged and given sensor grain, which is what costs a decoder time."""
    folder.mkdir(parents=True)
    (folder / "flight.tum").write_text(flight.log.to_tum())
    size = (2 * settings.source_height, settings.source_height)
    grains = itertools.cycle(np.random.default_rng(0).integers(0, 5, (7, *size[::-1]), np.uint8))
    pictures = flight.frames(min(_RENDERED_HEIGHT, settings.source_height))
    with av.open(str(folder / "flight.mp4"), "w") as container:
        stream = container.add_stream("libx264", _RATE, options=_CAMERA_OPTIONS)
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.bit_rate = *size, int(settings.megabits * 1e6)
        for pixels in progress_bar("make footage", len(flight.frame_times), "frame", pictures):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(
                *size, "yuv420p", dst_colorspace="itu709"
            )
            luma = plane_views(frame)[0]
            cv2.add(luma, next(grains), luma)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return folder / "flight.mp4"


def decode_only(video: Path) -> int:
    with av.open(str(video)) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        return sum(1 for _ in container.decode(video=0))


def ffmpeg_chain(video: Path, target: Path, flight: RawFlight, height: int) -> int:
    """scale, v360 with a new rotation each frame, and x264 as curation sets it. Returns the frames written."""
    angles = flight.truth.at(flight.frame_times).orientations.as_euler("ZYX", degrees=True)
    # v360 rebuilds its maps at every command, so each frame sends just one: a turn about one axis.
    turns = np.diff(np.unwrap(angles[:, 0], period=360), prepend=angles[0, 0])
    with av.open(str(video)) as source, av.open(str(target), "w") as sink:
        decoded = source.streams.video[0]
        encoded = sink.add_stream("libx264", _RATE, options={"preset": "veryfast", "x264-params": SHORT_SEARCH})
        encoded.codec_context.width, encoded.codec_context.height = 2 * height, height
        decoded.codec_context.thread_type = encoded.codec_context.thread_type = "AUTO"
        graph = Graph()
        rotate = graph.add("v360", "input=e:output=e")
        graph.link_nodes(
            graph.add_buffer(template=decoded),
            graph.add("scale", f"{2 * height}:{height}"),
            rotate,
            graph.add("buffersink"),
        ).configure()
        for turn, frame in progress_bar("FFmpeg", len(turns), "frame", zip(turns, source.decode(decoded), strict=True)):
            rotate.process_command("yaw", f"{turn:.4f}")
            graph.vpush(frame)
            turned = graph.vpull()
            turned.pict_type = av.video.frame.PictureType.NONE
            sink.mux(encoded.encode(turned))
        sink.mux(encoded.encode())
        return encoded.frames


def _timed(work: Callable[[], int]) -> tuple[float, int]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result
