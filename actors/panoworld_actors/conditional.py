"""Writes that only one of several racing writers can win."""

import os
import tempfile
from pathlib import Path

from panoworld import storage


def create_new(location: str, data: bytes) -> bool:
    """Write `data` whole unless something is already at `location`. Says whether it was written."""
    if location.startswith(storage.S3):
        return _create_object(location, data)
    target = Path(location)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        partial = Path(folder, target.name + storage.PARTIAL_SUFFIX)
        partial.write_bytes(data)
        try:
            os.link(partial, target)
        except FileExistsError:
            return False
    return True


def _create_object(location: str, data: bytes) -> bool:
    import boto3
    from botocore.exceptions import ClientError

    bucket, _, key = location.removeprefix(storage.S3).partition("/")
    try:
        boto3.Session().client("s3").put_object(Bucket=bucket, Key=key, Body=data, IfNoneMatch="*")
    except ClientError as error:
        if error.response["Error"]["Code"] in ("PreconditionFailed", "ConditionalRequestConflict"):
            return False
        raise
    return True
