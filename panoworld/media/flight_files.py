"""The flight.yaml files that declare conventions for everything under their folder."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from panoworld import storage
from panoworld.errors import InputError
from panoworld.media.log_settings import LogSettings
from panoworld.yaml_files import merge, read_mapping

NAMES = ("flight.yaml", "flight.yml")


class FlightFiles:
    """The flight files among some locations. Each is read once, when it is first needed."""

    def __init__(self, locations: Iterable[str]) -> None:
        self._by_folder: dict[str, list[str]] = {}
        self._values: dict[str, dict[str, Any]] = {}
        for location in locations:
            if location.rpartition("/")[2].lower() in NAMES:
                self._by_folder.setdefault(storage.parent(location), []).append(location)

    @classmethod
    def beside(cls, location: str) -> FlightFiles:
        """The flight files of one file's folder and of the folders above it, found without listing any below."""
        folder = storage.parent(storage.absolute(location)) or "/"
        return cls([*(item.location for item in storage.list_objects(folder, recursive=False)), *files_above(folder)])

    def applying_to(self, location: str) -> list[str]:
        """The flight files of the folders that hold an absolute location, outer folders first."""
        parts = location.split("/")
        found = [self._by_folder.get("/".join(parts[:depth]), []) for depth in range(1, len(parts))]
        for files in found:
            if len(files) > 1:
                raise InputError(files[0], f"shares its folder with {files[1]}", "Keep one of the two")
        return [files[0] for files in found if files]

    def values_for(self, location: str) -> dict[str, Any]:
        """What the flight files say about an absolute location. Inner folders override outer ones, key by key."""
        values: dict[str, Any] = {}
        for file in self.applying_to(location):
            if file not in self._values:
                self._values[file] = read_mapping(file)
            # A section whose keys are all commented out says nothing about those of an outer file.
            sections = {key for key, value in values.items() if isinstance(value, dict)}
            said = {key: value for key, value in self._values[file].items() if value is not None or key not in sections}
            values = merge(values, said)
        return values


def files_above(folder: str) -> Iterator[str]:
    while (folder := storage.parent(folder)) not in ("", storage.parent(storage.S3)):
        # A user may have the right to read one folder and none above it.
        with contextlib.suppress(OSError):
            yield from filter(storage.exists, (storage.join(folder, name) for name in NAMES))


def declared_log_settings(log: str, changes: LogSettings | None = None) -> LogSettings:
    """What the flight files of a log's folder, and of the folders above it, say about it, under `changes`."""
    files, location = FlightFiles.beside(log), storage.absolute(log)
    section = files.values_for(location).get("log") or {}
    declared = LogSettings.parse(section, f"`log` in {', '.join(files.applying_to(location))}")
    return LogSettings(**merge(*(part.model_dump(exclude_unset=True) for part in (declared, changes or LogSettings()))))
