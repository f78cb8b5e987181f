"""Local copies of remote folders, for libraries that load only from disk."""

import os
from pathlib import Path

from filelock import FileLock

from panoworld import storage
from panoworld.settings import digest


def cached_folder(location: str) -> Path:
    """A copy under `PANOWORLD_CACHE`, made again only when the objects change. Absent if there are none."""
    objects = storage.list_objects(storage.absolute(location))
    folder = Path(os.environ.get("PANOWORLD_CACHE", "~/.cache/panoworld")).expanduser().resolve() / digest(objects)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # a node's workers all ask for the same base at once
        for item in objects:
            target = (folder / item.name).resolve()
            if target.is_relative_to(folder) and not target.exists():
                storage.copy(item.location, str(target))
    return folder
