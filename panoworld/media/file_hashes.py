"""Names for files that follow their bytes, and not where or when they were stored."""

import hashlib
from collections.abc import Iterable

from panoworld import storage

_HASHED_AT_ONCE = 16 << 20


def hash_files(locations: Iterable[str]) -> str:
    content = hashlib.sha256()
    for location in locations:
        with storage.open_file(location) as reader:
            while block := reader.read(_HASHED_AT_ONCE):
                content.update(block)
    return content.hexdigest()
