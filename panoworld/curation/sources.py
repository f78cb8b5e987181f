"""From a listing to sources: each video with the logs beside it and what its flight.yaml files declare."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

from panoworld import storage
from panoworld.curation.records import Problem
from panoworld.curation.settings import CurationSettings, FlightSettings
from panoworld.errors import InputError
from panoworld.media.file_hashes import hash_files
from panoworld.media.flight_files import FlightFiles, files_above
from panoworld.media.image_folders import RECORDER_FOLDER, RECORDER_LOG, is_frame
from panoworld.media.pose_logs import LOG_SUFFIXES, PoseLog, read_pose_log
from panoworld.settings import digest
from panoworld.storage import StoredObject
from panoworld.yaml_files import merge

CURATION_VERSION = 3
"""Part of every source's key. Raise it when the same files and settings would give other clips."""
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".ts", ".mts")
UNSTITCHED_SUFFIXES = (".insv", ".360", ".osv")
_APPLIED_AFTER_CUTTING = {"split", "caption", "test_fraction", "captioner"}


@dataclass(frozen=True)
class Source:
    video: StoredObject
    logs: tuple[StoredObject, ...] = ()
    flight: FlightSettings = field(default_factory=FlightSettings)
    mask: StoredObject | None = None
    problem: Problem | None = None
    """Set where the listing alone shows that the source cannot be used."""
    content: str | None = None
    """A hash of the files' bytes, once `hashed` has read them."""
    is_folder: bool = False
    """Whether `video` stands for a folder of pictures, with their total size and latest change."""

    @property
    def files(self) -> list[StoredObject]:
        return [file for file in (self.video, *self.logs, self.mask) if file]

    def hashed(self) -> Self:
        locations = [file.location for file in self.files]
        if self.is_folder:
            listed = storage.list_objects(self.video.location, recursive=False)
            locations[:1] = [item.location for item in listed if is_frame(item.name)]
        return replace(self, content=hash_files(locations))

    def key(self, settings: CurationSettings) -> str:
        """What clip ids are made from. It follows the files' content, and not where or when they were stored."""
        values = settings.model_dump() | self.flight.model_dump()
        if self.mask:
            values["mask"] = "an image"
        values["filters"] |= {"scheme": settings.filters.scheme != "none", "min_quality": None}
        shaping = {name: value for name, value in values.items() if name not in _APPLIED_AFTER_CUTTING}
        return digest(CURATION_VERSION, self.video.name, [file.size for file in self.files], self.content, shaping)

    def stamp(self, settings: CurationSettings) -> str:
        """Known from a listing alone. While it stays the same, the source needs no work."""
        listed = [(file.location, file.modified_ns) for file in self.files]
        return digest(replace(self, content=None).key(settings), listed)

    def trace(self, settings: CurationSettings) -> dict[str, Any]:
        """What a manifest keeps, so that each clip leads back to its files and settings."""
        files = [asdict(file) for file in self.files]
        declared = self.flight.model_dump(exclude_defaults=True)
        return {"stamp": self.stamp(settings), "files": files, "flight": declared, "refused": str(self.problem or "")}

    def read_log(self) -> tuple[str, PoseLog] | None:
        """The one readable log beside the video, with its location. None where there is no candidate."""
        logs, errors = [], []
        for file in self.logs:
            try:
                logs.append((file.location, read_pose_log(file.location, self.flight.log)))
            except InputError as error:
                errors.append(error)
        if len(logs) > 1:
            names = " and ".join(location.rpartition("/")[2] for location, _ in logs)
            fix = f"Set `log_suffix` in flight.yaml to the one to use, such as {_split_suffix(logs[0][0])[1]}"
            raise InputError(self.video.location, f"has several logs: {names}", fix)
        if errors and not logs:
            first = errors[0]
            fix = f"{first.fix}, or set `log_suffix: none` to keep the video without poses"
            raise InputError(first.subject, first.cause, fix, first.measured, first.limit)
        return logs[0] if logs else None


def find_sources(
    location: str, settings: CurationSettings, skip: str, inherits: bool = True
) -> tuple[list[Source], list[str]]:
    """The videos at or under `location`, and the logs that belong to none. `skip` is the dataset, maybe inside it.

    Without `inherits`, the flight files above `location` do not count.
    """
    if location == skip:
        raise InputError(location, "is both the source and the dataset", "Give the dataset a folder of its own")
    inside = f"{skip}/" if skip.startswith(f"{location}/") else ()
    listed = storage.list_objects(location)
    one_file = [item.location for item in listed] == [location]
    objects = storage.list_objects(storage.parent(location), recursive=False) if one_file else listed
    # Names that start with a dot are what file managers leave behind: ._NAME.mp4 and .Trashes.
    objects = [item for item in objects if "/." not in f"/{item.name}" and not item.location.startswith(inside)]
    logs, videos = defaultdict(list), []
    for item in objects:
        stem, suffix = _split_suffix(item.location)
        if suffix in LOG_SUFFIXES:
            logs[stem].append(item)
        elif suffix in VIDEO_SUFFIXES + UNSTITCHED_SUFFIXES and (not one_file or item.location == location):
            videos.append(item)
    folders = {} if one_file else _picture_folders(location, objects, logs.keys())
    stems = {video: _split_suffix(video.location)[0] for video in videos} | folders
    if not stems:
        cause = "holds no video" if storage.exists(location) else "does not exist"
        fix = f"Give a folder of {', '.join(VIDEO_SUFFIXES)} files, or one that holds a folder of pictures and its log"
        raise InputError(location, cause, fix)

    outer = files_above(storage.parent(location) if one_file else location) if inherits else ()
    flight_files = FlightFiles([*(item.location for item in objects), *outer])
    sources = []
    for video, stem in stems.items():
        beside = logs.get(stem, [])
        try:
            sources.append(replace(_pair(video, beside, flight_files, settings), is_folder=video in folders))
        except InputError as error:
            sources.append(Source(video, tuple(beside), problem=Problem.of(error)))
    paired = set(stems.values())
    return sources, [] if one_file else [log.location for stem in logs if stem not in paired for log in logs[stem]]


def _picture_folders(root: str, objects: list[StoredObject], log_stems: Container[str]) -> dict[StoredObject, str]:
    """Each folder of numbered pictures that has a log beside it and no video of its name, with that log's stem."""
    pictures, filmed = defaultdict(list), set()
    for item in objects:
        folder, _, name = item.name.rpartition("/")
        if folder and is_frame(name):
            pictures[folder].append(item)
        elif name.lower().endswith(VIDEO_SUFFIXES):
            filmed.add(_split_suffix(item.location)[0])
    found = {}
    for name, items in pictures.items():
        above, _, own = storage.join(root, name).rpartition("/")
        wanted = [own.lower(), *[RECORDER_LOG] * (own.lower() == RECORDER_FOLDER)]
        for stem in (f"{above}/{log}" for log in wanted):
            if stem in log_stems and stem not in filmed:
                size, changed = sum(item.size for item in items), max(item.modified_ns for item in items)
                found[StoredObject(f"{above}/{own}", name, size, changed)] = stem
    return found


def _pair(video: StoredObject, logs: list[StoredObject], files: FlightFiles, settings: CurationSettings) -> Source:
    if _split_suffix(video.location)[1] in UNSTITCHED_SUFFIXES:
        fix = "Export it as an equirectangular MP4 with the camera's own software"
        raise InputError(video.location, "is a camera's unstitched recording", fix)
    overrides = settings.model_dump(include=set(FlightSettings.model_fields), exclude_unset=True)
    declaring = files.applying_to(video.location)
    flight = FlightSettings.parse(merge(files.values_for(video.location), overrides), ", ".join(declaring))
    if flight.log_suffix is not None:
        wanted = "." + flight.log_suffix.lower().lstrip(".")
        logs = [log for log in logs if _split_suffix(log.location)[1] == wanted]
        if not logs and wanted != ".none":
            fix = "Put it there, or change `log_suffix`; `none` keeps the video without poses"
            raise InputError(video.location, f"has no {wanted} log of the same name beside it", fix)
    if not isinstance(flight.mask, str):
        return Source(video, tuple(logs), flight)
    candidates = [storage.join(storage.parent(file), flight.mask) for file in (video.location, *declaring[::-1])]
    if flight.mask.startswith(("/", storage.S3)):
        candidates = [flight.mask]
    for candidate in candidates:
        if found := storage.list_objects(candidate):
            return Source(video, tuple(logs), flight, found[0])
    raise InputError(video.location, f"has the mask {flight.mask}, which does not exist", "Put it beside flight.yaml")


def _split_suffix(location: str) -> tuple[str, str]:
    """A location without its suffix, and the suffix. The name's letter case is ignored, as cameras' cards do."""
    folder, _, name = location.rpartition("/")
    stem, dot, suffix = name.lower().rpartition(".")
    return f"{folder}/{stem}", dot + suffix
