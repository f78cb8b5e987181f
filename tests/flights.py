"""Rendered flights with known poses, curated in this process."""

from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace
from scipy.spatial.transform import Rotation, Slerp

from panoworld.curation.decoding import probe_source
from panoworld.curation.planning import plan_source
from panoworld.curation.scan import join_scans, scan_segment
from panoworld.curation.sources import find_sources
from panoworld.geometry.poses import about_up, arc_length, interpolate
from panoworld.media.video import ACCURATE, write_video
from panoworld.simulation.raw_flights import record_log
from panoworld.simulation.raw_settings import RawFlightSettings


def only_source(folder, settings):
    (source,), _ = find_sources(str(folder), settings, skip=str(folder / "dataset"))
    assert source.problem is None, source.problem
    return source


def scan_folder(folder, settings):
    """The scan of the one video in `folder`. Its frames' copies go to `folder`/dataset."""
    source = only_source(folder, settings)
    footage = probe_source(source)
    scratch = str(folder / "dataset")
    parts = [scan_segment(source, footage, number, settings.height, scratch) for number in range(len(footage.segments))]
    return join_scans([scan for scan, _ in parts])


def plan_with_log(folder, scan, log, settings):
    """Plan the scanned video of `folder` with `log` beside it, or with none."""
    log_file = folder / "flight.tum"
    log_file.unlink(missing_ok=True)
    if log is not None:
        log_file.write_text(log if isinstance(log, str) else log.to_tum())
    return plan_source(only_source(folder, settings), scan, settings, [])


@dataclass
class Errors:
    """The worst of a flight's clips. Angles are degrees."""

    residual: float
    """The largest true rotation of any frame from its clip's first."""
    attitude: float
    """Between the true attitude of a clip's first frame and the level heading that it claims."""
    tilt: float
    spacing: float
    """The mean true distance between frames."""
    position: float


def measure(plan, scan, truth):
    assert plan.clips, plan.record.problems
    times_of_copies = dict(zip(map(tuple, scan.copies), scan.times, strict=True))
    rows, attitude_at = [], Slerp(truth.times, truth.rotations)
    for clip_plan in plan.clips:
        clip = clip_plan.clip
        shot = attitude_at([times_of_copies[tuple(copy)] for copy in clip_plan.copies])
        curated = shot * Rotation.from_rotvec(clip_plan.turns)
        centres = interpolate(np.array(clip.times), truth.times, truth.positions)
        angles = [
            (curated[0].inv() * curated).magnitude().max(),
            (curated[0].inv() * about_up(clip.heading)).magnitude(),
            np.arccos(min(curated[0].as_matrix()[2, 2], 1)),
        ]
        position = np.linalg.norm(centres - (clip.positions or centres), axis=1).max()
        rows.append([*np.degrees(angles), arc_length(centres)[-1] / (clip.frames - 1), position])
    worst = np.max(rows, axis=0)
    return Errors(*worst[:3], np.mean(rows, axis=0)[3], worst[4])


def logged(truth, lead=0.0, rate=100, **faults):
    """A log of `truth` with only the given faults."""
    none = {"position_jitter": 0, "attitude_jitter": 0, "spikes": 0, "drift": 0}
    settings = RawFlightSettings(log_rate=rate, faults=none | faults | {"lead": lead})
    return record_log(np.random.default_rng(0), truth, settings)


def film(folder, flight, settings, height=128, edit=lambda frames: frames):
    """Write a flight's video, after `edit`, and scan it."""
    write_video(str(folder / "flight.mp4"), edit(flight.frames(height)), fps=1 / np.diff(flight.frame_times)[0])
    return scan_folder(folder, settings)


def encode(path, frames, times, codec="libx264", pixel_format="yuv420p", options=None, **colour):
    """A video as some camera might write it. `colour` sets its matrix and range; without them it is untagged."""
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, 30, options={"crf": "10", **(options or {})})
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt, encoder.time_base = pixel_format, Fraction(1, 60000)
        for name, value in colour.items():
            setattr(encoder, name, value)
        for pixels, time in zip(frames, times, strict=True):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24").reformat(
                format=pixel_format,
                dst_colorspace=colour.get("colorspace", Colorspace.ITU601),
                dst_color_range=colour.get("color_range", ColorRange.MPEG),
                interpolation=ACCURATE,
            )
            frame.pts, frame.time_base = round(time * 60000), encoder.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return str(path)
