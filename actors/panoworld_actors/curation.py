"""Curation as a job: from a folder of footage to a published dataset version.

DATASET/sources/STAMP.json    what one source gave under one set of settings; a later run reuses it
DATASET/reports/              each version's page, and its catalogue of what was left out

A source that the latest version already holds is carried over from its manifest and index, and never opened.
"""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from panoworld import storage
from panoworld.curation.records import Problem, SourceRecord
from panoworld.curation.report import render_report
from panoworld.curation.settings import CurationSettings
from panoworld.curation.sources import Source, find_sources
from panoworld.errors import InputError
from panoworld.settings import Split, digest
from panoworld_actors.curation_labels import label_records
from panoworld_actors.curation_steps import Failure, curate_sources, survey_sources
from panoworld_actors.datasets import DatasetVersion, as_rows, latest_version, publish_rows, writing_dataset
from panoworld_actors.leases import Lease
from panoworld_actors.runtime import ray_session

Trace = dict[str, Any]
"""A source's entry in the manifest: `Source.trace`, with its `clips` and `split` or else its `problem`."""

_LISTED_PROBLEMS = 10
_SOURCES_ON_THE_PAGE = 200
_SOURCES_IN_MEMORY = 500
_PARALLEL_READS = 16


@dataclass(frozen=True)
class Curation:
    version: DatasetVersion
    processed: int
    """The sources that this run decoded, and that gave clips."""

    @property
    def rejections(self) -> list[Problem]:
        return _rejections(self.version.manifest["sources"])

    @property
    def to_retry(self) -> list[str]:
        """The videos that were rejected for something that may pass."""
        return [name for name, trace in self.version.manifest["sources"].items() if trace.get("retry")]

    @property
    def counts(self) -> dict[str, int]:
        rejected = len(self.rejections)
        reused = len(self.version.manifest["sources"]) - rejected - self.processed
        return {"processed": self.processed, "reused": reused, "rejected": rejected}

    def summary(self) -> dict[str, Any]:
        return {
            "dataset": self.version.location,
            "clips": self.version.manifest["clips"],
            "sources": self.counts,
            "report": storage.join(self.version.root, self.version.manifest["report"]),
            "rejections": [problem.model_dump(exclude_none=True) for problem in self.rejections],
        }


def curate(source: str, dataset: str, settings: CurationSettings, inherits: bool = True) -> Curation:
    """Publish the clips of everything that is now at `source`. If nothing has changed, Ray is not needed."""
    root, location = storage.absolute(dataset), storage.absolute(source)
    if location == root or not storage.exists(location):
        find_sources(location, settings, skip=root)  # refuses it, before anything is written
    with writing_dataset(root) as lease:
        sources, unpaired = find_sources(location, settings, root, inherits)
        last = latest_version(root)
        kept = _unchanged(sources, settings, last)
        if last and len(kept) == len(sources) == len(last.manifest["sources"]):
            return Curation(last, processed=0)
        draft = _Draft(root, settings, last)
        # The page shows the new sources first, and as many of the others as it has room for.
        new = [item for item in sources if item.video.name not in kept]
        old = [item for item in sources if item.video.name in kept]
        room = max(_SOURCES_ON_THE_PAGE - len(new), 0)
        draft.add(new + old[:room])
        draft.carry_over(old[room:], kept)
        if not any(trace.get("clips") for trace in draft.traces.values()):
            raise _nothing_usable(source, _rejections(draft.traces))
        return Curation(draft.publish(sources, unpaired, lease), draft.processed)


def dry_run(source: str, dataset: str, settings: CurationSettings) -> dict[str, Any]:
    """What `curate` would pair, how it would read each log, and about how many clips it would cut. Writes nothing."""
    root = storage.absolute(dataset)
    sources, unpaired = find_sources(storage.absolute(source), settings, skip=root)
    readable = [item for item in sources if item.problem is None]
    with ray_session():
        surveys = dict(zip((item.video.name for item in readable), survey_sources(readable, settings), strict=True))
    videos = []
    for item, record in zip(sources, _known_records(sources, root, settings), strict=True):
        survey = surveys.get(item.video.name)
        row: dict[str, Any] = {"video": item.video.location, "status": "new", "expected_clips": 0}
        if isinstance(survey, Failure):
            record = SourceRecord(problems=[survey.problem])
        elif survey:
            row |= survey.summary()
            if not survey.expected_clips:
                row["problem"] = f"seems too short for {settings.frames} frames. Lower `frames`, or with a log `step`."
        if record:
            row.pop("problem", None)
            row |= {"status": "reused" if record.clips else "rejected", "expected_clips": len(record.clips)}
            row |= {} if record.clips else {"problem": str(record.problems[0])}
        videos.append(row)
    return {"videos": videos, "unpaired_logs": unpaired, "expected_clips": sum(row["expected_clips"] for row in videos)}


def record_location(root: str, stamp: str) -> str:
    return storage.join(root, "sources", f"{stamp}.json")


class _Draft:
    """The next version. Its clips are held as Arrow rows, which take a tenth of the memory of records."""

    def __init__(self, root: str, settings: CurationSettings, last: DatasetVersion | None) -> None:
        self._root, self._settings, self._last = root, settings, last
        self.traces: dict[str, Trace] = {}
        self.processed = 0
        self._rows: list[pa.Table] = []
        self._catalogue: list[dict[str, Any]] = []
        self._shown: dict[str, SourceRecord] = {}

    def add(self, sources: Sequence[Source]) -> None:
        """From their stored records, and by curating those that have none."""
        with contextlib.ExitStack() as connection:
            for start in range(0, len(sources), _SOURCES_IN_MEMORY):
                self._add_some(sources[start : start + _SOURCES_IN_MEMORY], connection)

    def _add_some(self, sources: Sequence[Source], connection: contextlib.ExitStack) -> None:
        root, settings = self._root, self._settings
        known = zip(sources, _known_records(sources, root, settings), strict=True)
        records = {item.video.name: record for item, record in known if record}
        waiting, to_retry = [item for item in sources if item.video.name not in records], set()
        if waiting or settings.captioner.model:
            connection.enter_context(ray_session())
        for item, outcome in curate_sources(waiting, root, settings):
            record = SourceRecord(problems=[outcome.problem]) if isinstance(outcome, Failure) else outcome
            records[item.video.name] = record
            if isinstance(outcome, Failure) and not outcome.lasting:
                to_retry.add(item.video.name)
            else:
                storage.write_bytes(record_location(root, item.stamp(settings)), record.model_dump_json().encode())

        declared = {item.video.name: _with(records[item.video.name], caption=item.flight.caption) for item in sources}
        records = label_records(declared, root, settings)
        self.processed += sum(bool(records[item.video.name].clips) for item in waiting)
        self._rows.append(as_rows(clip for record in records.values() for clip in record.clips))
        for item in sources:
            name, record = item.video.name, records[item.video.name]
            gave = {"clips": len(record.clips)} if record.clips else {"problem": record.problems[0].model_dump()}
            self.traces[name] = _trace(item, settings) | gave | ({"retry": True} if name in to_retry else {})
            self._catalogue += [{"video": name, **problem.model_dump()} for problem in record.problems]
            if len(self._shown) < _SOURCES_ON_THE_PAGE:
                self._shown[name] = record

    def carry_over(self, sources: Sequence[Source], traces: Mapping[str, Trace]) -> None:
        if self._last is None or not sources:
            return
        names = {item.video.name for item in sources}
        self.traces |= {name: traces[name] for name in names}
        self._rows.append(self._last.index().filter(pc.field("source").isin([item.video.location for item in sources])))
        catalogue = storage.read_json(storage.join(self._root, self._last.manifest["catalogue"]))
        self._catalogue += [problem for problem in catalogue if problem["video"] in names]

    def publish(self, sources: Sequence[Source], unpaired: Sequence[str], lease: Lease) -> DatasetVersion:
        usable = [item for item in sources if self.traces[item.video.name].get("clips")]
        splits = _assign_splits(usable, self._settings, self._last)
        traces = {name: self.traces[name] | {"split": splits.get(name)} for name in sorted(self.traces)}
        details = {"made_by": "curate", "settings": _recorded(self._settings), "sources": traces}
        if self._last and all(self._last.manifest.get(key) == value for key, value in details.items()):
            return self._last  # what was tried again failed again

        rows = pa.concat_tables(self._rows, promote_options="permissive")
        held_out = pa.array([item.video.location for item in usable if splits[item.video.name] == "test"], pa.string())
        sides = pc.if_else(pc.is_in(rows["source"], held_out), "test", "train")
        rows = rows.set_column(rows.column_names.index("split"), "split", sides)
        shown = {name: _with(self._shown[name], split=splits.get(name, "")) for name in sorted(self._shown)}
        catalogue = sorted(self._catalogue, key=lambda problem: problem["video"])
        page = render_report(shown, unpaired, self._settings, left_off=len(traces) - len(shown))
        details["report"] = _store_report(self._root, page, "html")
        details["catalogue"] = _store_report(self._root, json.dumps(catalogue, indent=2), "json")
        return publish_rows(self._root, lease, rows, details)


def _unchanged(sources: Sequence[Source], settings: CurationSettings, last: DatasetVersion | None) -> dict[str, Trace]:
    """By video name: the last version's traces that still hold."""
    if last is None or last.manifest.get("settings") != _recorded(settings):
        return {}
    pairs = ((item, last.manifest["sources"].get(item.video.name)) for item in sources)
    return {
        item.video.name: trace
        for item, trace in pairs
        if trace and not trace.get("retry") and all(trace[key] == now for key, now in _trace(item, settings).items())
    }


def _trace(source: Source, settings: CurationSettings) -> Trace:
    """As it reads back from a manifest."""
    return dict(json.loads(json.dumps(source.trace(settings))))


def _recorded(settings: CurationSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", exclude={"captioner": {"workers", "gpus"}})


def _rejections(traces: Mapping[str, Trace]) -> list[Problem]:
    """One for each source that gave no clip."""
    return [Problem(**trace["problem"]) for trace in traces.values() if "problem" in trace]


def _with(record: SourceRecord, **changes: str) -> SourceRecord:
    return record.model_copy(update={"clips": [clip.model_copy(update=changes) for clip in record.clips]})


def _store_report(root: str, text: str, suffix: str) -> str:
    name = f"reports/{digest(text)}.{suffix}"
    storage.write_bytes(storage.join(root, name), text.encode())
    return name


def _known_records(sources: Sequence[Source], root: str, settings: CurationSettings) -> Iterator[SourceRecord | None]:
    """For each source in turn, its outcome if it needs no work."""

    def read(source: Source) -> SourceRecord | None:
        if source.problem:
            return SourceRecord(problems=[source.problem])
        location = record_location(root, source.stamp(settings))
        return SourceRecord.model_validate_json(storage.read_bytes(location)) if storage.exists(location) else None

    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        for start in range(0, len(sources), _SOURCES_IN_MEMORY):
            yield from pool.map(read, sources[start : start + _SOURCES_IN_MEMORY])


def _assign_splits(sources: list[Source], settings: CurationSettings, last: DatasetVersion | None) -> dict[str, Split]:
    """Whole flights, by a hash of their names. A flight keeps its side from version to version, even while rejected."""
    earlier = {}
    if last and last.manifest.get("settings", {}).get("test_fraction") == settings.test_fraction:
        traces = last.manifest["sources"].items()
        earlier = {name: trace["split"] for name, trace in traces if "split" not in trace.get("flight", {})}
    fixed = {item.video.name: item.flight.split or earlier.get(item.video.name) for item in sources}
    draws = {name: int(digest(name)[:8], 16) / 16**8 for name, split in fixed.items() if split is None}
    splits = fixed | {name: "test" if draw < settings.test_fraction else "train" for name, draw in draws.items()}
    if draws and settings.test_fraction < 1 and "train" not in splits.values():
        splits[max(draws, key=draws.__getitem__)] = "train"
    return cast(dict[str, Split], earlier | splits)


def _nothing_usable(source: str, rejections: list[Problem]) -> InputError:
    lines = [f"  {problem}" for problem in rejections[:_LISTED_PROBLEMS]]
    if len(rejections) > _LISTED_PROBLEMS:
        lines.append(f"  and {len(rejections) - _LISTED_PROBLEMS} more.")
    return InputError(source, "no video gave a usable clip, so nothing was published", "\n" + "\n".join(lines)[:-1])
