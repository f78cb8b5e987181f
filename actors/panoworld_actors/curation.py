"""Curation as a job: from a folder of footage to a published dataset version.

DATASET/sources/KEY.json    what one source gave under one set of settings; a later run reuses it
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from panoworld import storage
from panoworld.curation.records import Problem, SourceRecord
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import Source, find_sources
from panoworld.errors import InputError
from panoworld.settings import Split, digest
from panoworld_actors.curation_steps import Failure, curate_sources, survey_sources
from panoworld_actors.datasets import DatasetVersion, latest_version, publish

_LISTED_PROBLEMS = 10


@dataclass(frozen=True)
class Curation:
    version: DatasetVersion
    counts: Mapping[str, int]
    rejections: list[Problem]
    """One for each source that gave no clip."""

    def summary(self) -> dict[str, Any]:
        return {
            "dataset": self.version.location,
            "clips": self.version.manifest["clips"],
            "sources": dict(self.counts),
            "rejections": [problem.model_dump(exclude_none=True) for problem in self.rejections],
        }


def curate(source: str, dataset: str, settings: CurationSettings) -> Curation:
    """Publish the clips of everything that is now at `source`. Needs a Ray session."""
    root = storage.absolute(dataset)
    sources, _ = find_sources(storage.absolute(source), settings, skip=root)
    records = _known_records(sources, root, settings)
    reused = {name for name, record in records.items() if record.clips}
    for item, outcome in curate_sources([item for item in sources if item.video.name not in records], root, settings):
        record = SourceRecord(problems=[outcome.problem]) if isinstance(outcome, Failure) else outcome
        records[item.video.name] = record
        if not isinstance(outcome, Failure) or outcome.lasting:
            storage.write_bytes(_record_location(root, item, settings), record.model_dump_json().encode())

    usable = [item for item in sources if records[item.video.name].clips]
    rejections = [records[item.video.name].problems[0] for item in sources if not records[item.video.name].clips]
    if not usable:
        raise _nothing_usable(source, rejections)
    splits = _assign_splits(usable, settings, latest_version(root))
    clips = [
        clip.model_copy(update={"split": splits[item.video.name], "caption": item.flight.caption})
        for item in usable
        for clip in records[item.video.name].clips
    ]
    traces = {item.video.name: {"key": item.key(settings), "split": splits.get(item.video.name)} for item in sources}
    version = publish(root, clips, {"made_by": "curate", "settings": settings.model_dump(), "sources": traces})
    counts = {"processed": len(usable) - len(reused), "reused": len(reused), "rejected": len(rejections)}
    return Curation(version, counts, rejections)


def dry_run(source: str, dataset: str, settings: CurationSettings) -> dict[str, Any]:
    """What `curate` would pair, how it would read each log, and about how many clips it would cut. Writes nothing."""
    root = storage.absolute(dataset)
    sources, unpaired = find_sources(storage.absolute(source), settings, skip=root)
    known = _known_records(sources, root, settings)
    readable = [item for item in sources if item.problem is None]
    surveys = dict(zip((item.video.name for item in readable), survey_sources(readable, settings), strict=True))
    videos = []
    for item in sources:
        survey, record = surveys.get(item.video.name), known.get(item.video.name)
        row: dict[str, Any] = {"video": item.video.location, "status": "new", "expected_clips": 0}
        if isinstance(survey, Failure):
            record = SourceRecord(problems=[survey.problem])
        elif survey:
            row |= survey.summary()
        if record:
            row |= {"status": "reused" if record.clips else "rejected", "expected_clips": len(record.clips)}
            row |= {} if record.clips else {"problem": str(record.problems[0])}
        videos.append(row)
    return {"videos": videos, "unpaired_logs": unpaired, "expected_clips": sum(row["expected_clips"] for row in videos)}


def _record_location(root: str, source: Source, settings: CurationSettings) -> str:
    return storage.join(root, "sources", f"{source.key(settings)}.json")


def _known_records(sources: list[Source], root: str, settings: CurationSettings) -> dict[str, SourceRecord]:
    """By video name: the outcome of every source that needs no work."""
    stored = {item.location for item in storage.list_objects(storage.join(root, "sources"))}
    records = {}
    for source in sources:
        if source.problem:
            records[source.video.name] = SourceRecord(problems=[source.problem])
        elif (location := _record_location(root, source, settings)) in stored:
            records[source.video.name] = SourceRecord.model_validate_json(storage.read_bytes(location))
    return records


def _assign_splits(sources: list[Source], settings: CurationSettings, last: DatasetVersion | None) -> dict[str, Split]:
    """Whole flights, by a hash of their names. A flight keeps its side from version to version."""
    earlier = {}
    if last and last.manifest.get("settings", {}).get("test_fraction") == settings.test_fraction:
        earlier = {name: trace["split"] for name, trace in last.manifest["sources"].items()}
    fixed = {item.video.name: item.flight.split or earlier.get(item.video.name) for item in sources}
    draws = {name: int(digest(name)[:8], 16) / 16**8 for name, split in fixed.items() if split is None}
    splits = fixed | {name: "test" if draw < settings.test_fraction else "train" for name, draw in draws.items()}
    if draws and settings.test_fraction < 1 and "train" not in splits.values():
        splits[max(draws, key=draws.__getitem__)] = "train"
    return cast(dict[str, Split], splits)


def _nothing_usable(source: str, rejections: list[Problem]) -> InputError:
    lines = [f"  {problem}" for problem in rejections[:_LISTED_PROBLEMS]]
    if len(rejections) > _LISTED_PROBLEMS:
        lines.append(f"  and {len(rejections) - _LISTED_PROBLEMS} more.")
    return InputError(source, "no video gave a usable clip, so nothing was published", "\n" + "\n".join(lines)[:-1])
