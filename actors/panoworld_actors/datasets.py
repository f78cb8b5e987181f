"""Datasets as immutable versions.

DATASET/clips/ID.mp4                       shared by all versions
DATASET/indexes/DIGEST.parquet             one row for each clip
DATASET/versions/000001/manifest.json      written last: this publishes the version
DATASET/lease.json                         who is writing
"""

import contextlib
import functools
import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.clips import Clip
from panoworld.errors import InputError
from panoworld.geometry.sphere import resize_panorama
from panoworld.media.video import read_clip
from panoworld.settings import Split
from panoworld_actors.leases import Lease, hold
from panoworld_actors.tables import as_parquet, read_table

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"
_VERSION = re.compile(r"(?P<root>.+)/versions/(?P<number>\d{6})")
_INDEX_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "source": pa.string(),
        "split": pa.string(),
        "caption": pa.string(),
        "height": pa.int32(),
        "times": pa.list_(pa.float64()),
        "positions": pa.list_(pa.list_(pa.float64())),
        "heading": pa.float64(),
        "step": pa.float64(),
    }
)


@dataclass(frozen=True)
class DatasetVersion:
    root: str
    number: int
    manifest: Mapping[str, Any]

    @property
    def location(self) -> str:
        """Names this version wherever a dataset is expected."""
        return _version_location(self.root, self.number)

    def clips(self) -> list[Clip]:
        return list(as_clips(self.index()))

    @functools.cached_property
    def longest_posed_clips(self) -> tuple[int, float] | None:
        """The frames and step of the longest training clips that have poses."""
        if not len(rows := self.index("train", posed=True)):
            return None
        (clip,) = as_clips(rows.slice(pc.list_value_length(rows["times"]).to_numpy().argmax(), 1))
        return clip.frames, clip.step or 1.0

    def column(self, name: str) -> list[Any]:
        """Reads none of the rest of the index."""
        with storage.open_file(storage.join(self.root, self.manifest["index"])) as file:
            return list(pq.read_table(file, columns=[name])[name].to_pylist())

    def index(self, split: Split | None = None, frames: int = 0, posed: bool = False) -> pa.Table:
        """The rows of the clips in `split` with at least `frames` frames."""
        rows = read_table(storage.join(self.root, self.manifest["index"]))
        wanted = pc.list_value_length(pc.field("times")) >= frames
        if split:
            wanted &= pc.field("split") == split
        if posed:
            wanted &= pc.field("positions").is_valid()
        return rows.filter(wanted)


def as_clips(rows: pa.Table, most: int | None = None) -> Iterator[Clip]:
    """Too many are thinned evenly."""
    if most is not None and most < len(rows):
        rows = rows.take(np.arange(most) * len(rows) // most)
    return (Clip.model_validate(row) for batch in rows.to_batches(256) for row in batch.to_pylist())


def clip_media(root: str, clip_id: str) -> str:
    return storage.join(root, "clips", f"{clip_id}.mp4")


def read_frames(root: str, clip_id: str, height: int) -> Pixels:
    return np.stack([resize_panorama(frame, height) for frame in read_clip(clip_media(root, clip_id))])


def usable_clips(
    location: str, split: Split, frames: int, posed: bool = False, most: int | None = None
) -> tuple[str, Iterator[Clip]]:
    """A dataset's root and some of its clips. It is an error to have none."""
    version = open_dataset(location)
    if not len(rows := version.index(split, frames, posed)):
        cause = f"has no {split} clips of {frames} frames or more{' with poses' * posed}"
        raise InputError(location, cause, "Add such footage, or make the dataset with the model's `clip` settings")
    return version.root, as_clips(rows, most)


def open_dataset(location: str) -> DatasetVersion:
    """The version that `location` names, or the latest one of the dataset there."""
    location = storage.absolute(location)
    named = _VERSION.fullmatch(location)
    version = _read_version(named["root"], int(named["number"])) if named else latest_version(location)
    if version is None:
        raise InputError(location, "holds no published dataset", "Make one with `panoworld curate` or `simulate`")
    return version


def latest_version(root: str) -> DatasetVersion | None:
    numbers = _version_numbers(root)
    return _read_version(root, numbers[-1]) if numbers else None


def is_latest(location: str) -> bool:
    """Whether the version at `location` exists, and none after it."""
    named = _VERSION.fullmatch(location)
    return named is not None and _version_numbers(named["root"])[-1:] == [int(named["number"])]


def all_versions(root: str) -> Iterator[DatasetVersion]:
    """Oldest first."""
    return (_read_version(root, number) for number in _version_numbers(root))


def root_of(location: str) -> str:
    """The dataset that a version belongs to."""
    return named["root"] if (named := _VERSION.fullmatch(location)) else location


def writing_dataset(root: str) -> contextlib.AbstractContextManager[Lease]:
    return hold(root, f"the dataset {root}")


def as_rows(clips: Iterable[Clip]) -> pa.Table:
    """Only a batch of the clips is held as Python objects at a time."""
    batches = ([clip.model_dump() for clip in batch] for batch in itertools.batched(clips, 256, strict=False))
    return pa.Table.from_batches((pa.RecordBatch.from_pylist(rows, _INDEX_SCHEMA) for rows in batches), _INDEX_SCHEMA)


def publish(root: str, clips: Iterable[Clip], details: Mapping[str, Any]) -> DatasetVersion:
    """Make `clips`, whose media is already stored, the latest version. If they already are, nothing is written.

    `details` is whatever the maker wants kept in the manifest, such as its settings. A lazy `clips` runs under the
    dataset's lease.
    """
    with writing_dataset(root) as lease:
        return publish_rows(root, lease, as_rows(clips), details)


def publish_rows(root: str, lease: Lease, rows: pa.Table, details: Mapping[str, Any]) -> DatasetVersion:
    keys = pa.table({"source": rows["source"], "start": pc.list_element(rows["times"], 0), "id": rows["id"]})
    in_order = rows.take(pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names]))
    data = as_parquet(in_order.combine_chunks())
    index = f"indexes/{hashlib.sha256(data).hexdigest()[:20]}.parquet"
    text = json.dumps({"format_version": FORMAT_VERSION, "index": index, "clips": len(rows), **details}, indent=2)
    manifest, latest = json.loads(text), latest_version(root)
    if latest and latest.manifest == manifest:
        return latest
    storage.write_bytes(storage.join(root, index), data)
    version = DatasetVersion(root, latest.number + 1 if latest else 1, manifest)
    lease.publish(storage.join(version.location, _MANIFEST).removeprefix(f"{root}/"), text)
    return version


def delete_version(version: DatasetVersion) -> None:
    """Its clips stay, since other versions may share them."""
    storage.delete_folder(version.location)


def _version_numbers(root: str) -> list[int]:
    manifests = (item for item in storage.list_objects(storage.join(root, "versions")) if item.name.endswith(_MANIFEST))
    return [int(named["number"]) for item in manifests if (named := _VERSION.fullmatch(storage.parent(item.location)))]


def _version_location(root: str, number: int) -> str:
    return storage.join(root, "versions", f"{number:06d}")


def _read_version(root: str, number: int) -> DatasetVersion:
    location = storage.join(_version_location(root, number), _MANIFEST)
    manifest = storage.read_json(location)
    if not (isinstance(manifest, dict) and manifest.keys() >= {"format_version"}):
        raise InputError(location, "is not a PanoWorld manifest", "Name another dataset")
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError(location, f"has dataset format {manifest['format_version']}", "Upgrade PanoWorld to read it")
    return DatasetVersion(root, number, manifest)
