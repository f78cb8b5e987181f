"""Limits on files that are read whole."""

import io

from panoworld.errors import InputError


def check_size(name: str, size: int, limit: int, fix: str) -> None:
    if size > limit:
        raise InputError(name, f"is {size / 2**20:.1f} MiB, over the limit of {limit >> 20} MiB", fix, size, limit)


def read_at_most(location: str, limit: int, fix: str) -> bytes:
    """A file's bytes. One over the limit is refused before any of it is read."""
    # pyarrow is absent from some machines that only generate, which hand over bytes instead.
    from panoworld import storage

    with storage.open_file(location) as file:
        check_size(location, file.seek(0, io.SEEK_END), limit, fix)
        file.seek(0)
        return file.read()
