"""Manifests: many requests for videos, as JSON lines or CSV."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from panoworld import storage
from panoworld.errors import InputError
from panoworld.media.file_sizes import read_at_most
from panoworld_actors.video_requests import VideoRequest, check_outputs

_LARGEST = 64 << 20
_FIX = "Give one JSON object a line, or CSV whose first row names the columns"


def read_manifest(location: str) -> dict[int, VideoRequest]:
    """Each request under its line's number. Relative locations are taken from the manifest's folder."""
    location = storage.absolute(location)
    try:
        text = read_at_most(location, _LARGEST, "Split it").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(location, "is not UTF-8 text", "Save it as UTF-8") from None
    rows = _json_rows if text.lstrip().startswith(("{", "[")) else _csv_rows
    requests = {
        line: _located(VideoRequest.parse(values, f"{location}, line {line}"), storage.parent(location))
        for line, values in rows(text, location)
    }
    if not requests:
        raise InputError(location, "holds no request", _FIX)
    check_outputs(list(requests.values()))
    return requests


def _json_rows(text: str, name: str) -> Iterator[tuple[int, Any]]:
    for line, content in enumerate(io.StringIO(text, newline=None), 1):
        try:
            if content.strip():
                yield line, json.loads(content, object_hook=_without_nulls)
        except json.JSONDecodeError as error:
            raise InputError(name, f"line {line} is not valid JSON ({error.msg})", _FIX) from None


def _without_nulls(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _csv_rows(text: str, name: str) -> Iterator[tuple[int, Any]]:
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    reader, header = (
        csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True),
        None,
    )
    try:
        for row in reader:
            cells = {column: cell.strip() for column, cell in enumerate(row) if cell.strip()}
            if not cells:
                continue
            if header is None:
                header = {column: cell.lower() for column, cell in cells.items()}
                if len(set(header.values())) < len(header) or not {"image", "out"} <= set(header.values()):
                    raise InputError(name, f"line {reader.line_num} must name image, out and no column twice", _FIX)
            elif cells.keys() - header.keys():
                cause = f"line {reader.line_num} has a value in a column with no name"
                raise InputError(name, cause, f"Put quotes round text that holds {delimiter!r}")
            else:
                yield reader.line_num, {header[column]: cell for column, cell in cells.items()}
    except csv.Error as error:
        raise InputError(name, f"line {reader.line_num} is not valid CSV ({error})", _FIX) from None


def _located(request: VideoRequest, folder: str) -> VideoRequest:
    def locate(place: str) -> str:
        return storage.absolute(
            place if "://" in place or place.startswith(("/", "~")) else storage.join(folder, place)
        )

    return request.model_copy(update={key: locate(place) for key, place in (request.inputs | request.outputs).items()})
