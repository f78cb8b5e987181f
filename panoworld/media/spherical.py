"""The MP4 boxes that make a player treat a video as a panorama (Spherical Video V2)."""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import IO

# The boxes that enclose the H.264 sample entry, each with the bytes that stand before its first child.
_ROUTE = ((b"moov", 8), (b"trak", 8), (b"mdia", 8), (b"minf", 8), (b"stbl", 8), (b"stsd", 16), (b"avc1", 86))


def _box(kind: bytes, payload: bytes) -> bytes:
    return struct.pack(">I4s", 8 + len(payload), kind) + payload


_VERSION = bytes(4)
_MONO = _box(b"st3d", _VERSION + b"\0")
_WHOLE_SPHERE = _box(b"proj", _box(b"prhd", _VERSION + bytes(12)) + _box(b"equi", _VERSION + bytes(16)))
_TAGS = _MONO + _box(b"sv3d", _box(b"svhd", _VERSION + b"PanoWorld\0") + _WHOLE_SPHERE)


def tag_equirectangular(path: Path) -> None:
    """Tag a one-track MP4 in place. Its index must follow its media, so that no sample offset moves."""
    with path.open("r+b") as file:
        start, end = 0, path.stat().st_size
        for wanted, header in _ROUTE:
            offset, size = next((at, size) for at, size, kind in _boxes(file, start, end) if kind == wanted)
            file.seek(offset)
            file.write(struct.pack(">I", size + len(_TAGS)))
            start, end = offset + header, offset + size
        file.seek(end)
        rest = file.read()
        file.seek(end)
        file.write(_TAGS + rest)


def _boxes(file: IO[bytes], start: int, end: int) -> Iterator[tuple[int, int, bytes]]:
    while start < end:
        file.seek(start)
        size, kind = struct.unpack(">I4s", file.read(8))
        if size == 1:
            (size,) = struct.unpack(">Q", file.read(8))
        yield start, size, kind
        start += size
