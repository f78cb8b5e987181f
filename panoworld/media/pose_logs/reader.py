"""From a file to a `PoseLog`. The content decides the format, and the suffix only where the content does not."""

import re
from pathlib import PurePosixPath

from panoworld.errors import InputError
from panoworld.media.file_sizes import check_size, read_at_most
from panoworld.media.log_settings import Format, LogSettings
from panoworld.media.pose_logs.dji_records import read_flight_record
from panoworld.media.pose_logs.dji_subtitles import CUE, read_subtitles
from panoworld.media.pose_logs.gpx import read_gpx
from panoworld.media.pose_logs.log import PoseLog
from panoworld.media.pose_logs.matrices import read_kitti, read_matrix_json
from panoworld.media.pose_logs.samples import Samples, to_pose_log
from panoworld.media.pose_logs.table_logs import find_table, read_table
from panoworld.media.pose_logs.tables import open_text
from panoworld.media.pose_logs.ulog import MAGIC, read_ulog

LARGEST_LOG = 320 << 20
MOST_LINES = 3_000_000
"""Two hours at 400 Hz."""
LARGEST_DOCUMENT = 64 << 20
"""GPX and JSON, which take many times their size to parse."""

_DOCUMENT_SUFFIXES: dict[str, Format] = {".srt": "dji_srt", ".gpx": "gpx", ".ulg": "ulog", ".json": "matrices"}
LOG_SUFFIXES = (".tum", ".txt", ".csv", ".tsv", *_DOCUMENT_SUFFIXES)
_DOCUMENT_READERS = {"dji_srt": read_subtitles, "gpx": read_gpx, "ulog": read_ulog, "matrices": read_matrix_json}
_UNSET = LogSettings()
_SHORTEN = "Split it, or keep fewer rows or columns"


def read_pose_log(location: str, settings: LogSettings = _UNSET) -> PoseLog:
    return parse_pose_log(read_at_most(location, LARGEST_LOG, _SHORTEN), location, settings)


def parse_pose_log(data: bytes, name: str, settings: LogSettings = _UNSET) -> PoseLog:
    """`name` is used for messages and for its suffix."""
    return to_pose_log(_read_samples(data, name, settings), keep_attitude=settings.attitude != "none")


def _read_samples(data: bytes, name: str, settings: LogSettings) -> Samples:
    document = settings.format or _document_format(data, name)
    check_size(name, len(data), LARGEST_DOCUMENT if document in ("gpx", "matrices") else LARGEST_LOG, _SHORTEN)
    if not data:
        raise InputError(name, "is empty", "Give a log with at least one pose")
    if document != "ulog" and b"\0" in data[:4096]:
        fix = "Save it as UTF-8 text; a workbook or a DJI flight record must be exported as CSV"
        raise InputError(name, "is binary or UTF-16, not UTF-8 text", fix)
    if document != "ulog" and (lines := max(data.count(b"\n"), data.count(b"\r"))) > MOST_LINES:
        raise InputError(name, f"has {lines:,} lines, over the limit of {MOST_LINES:,}", _SHORTEN, lines, MOST_LINES)
    if document in _DOCUMENT_READERS:
        return _DOCUMENT_READERS[document](data, name, settings)
    table, kind = find_table(data, name, settings)
    if kind == "kitti":
        return read_kitti(table, settings)
    return read_flight_record(table, settings) if kind == "dji_csv" else read_table(table, kind, settings)


def _document_format(data: bytes, name: str) -> Format | None:
    """None for a table."""
    start = open_text(data[:4096]).read()
    if data.startswith(MAGIC):
        return "ulog"
    if "<gpx" in start:
        return "gpx"
    if CUE.search(start):
        return "dji_srt"
    if re.match(r"\s*(\[\s*\[|\{\s*\")", start):
        return "matrices"
    return _DOCUMENT_SUFFIXES.get(PurePosixPath(name).suffix.lower())
