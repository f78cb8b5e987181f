"""Local copies of remote folders, for libraries that load only from disk."""

import contextlib
import os
import shutil
import time
from pathlib import Path

from filelock import FileLock, Timeout

from panoworld import storage
from panoworld.settings import digest

_USED = ".last-used"
_KEPT_SECONDS = 7 * 24 * 3600


def cached_folder(location: str) -> Path:
    """A copy under `PANOWORLD_CACHE`, made again only when the objects change. Absent if there are none.

    It stays until nobody has asked for it for a week.
    """
    objects = storage.list_objects(storage.absolute(location))
    folder = Path(os.environ.get("PANOWORLD_CACHE", "~/.cache/panoworld")).expanduser().resolve() / digest(objects)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):  # a node's workers all ask for the same base at once
        folder.with_suffix(_USED).touch()
        _remove_unused(folder.parent)
        for item in objects:
            target = (folder / item.name).resolve()
            if target.is_relative_to(folder) and not target.exists():
                storage.copy(item.location, str(target))
    return folder


def _remove_unused(cache: Path) -> None:
    """Or a server that follows an alias would keep every version that it ever loaded."""
    for marker in cache.glob(f"*{_USED}"):
        with contextlib.suppress(Timeout, FileNotFoundError, PermissionError):
            if _is_old(marker):
                with FileLock(marker.with_suffix(".lock"), blocking=False):
                    if _is_old(marker):
                        shutil.rmtree(marker.with_suffix(""), ignore_errors=True)
                        marker.unlink()


def _is_old(marker: Path) -> bool:
    return time.time() - marker.stat().st_mtime > _KEPT_SECONDS
