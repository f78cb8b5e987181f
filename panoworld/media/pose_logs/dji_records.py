"""DJI flight records that were converted to CSV. One covers a whole flight, and marks the videos made during it."""

import dataclasses

import numpy as np

from panoworld.errors import InputError
from panoworld.media.log_settings import LogSettings
from panoworld.media.pose_logs.columns import EULER, Column, header_columns, mapped_columns
from panoworld.media.pose_logs.samples import Samples
from panoworld.media.pose_logs.table_logs import read_table
from panoworld.media.pose_logs.tables import Table

# The app stamps rows as the radio delivers them, late and in bunches, so the aircraft's own clock comes first.
_HEADINGS = {
    "time": ("osdflytime", "customupdatetime"),
    "latitude": ("osdlatitude",),
    "longitude": ("osdlongitude",),
    "altitude": ("osdheight",),
}
_VIDEO_FLAGS = ("customisvideo", "cameraisvideo")


def read_flight_record(table: Table, settings: LogSettings) -> Samples:
    # A 360° camera rides on the airframe, so its attitude comes first.
    carrier = settings.attitude or "aircraft"
    headings = dict(_HEADINGS)
    if carrier != "none":
        headings.update({angle: ({"aircraft": "osd", "gimbal": "gimbal"}[carrier] + angle,) for angle in EULER})
    by_name = {column.name: column for column in header_columns(table) if column.unit != "local"}
    by_name.update({column.name: column for column in header_columns(table) if column.unit == "s"})
    if "osdflytime" in by_name and "customupdatetime" in by_name and not _keeps_time(table, by_name["osdflytime"]):
        del by_name["osdflytime"]
    mapped, columns = mapped_columns(table, settings), {}
    for role, names in headings.items():
        column = mapped.get(role) or next((by_name[name] for name in names if name in by_name), None)
        if column is None:
            cause = f"is a DJI flight record with no column for {role}"
            raise InputError(table.name, cause, f"Name that column with the log setting `columns.{role}`")
        columns[role] = column
    samples = read_table(table, "dji_csv", LogSettings(time_unit=settings.time_unit), columns)
    notes = samples.notes + ([] if carrier == "none" else [f"attitude of the {carrier}"])

    videos = _videos(table, samples, next((by_name[name] for name in _VIDEO_FLAGS if name in by_name), None))
    if settings.recording is None:
        spans = [f"{samples.times[rows.start] - samples.times[0]:.1f} s" for rows in videos]
        notes += [f"the whole flight, with recordings from {', '.join(spans)}"] if videos else []
        return dataclasses.replace(samples, notes=notes)
    if settings.recording > len(videos):
        cause = f"marks {len(videos)} recordings, so there is no number {settings.recording}"
        raise InputError(table.name, cause, "Lower the log setting `recording`, or remove it to read the whole flight")
    rows = np.array(videos[settings.recording - 1])
    return dataclasses.replace(
        samples,
        source=samples.source[rows],
        clock="video",
        times=samples.times[rows] - samples.times[rows].min(),
        positions=samples.positions[rows],
        rotations=None if samples.rotations is None else samples.rotations[rows],
        notes=[*notes, f"recording {settings.recording} of {len(videos)}"],
    )


def _keeps_time(table: Table, flight_time: Column) -> bool:
    """It stands still on the ground, and starts again with the motors."""
    if flight_time.unit != "s":
        return False
    steps = np.diff(table.read([flight_time.index])[0][:, 0])
    return bool((steps >= 0).all() and (steps == 0).sum() <= 0.1 * len(steps))


def _videos(table: Table, samples: Samples, flag: Column | None) -> list[range]:
    """The runs of rows during which the camera was recording."""
    if flag is None:
        return []
    words = table.words(flag.index)
    recording = [words[line].casefold() in ("recording", "true", "1") for line in samples.source.numbers]
    edges = np.flatnonzero(np.diff([False, *recording, False]))
    return [range(start, end) for start, end in edges.reshape(-1, 2)]
