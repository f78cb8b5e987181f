"""Removes from a workspace the steps, dataset versions and cached encodings that nothing refers to.

What refers to things: each run's record, each recipe's present steps, each registered model, and in turn whatever
those refer to.
"""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import CONFIG_FILE
from panoworld.redaction import redact
from panoworld_actors import registry
from panoworld_actors.dataset_cleaning import unreferenced_files
from panoworld_actors.datasets import all_versions, delete_version, open_dataset, writing_dataset
from panoworld_actors.leases import hold
from panoworld_actors.tables import read_table
from panoworld_actors.tracking import has_database, tracking_uri
from panoworld_workflows.lineage import workspace_datasets
from panoworld_workflows.plan import RESULT_FILE, step_folder
from panoworld_workflows.runs import ENDED, RunRecord, cleaning_folder
from panoworld_workflows.submission import describe

_STEP_NAME = r"[\w.-]+-[0-9a-f]{20}"
_STEP = re.compile(f"/steps/({_STEP_NAME})")
_ENCODINGS = ("latents", "texts")


def clean(workspace: str, datasets: Sequence[str], keep: int | None, dry_run: bool) -> dict[str, Any]:
    """`keep` first forgets all but that many runs of each recipe, and versions of each dataset."""
    workspace = storage.absolute(workspace)
    roots = sorted({*(open_dataset(dataset).root for dataset in datasets), *workspace_datasets(workspace)})
    sweep = _Sweep(dry_run)
    in_use = not dry_run and storage.exists(workspace)
    with hold(cleaning_folder(workspace), "another clean-up") if in_use else contextlib.nullcontext():
        references = _References(workspace, _kept_runs(workspace, keep, sweep), roots)
        for name in references.unused_steps():
            sweep.step(storage.join(workspace, "steps", name))
        if not sweep.leaves(cache := storage.join(workspace, "cache"), references.unfinished):
            encodings = references.encodings()
            for folder in _ENCODINGS:
                files = storage.list_objects(storage.join(cache, folder), unfinished=True)
                sweep.files(file for file in files if _in_cache(file.location) not in encodings)
        for root in roots:
            with contextlib.nullcontext() if dry_run else writing_dataset(root):
                _clean_dataset(root, keep, references, sweep)
    return {"dry_run": dry_run, **sweep.removed}


def _kept_runs(workspace: str, keep: int | None, sweep: _Sweep) -> list[RunRecord]:
    runs = [(record, describe(record)) for record in RunRecord.newest_first(workspace)]
    for record, run in runs:
        if run["status"] not in ENDED:
            raise InputError(workspace, f"is in use by run {record.id}", "Clean up once it has ended, or cancel it")
    kept, newer = [], Counter[str]()
    for record, run in runs:
        newer[run["recipe"]] += 1
        if keep and newer[run["recipe"]] > keep:
            sweep.run(record)
        else:
            kept.append(record)
    return kept


def _clean_dataset(root: str, keep: int | None, references: _References, sweep: _Sweep) -> None:
    locations = [version.location for version in all_versions(root)]
    dropped = {location for location in locations[: -keep if keep else 0] if not references.names(location)}
    for location in sorted(dropped):
        sweep.version(location)
    if not sweep.leaves(root, references.unfinished):
        sweep.files(unreferenced_files(root, (one for one in all_versions(root) if one.location not in dropped)))


class _References:
    """Every location that the records in use mention. They are searched as text, so any kind of step is covered.

    Only the part below the workspace counts, since that may have been moved or mounted elsewhere.
    """

    def __init__(self, workspace: str, runs: Iterable[RunRecord], roots: Sequence[str]) -> None:
        self._workspace, self._roots, self._texts = workspace, roots, list[str]()
        self._all_steps = [name for name in storage.list_folders(self._folder("")) if re.fullmatch(_STEP_NAME, name)]
        self._used_steps = set[str]()
        for run in runs:
            self._add([run.request().recipe, run.state()])
        self.unfinished: dict[str, str] = {}
        """Where a step has made files that it has not yet listed, and will want when it resumes; and its record."""
        for file in storage.list_objects(storage.join(workspace, "recipes")):
            if re.fullmatch(r"[^/]+/[^/]+\.json", file.name):
                self._add_step(file)
        registered = {version.reference: version for version in registry.list_versions(workspace)}
        self._add([dict(version.tags) for version in registered.values()])
        for name in self._all_steps:
            # A model in a registry other than the one that can be asked now is taken to be there still.
            result = self._read(name, RESULT_FILE)
            can_ask = result.get("registry") == redact(tracking_uri(workspace)) and has_database(workspace)
            if result.get("registry") and (not can_ask or result.get("registered") in registered):
                self._add(self._folder(name))

    def names(self, location: str) -> bool:
        return any(location.removeprefix(self._workspace) in text for text in self._texts)

    def unused_steps(self) -> list[str]:
        return [name for name in self._all_steps if name not in self._used_steps]

    def encodings(self) -> set[str]:
        """Whatever the used steps' indexes of windows point at."""
        locations: set[str] = set()
        for name in self._used_steps:
            for file in storage.list_objects(self._folder(name), recursive=False):
                if file.name.endswith(".parquet"):
                    table = read_table(file.location)
                    locations.update(*(col.unique().to_pylist() for col in table.columns if col.type == pa.string()))
        return set(map(_in_cache, locations))

    def _add_step(self, record: storage.StoredObject) -> None:
        definition = storage.read_json(record.location)
        self._add(folder := step_folder(self._workspace, definition))
        if storage.exists(storage.join(folder, RESULT_FILE)):
            return
        if (settings := definition["settings"])["kind"] == "encode":
            self.unfinished[storage.join(self._workspace, "cache")] = record.location
        elif "publish_to" in settings:
            root = settings["publish_to"] or f"{self._workspace}/datasets/{record.name.removesuffix('.json')}"
            # A relative location started from a folder that is no longer known, so it may be any dataset.
            places = [storage.absolute(root)] if root.startswith(("/", storage.S3)) else self._roots
            self.unfinished |= dict.fromkeys(places, record.location)

    def _add(self, values: Any) -> None:
        self._texts.append(text := "\n".join(_strings(values)))
        for name in set(_STEP.findall(text)):
            if name not in self._used_steps:
                self._used_steps.add(name)
                self._add([self._read(name, RESULT_FILE), self._read(name, f"model/{CONFIG_FILE}")])

    def _read(self, step: str, name: str) -> dict[str, Any]:
        return storage.read_record(storage.join(self._folder(step), name))

    def _folder(self, step: str) -> str:
        return storage.join(self._workspace, "steps", step).rstrip("/")


def _in_cache(location: str) -> str:
    return location.rpartition("/cache/")[2]


def _strings(values: Any) -> Iterator[str]:
    if isinstance(values, dict | list):
        for value in values.values() if isinstance(values, dict) else values:
            yield from _strings(value)
    elif isinstance(values, str):
        yield values
        if values.startswith('["'):  # a tag that holds a list
            with contextlib.suppress(ValueError):
                yield from _strings(json.loads(values))


class _Sweep:
    """Deletes, and counts. What publishes a thing goes first, so that stopping half-way leaves nothing broken."""

    def __init__(self, dry_run: bool) -> None:
        self._dry_run = dry_run
        self.removed: dict[str, Any] = {"runs": [], "steps": [], "versions": [], "files": 0, "bytes": 0, "left": {}}

    def leaves(self, place: str, unfinished: Mapping[str, str]) -> bool:
        if place in unfinished:
            self.removed["left"][place] = unfinished[place]
        return place in unfinished

    def run(self, record: RunRecord) -> None:
        self.removed["runs"].append(record.id)
        if not self._dry_run:
            record.delete()

    def step(self, folder: str) -> None:
        self.removed["steps"].append(folder)
        files = storage.list_objects(folder, unfinished=True)
        self.files(sorted(files, key=lambda file: (file.name != RESULT_FILE, not file.name.endswith(CONFIG_FILE))))
        if not self._dry_run and storage.exists(folder):
            storage.delete_folder(folder)

    def version(self, location: str) -> None:
        self.removed["versions"].append(location)
        if not self._dry_run:
            delete_version(open_dataset(location))

    def files(self, files: Iterable[storage.StoredObject]) -> None:
        for file in files:
            self.removed["files"] += 1
            self.removed["bytes"] += file.size
            if not self._dry_run:
                storage.delete(file.location)
