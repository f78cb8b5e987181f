"""Locations: a local path or an `s3://` URI, behind the same few calls. Writes appear whole or not at all."""

import contextlib
import functools
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, cast

from pyarrow import fs

from panoworld.errors import InputError
from panoworld.redaction import redact

S3 = "s3://"
PARTIAL_SUFFIX = ".partial"
PATIENCE_SECONDS = 50
"""How long S3 may be away before a request fails."""
_RETRIES = 11  # after 0, 50, 100, 200 ms and so on, which add up to that patience


@dataclass(frozen=True)
class StoredObject:
    location: str
    name: str
    """The path below the folder that was listed, with forward slashes."""
    size: int
    modified_ns: int


def absolute(location: str | os.PathLike[str]) -> str:
    """The form of a location that means the same in every process."""
    text = os.fspath(location)
    if text.startswith(S3):
        if set(text.removeprefix(S3).partition("/")[0]) & set(":@?"):
            raise InputError("an s3:// URI", "holds credentials or options", "Put them in the AWS_* variables")
        return text.rstrip("/")
    if "://" in text:
        raise InputError(redact(text), "is not a local path or an s3:// URI", "Copy it to one of those")
    try:
        return str(Path(text).expanduser().resolve())
    except (RuntimeError, ValueError) as error:  # an unknown ~user, a loop of links, or a null character
        raise InputError(repr(text), f"is not a usable path ({str(error).rstrip('.')})", "Correct it") from None


def join(location: str, *names: str) -> str:
    return "/".join([location.rstrip("/"), *names])


def parent(location: str) -> str:
    return location.rpartition("/")[0]


def resolve(location: str) -> tuple[fs.FileSystem, str]:
    if location.startswith(S3):
        path = absolute(location).removeprefix(S3)
        return _bucket_filesystem(path.partition("/")[0], s3_endpoint()), path
    return fs.LocalFileSystem(), absolute(location)


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None


@functools.cache
def _bucket_filesystem(bucket: str, endpoint: str | None) -> fs.FileSystem:
    region = fs.FileSystem.from_uri(S3 + bucket)[0].region  # AWS is asked for it only where there is no endpoint
    return fs.S3FileSystem(
        region=region, endpoint_override=endpoint, retry_strategy=fs.AwsDefaultS3RetryStrategy(_RETRIES)
    )


def exists(location: str) -> bool:
    filesystem, path = resolve(location)
    return bool(filesystem.get_file_info(path).type != fs.FileType.NotFound)


def list_objects(location: str, recursive: bool = True, unfinished: bool = False) -> list[StoredObject]:
    """Every finished object at or below `location`, by name. Empty if there is nothing there.

    S3 is asked a page of 1000 at a time. `unfinished` adds the files that are being written, or were at a crash.
    """
    filesystem, path = resolve(location)
    scheme = S3 if location.startswith(S3) else ""
    top = filesystem.get_file_info(path)
    if top.is_file:
        found, path = [top], parent(path)
    else:
        found = filesystem.get_file_info(fs.FileSelector(path, recursive=recursive, allow_not_found=True))
    objects = [
        StoredObject(scheme + info.path, info.path[len(path) :].lstrip("/"), info.size, info.mtime_ns)
        for info in found
        if info.is_file and (unfinished or not info.path.endswith(PARTIAL_SUFFIX))
    ]
    return sorted(objects, key=lambda item: item.name)


def list_folders(location: str) -> list[str]:
    """The names of the folders directly in `location`."""
    filesystem, path = resolve(location)
    found = filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
    return sorted(info.base_name for info in found if info.type == fs.FileType.Directory)


def open_file(location: str) -> IO[bytes]:
    """A seekable reader. On S3 each read is a ranged request."""
    filesystem, path = resolve(location)
    try:
        return cast(IO[bytes], filesystem.open_input_file(path))
    except FileNotFoundError:
        raise InputError(location, "does not exist", "Check the path") from None


def read_bytes(location: str) -> bytes:
    with open_file(location) as file:
        return file.read()


def read_json(location: str) -> Any:
    return json.loads(read_bytes(location))


def read_record(location: str) -> dict[str, Any]:
    """A JSON object, which is empty if the file is not there, or was deleted a moment ago."""
    filesystem, path = resolve(location)
    try:
        with filesystem.open_input_stream(path) as file:
            return dict(json.loads(file.read()))
    except FileNotFoundError:
        return {}


def write_bytes(location: str, data: bytes) -> None:
    with writing(location) as path:
        path.write_bytes(data)


def write_json(location: str, value: Any) -> None:
    write_bytes(location, json.dumps(value, indent=2).encode())


@contextlib.contextmanager
def writing(location: str) -> Iterator[Path]:
    """A local file to fill, which takes the place of `location` only if the block ends without an error."""
    if location.startswith(S3):
        with tempfile.TemporaryDirectory() as folder:
            partial = Path(folder, "upload")
            yield partial
            filesystem, path = resolve(location)
            fs.copy_files(str(partial), path, fs.LocalFileSystem(), filesystem)
        return
    target = Path(absolute(location))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def copy(source: str, target: str) -> None:
    with open_file(source) as reader, writing(target) as path, path.open("wb") as writer:
        shutil.copyfileobj(reader, writer, 8 << 20)


def copy_folder(source: str, target: str) -> None:
    for item in list_objects(source):
        copy(item.location, join(target, item.name))


def delete(location: str) -> None:
    filesystem, path = resolve(location)
    with contextlib.suppress(FileNotFoundError):
        filesystem.delete_file(path)


def delete_folder(location: str) -> None:
    filesystem, path = resolve(location)
    with contextlib.suppress(FileNotFoundError):
        filesystem.delete_dir(path)
