"""Curation as a job: from a folder of footage to a published dataset version.

DATASET/sources/STAMP.json  what one source gave under one set of settings; a later run reuses it
DATASET/reports/            each version's page, and its catalogue of what was left out
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from panoworld import storage
from panoworld.curation.records import Problem, SourceRecord
from panoworld.curation.report import render_report
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import Source, find_sources
from panoworld.errors import InputError
from panoworld.settings import Split, digest
from panoworld_actors.curation_labels import label_records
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
            "report": storage.join(self.version.root, self.version.manifest["report"]),
            "rejections": [problem.model_dump(exclude_none=True) for problem in self.rejections],
        }


def curate(source: str, dataset: str, settings: CurationSettings) -> Curation:
    """Publish the clips of everything that is now at `source`. Needs a Ray session."""
    root = storage.absolute(dataset)
    sources, unpaired = find_sources(storage.absolute(source), settings, skip=root)
    records = _known_records(sources, root, settings)
    reused = set(records)
    for item, outcome in curate_sources([item for item in sources if item.video.name not in records], root, settings):
        record = SourceRecord(problems=[outcome.problem]) if isinstance(outcome, Failure) else outcome
        records[item.video.name] = record
        if not isinstance(outcome, Failure) or outcome.lasting:
            storage.write_bytes(_record_location(root, item, settings), record.model_dump_json().encode())

    declared = {item.video.name: _with(records[item.video.name], caption=item.flight.caption) for item in sources}
    records = label_records(declared, root, settings)
    usable = [item for item in sources if records[item.video.name].clips]
    rejections = [record.problems[0] for record in records.values() if not record.clips]
    if not usable:
        raise _nothing_usable(source, rejections)
    splits = _assign_splits(usable, settings, latest_version(root))
    records |= {name: _with(records[name], split=split) for name, split in splits.items()}

    catalogue = [problem.model_dump() for record in records.values() for problem in record.problems]
    details = {
        "made_by": "curate",
        "settings": settings.model_dump(),
        "sources": {item.video.name: item.trace(settings) | {"split": splits.get(item.video.name)} for item in sources},
        "report": _store_report(root, render_report(records, unpaired, settings), "html"),
        "catalogue": _store_report(root, json.dumps(catalogue, indent=2), "json"),
    }
    version = publish(root, (clip for record in records.values() for clip in record.clips), details)
    processed = len(splits.keys() - reused)
    counts = {"processed": processed, "reused": len(usable) - processed, "rejected": len(rejections)}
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


def _with(record: SourceRecord, **changes: str) -> SourceRecord:
    return record.model_copy(update={"clips": [clip.model_copy(update=changes) for clip in record.clips]})


def _store_report(root: str, text: str, suffix: str) -> str:
    """Named by content, so that a run which changes nothing publishes nothing."""
    name = f"reports/{digest(text)}.{suffix}"
    storage.write_bytes(storage.join(root, name), text.encode())
    return name


def _record_location(root: str, source: Source, settings: CurationSettings) -> str:
    return storage.join(root, "sources", f"{source.stamp(settings)}.json")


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
        traces = last.manifest["sources"].items()
        earlier = {name: trace["split"] for name, trace in traces if "split" not in trace.get("flight", {})}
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
