"""The files of a dataset that no version needs: what crashes, replaced footage and deleted versions left."""

import re
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from panoworld import storage
from panoworld_actors.datasets import DatasetVersion

# Only names of our own making, since a user may keep other things in these folders. Records come before clips: a
# record whose clips were gone would be reused as if they were there.
_HASH = "[0-9a-f]{20}"
_OURS = {
    "sources": re.compile(rf"({_HASH})\.json"),
    "indexes": re.compile(rf"({_HASH})\.parquet"),
    "reports": re.compile(rf"({_HASH})\.(?:html|json)"),
    "labels": re.compile(rf"{_HASH}/({_HASH})\.json"),
    "clips": re.compile(rf"({_HASH})\.(?:mp4|depth\.npz)"),
    "scratch": re.compile(r"([0-9a-f]{32})/.+"),
}
_PARTIAL = re.compile(rf"(?:.+/)?\.([0-9a-f]{{32}}){re.escape(storage.PARTIAL_SUFFIX)}")
_PARALLEL_READS = 16


def unreferenced_files(root: str, versions: Iterable[DatasetVersion]) -> Iterator[storage.StoredObject]:
    """In an order in which it is safe to stop deleting. The caller holds the dataset's lease."""
    needed: set[str] = set()
    stamps: set[str] = set()
    for version in versions:
        files = (version.manifest.get(key, "") for key in ("index", "report", "catalogue"))
        needed.update(version.column("id"), re.findall(_HASH, " ".join(files)))
        stamps.update(trace["stamp"] for trace in version.manifest.get("sources", {}).values())
    records = [
        item.location for item in storage.list_objects(storage.join(root, "sources")) if item.name[:20] in stamps
    ]
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:  # a record also holds the clips that a quality filter left out
        needed.update(stamps, *pool.map(lambda at: [clip["id"] for clip in storage.read_json(at)["clips"]], records))
    for folder, pattern in _OURS.items():
        for item in storage.list_objects(storage.join(root, folder), unfinished=True):
            if (named := pattern.fullmatch(item.name) or _PARTIAL.fullmatch(item.name)) and named[1] not in needed:
                yield item
