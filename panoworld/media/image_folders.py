"""Footage kept as a picture for each frame, as AirSim and AirSim360 record it."""

import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from panoworld import storage
from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld.media.file_sizes import read_at_most
from panoworld.media.pose_logs import LogSettings, PoseLog, parse_pose_log
from panoworld.media.pose_logs.columns import header_columns
from panoworld.media.pose_logs.reader import LARGEST_LOG
from panoworld.media.pose_logs.table_logs import find_table, read_table

FRAME_SUFFIXES = (".png", ".jpg", ".jpeg", ".ppm", ".bmp", ".tif", ".tiff", ".webp")
RECORDER_LOG, RECORDER_FOLDER = "airsim_rec", "images"
UNTIMED_FPS = 30.0
_LAST_NUMBER = re.compile(r"(\d+)(?=\D*$)")


@dataclass(frozen=True)
class Frames:
    locations: list[str]
    times: Floats
    """Seconds from the log's first row."""


def is_frame(name: str) -> bool:
    return name.lower().endswith(FRAME_SUFFIXES) and not name.startswith(".") and bool(_LAST_NUMBER.search(name))


def list_frames(folder: str, camera: str, log: str | None, settings: LogSettings) -> Frames:
    """One camera's pictures in order. AirSim's log names its pictures; any other has a row for each."""
    names = _one_series(folder, camera)
    times: Floats
    if log is None:
        times = np.arange(len(names)) / UNTIMED_FPS
    else:
        data = read_at_most(log, LARGEST_LOG, "Split the recording")
        poses = parse_pose_log(data, log, settings)
        if poses.format == "airsim" and (named := _named_times(data, log, settings)):
            rows = {named[name]: name for name in reversed(names) if name in named}
            if not rows:
                raise InputError(log, f"names none of the pictures in {folder}", "Keep each log with its own pictures")
            times = np.array(sorted(rows)) - poses.trajectory.times[0]
            names = [rows[time] for time in sorted(rows)]
        else:
            times = _row_times(poses, len(names), log)
    return Frames([storage.join(folder, name) for name in names], times)


def _one_series(folder: str, camera: str) -> list[str]:
    """Names that differ only in their last number, by that number."""
    series = defaultdict(list)
    for name in filter(is_frame, (item.name for item in storage.list_objects(folder, recursive=False))):
        before, number, after = _LAST_NUMBER.split(name)
        series[f"{before}*{after}"].append((int(number), name))
    chosen = [pattern for pattern in series if len(series) == 1 or camera.lower() in pattern.lower()]
    if len(chosen) != 1:
        cause = f"holds {len(series)} series of pictures: {', '.join(sorted(series)[:6])}"
        raise InputError(folder, cause, "Set `camera` in flight.yaml to a part of the name that only one of them has")
    return [name for _, name in sorted(series[chosen[0]])]


def _named_times(data: bytes, log: str, settings: LogSettings) -> dict[str, float]:
    """The time of each picture in the ImageFile column, where a row's cameras are set apart by semicolons."""
    table, kind = find_table(data, log, settings)
    samples = read_table(table, kind, settings)
    columns = {column.name: column.index for column in header_columns(table)}
    if "vehiclename" in columns:
        vehicles = table.words(columns["vehiclename"])
        if len(several := {vehicles[line] for line in samples.source.numbers}) > 1:
            cause = f"follows several vehicles: {', '.join(sorted(several)[:6])}"
            raise InputError(log, cause, "Keep the rows of one")
    if "imagefile" not in columns:
        return {}
    cells = table.words(columns["imagefile"])
    rows = zip(samples.source.numbers, samples.times.tolist(), strict=True)
    return {name.strip(): time for line, time in rows for name in cells[line].split(";") if name}


def _row_times(poses: PoseLog, pictures: int, log: str) -> Floats:
    times = poses.trajectory.times
    if poses.clock == "frames":
        times = np.arange(round(times[-1]) + 1) / UNTIMED_FPS
    if len(times) != pictures:
        cause = f"has {len(times)} poses for {pictures} pictures, and does not say which belongs to which"
        raise InputError(log, cause, "Give one row for each picture", len(times), pictures)
    return np.asarray(times if poses.clock == "video" else times - times[0])
