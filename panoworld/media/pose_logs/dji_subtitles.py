"""The telemetry that DJI drones write as subtitles. Every firmware has its own wording."""

import re
from collections.abc import Iterator

import numpy as np

from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld.media.log_settings import LogSettings
from panoworld.media.pose_logs.axes import AXES
from panoworld.media.pose_logs.samples import Samples, Source, rows_with_fix
from panoworld.media.pose_logs.tables import open_text

CUE = re.compile(r"^[ \t]{0,20}(\d{1,3}:\d\d:\d\d[,.]\d{1,3}) {0,9}-->", re.MULTILINE)


def _field(pattern: str) -> re.Pattern[str]:
    """In a pattern, # is a number and a space is optional. Subtitles are put in lower case first."""
    return re.compile(pattern.replace(" ", r"\s{0,9}").replace("#", r"([-+]?\d{1,9}(?:\.\d{1,20})?)"))


# A position must be followed by something, so that a file cut off inside a number gives no wrong one.
_LATITUDE, _LONGITUDE = _field(r"latitude : #[\]\s]"), _field(r"longt?itude : #[\]\s]")
_PAIR = _field(r"(?:gps|rtk) \( # , # [,)]")
_PAIR_THEN_METRES = _field(r"gps \( # , # , #m \)")
_LONGITUDE_FIRST = _field(r"home \(|h\.s #")
# The barometer is steadier than GPS. The third number of GPS(…) is no height: it counts satellites or gives accuracy.
_HEIGHTS = {
    "rel_alt": _field("rel_alt : #"),
    "BAROMETER": _field("barometer [:(] #"),
    "H": _field(r"\bh [:=]? # m"),
    "altitude": _field("altitude : #"),
    "abs_alt": _field("abs_alt : #"),
}
_PITCH_ROLL_YAW = r"\.pry \( #[^\d,]{0,3}, #[^\d,]{0,3}, #[^\d,]{0,3}\)"
_ATTITUDES = {
    "gimbal": [[_field("g" + _PITCH_ROLL_YAW)], [_field(f"gb_{angle} : #") for angle in ("pitch", "roll", "yaw")]],
    "aircraft": [[_field("f" + _PITCH_ROLL_YAW)]],
}


def read_subtitles(data: bytes, name: str, settings: LogSettings) -> Samples:
    text = open_text(data).read().lower()
    cues = list(_cues(text))
    if not cues:
        raise InputError(name, "has no subtitles", "Give the .SRT file that the drone wrote beside its video")
    lines, times, bodies = map(list, zip(*cues, strict=True))

    notes = ["times from the subtitles"]
    if _LATITUDE.search(text):
        degrees = _numbers([_LATITUDE, _LONGITUDE], bodies)
    else:
        degrees = _order_pairs(_numbers([_PAIR], bodies), text, name, settings, notes)
    heights = np.full((len(cues), 1), np.nan)
    if height_name := next((key for key, pattern in _HEIGHTS.items() if pattern.search(text)), None):
        heights = _numbers([_HEIGHTS[height_name]], bodies)
        notes.append(f"height from {height_name}")
    angles = _attitude(text, bodies, name, settings, notes)
    incomplete = np.isnan(degrees if angles is None else np.hstack([degrees, angles])).any(axis=1)
    degrees[incomplete] = np.nan

    rows = rows_with_fix(degrees, True, name, notes)
    ned = AXES["ned"]
    rotations = None if angles is None else ned.rotations(ned.from_angles(np.radians(angles[rows][:, [2, 0, 1]])))
    source, positions = Source(name, np.array(lines)[rows]), np.hstack([degrees, heights])[rows]
    return Samples(source, "dji_srt", "video", np.array(times)[rows], positions, rotations, True, notes)


def _cues(text: str) -> Iterator[tuple[int, float, str]]:
    """Each subtitle's line, start and text. `srt.parse` gives no line numbers, and stops at a subtitle cut short."""
    import srt

    pieces = CUE.split(text)
    line = 1 + pieces[0].count("\n")
    for start, body in zip(pieces[1::2], pieces[2::2], strict=True):
        yield line, srt.srt_timestamp_to_timedelta(start).total_seconds(), body
        line += body.count("\n")


def _numbers(patterns: list[re.Pattern[str]], bodies: list[str]) -> Floats:
    """(subtitles, groups of all the patterns), with NaN where a pattern is absent."""
    return np.hstack(
        [
            np.array(
                [found.groups() if (found := pattern.search(body)) else ("nan",) * pattern.groups for body in bodies],
                dtype=float,
            )
            for pattern in patterns
        ]
    )


def _order_pairs(pairs: Floats, text: str, name: str, settings: LogSettings, notes: list[str]) -> Floats:
    """Latitude and longitude from GPS(a, b), whose order depends on the firmware."""
    if np.isnan(pairs).all() or not np.nansum(np.abs(pairs)):
        return pairs
    first_is_large, second_is_large = ((np.abs(column) > 90).any() for column in pairs.T)
    if settings.gps_order:
        longitude_first, reason = settings.gps_order == "lon_lat", "as set"
    elif first_is_large != second_is_large:
        longitude_first, reason = bool(first_is_large), "by their range"
    elif bool(_PAIR_THEN_METRES.search(text)) != bool(_LONGITUDE_FIRST.search(text)):
        longitude_first, reason = bool(_LONGITUDE_FIRST.search(text)), "as this firmware writes them"
    else:
        cause = "has GPS(a, b) in an unknown wording, so either number may be the latitude"
        raise InputError(name, cause, "Set the log setting `gps_order` to lat_lon or lon_lat")
    notes.append(f"GPS({'longitude, latitude' if longitude_first else 'latitude, longitude'}) {reason}")
    return pairs[:, ::-1] if longitude_first else pairs


def _attitude(text: str, bodies: list[str], name: str, settings: LogSettings, notes: list[str]) -> Floats | None:
    """Pitch, roll and yaw in degrees. Subtitles belong to the gimbal camera's video, so its attitude comes first."""
    if settings.attitude == "none":
        return None
    for carrier in [settings.attitude] if settings.attitude else _ATTITUDES:
        for patterns in _ATTITUDES[carrier]:
            if all(pattern.search(text) for pattern in patterns):
                notes.append(f"attitude of the {carrier}")
                return _numbers(patterns, bodies)
    if settings.attitude:
        raise InputError(name, f"has no attitude of the {settings.attitude}", "Remove the log setting `attitude`")
    return None
