"""Writes that only one of several racing writers can win."""

import base64
import email.utils
import functools
import hashlib
import os
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from panoworld import storage

_RACE_LOST = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")


@dataclass(frozen=True)
class Seen:
    """A small object, as it was read."""

    data: bytes
    age: float
    """Seconds since it was written. On S3 both times are the server's, so no client's clock matters."""
    etag: str | None = None


def create_new(location: str, data: bytes) -> bool:
    """Write `data` whole unless something is already at `location`. Says whether it was written."""
    if location.startswith(storage.S3):
        return _put(location, data, IfNoneMatch="*")
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{uuid.uuid4().hex}{storage.PARTIAL_SUFFIX}")
    try:
        partial.write_bytes(data)
        os.link(partial, target)
    except FileExistsError:
        return False
    finally:
        partial.unlink(missing_ok=True)
    return True


def look(location: str) -> Seen | None:
    if location.startswith(storage.S3):
        if (response := _request("get_object", location)) is None:
            return None
        now = email.utils.parsedate_to_datetime(response["ResponseMetadata"]["HTTPHeaders"]["date"])
        return Seen(response["Body"], (now - response["LastModified"]).total_seconds(), response["ETag"])
    try:
        with Path(location).open("rb") as file:
            return Seen(file.read(), time.time() - os.fstat(file.fileno()).st_mtime)
    except FileNotFoundError:
        return None


def replace(location: str, seen: Seen | None, data: bytes) -> bool:
    """Write `data` only if `location` is still as it was `seen`. Says whether it was written."""
    if seen is None:
        return create_new(location, data)
    if location.startswith(storage.S3):
        return _put(location, data, IfMatch=seen.etag)
    with FileLock(f"{location}.lock"):
        now = look(location)
        if unchanged := now is not None and now.data == seen.data:
            storage.write_bytes(location, data)
        return unchanged


def _put(location: str, data: bytes, **condition: str | None) -> bool:
    # Without the digest, SeaweedFS stores an empty object when a writer dies between its headers and its body.
    checksum = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
    return _request("put_object", location, Body=data, ContentMD5=checksum, **condition) is not None


@functools.cache
def _client(_endpoint: str | None) -> Any:
    import boto3
    from botocore.config import Config

    config = Config(retries={"total_max_attempts": 1}, connect_timeout=5, read_timeout=20)
    return boto3.Session().client("s3", config=config)


def _request(operation: str, location: str, **arguments: Any) -> dict[str, Any] | None:
    """None if the object is absent or the condition fails.

    Retries come at a steady pace, since a lease must be renewed as soon as storage is back.
    """
    from botocore import exceptions

    bucket, _, key = location.removeprefix(storage.S3).partition("/")
    deadline = time.monotonic() + storage.PATIENCE_SECONDS
    while True:
        try:
            response = getattr(_client(storage.s3_endpoint()), operation)(Bucket=bucket, Key=key, **arguments)
            return dict(response, Body=response["Body"].read() if "Body" in response else None)
        except (exceptions.ClientError, exceptions.BotoCoreError) as error:
            if isinstance(error, exceptions.ClientError):
                if error.response["Error"]["Code"] in _RACE_LOST:
                    return None
                passing = error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
            else:
                passing = isinstance(error, exceptions.ConnectionError | exceptions.HTTPClientError)
            if not passing or time.monotonic() > deadline:
                raise OSError(f"{location}: {error}") from None
        time.sleep(1)
