"""The frozen base: a diffusers Wan checkpoint in a folder, on S3 or on the hub, pinned by its hashes."""

import functools
import hashlib
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from panoworld.errors import InputError
from panoworld.settings import Settings, digest

COMPONENTS = ("transformer", "vae", "text_encoder", "tokenizer", "scheduler")
_NAME_A_CHECKPOINT = "Name a Wan checkpoint in diffusers' layout"
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


class BasePin(Settings):
    location: str
    """A folder, an s3:// URI, or a hub name."""
    revision: str | None = None
    """The hub's commit. None for any other location."""
    hashes: dict[str, str]

    @classmethod
    def take(cls, location: str) -> BasePin:
        """Pin whatever is at `location` now."""
        revision = None
        if is_hub_name(location):
            revision = _from_hub(location, None, "transformer/config.json").name
        elif "://" not in location:
            location = str(Path(location).expanduser().resolve())
        hashes = {name: hash_folder(_fetch(location, revision, name)) for name in COMPONENTS}
        return cls(location=location, revision=revision, hashes=hashes)

    def component(self, name: str) -> Path:
        """A local folder with one component, fetched alone and checked against its hash."""
        folder = _fetch(self.location, self.revision, name)
        if hash_folder(folder) != self.hashes[name]:
            raise InputError(
                f"{self.location}/{name}",
                "differs from the base that this model was trained on",
                "Restore it, or name an unchanged copy as `base`",
            )
        return folder


def is_hub_name(location: str) -> bool:
    return bool(_HUB_NAME.fullmatch(location)) and not Path(location).exists()


def local_folder(location: str) -> Path:
    """The folder itself, or a cached copy of one on S3."""
    if "://" not in location:
        return Path(location).expanduser().resolve()
    from panoworld.download_cache import cached_folder  # needs pyarrow, which local use does without

    return cached_folder(location)


def hash_folder(folder: Path) -> str:
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    with ThreadPoolExecutor() as readers:
        hashes = readers.map(lambda path: _hash_file(path, path.stat().st_size, path.stat().st_ctime_ns), files)
        return digest({path.name: value for path, value in zip(files, hashes, strict=True)})


@functools.lru_cache(maxsize=256)
def _hash_file(path: Path, *_unchanged_while: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def read_component_config(location: str, revision: str | None, name: str) -> dict[str, Any]:
    """Without fetching the component's weights."""
    file = f"{name}/config.json"
    if revision or is_hub_name(location):
        path = _from_hub(location, revision, file) / file
    elif "://" in location:
        path = local_folder(f"{location.rstrip('/')}/{file}") / "config.json"
    else:
        path = local_folder(location) / file
    if not path.is_file():
        raise InputError(location, f"has no {file}", _NAME_A_CHECKPOINT)
    values: dict[str, Any] = json.loads(path.read_bytes())
    return values


def _fetch(location: str, revision: str | None, name: str) -> Path:
    if revision or is_hub_name(location):
        folder = _from_hub(location, revision, f"{name}/*") / name
    else:
        folder = local_folder(f"{location.rstrip('/')}/{name}")
    if not folder.is_dir():
        raise InputError(location, f"has no {name} folder", _NAME_A_CHECKPOINT)
    return folder


def _from_hub(repository: str, revision: str | None, files: str) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(repository, revision=revision, allow_patterns=files))
    except OSError as error:
        cause = f"is not a folder here, and cannot be fetched from the hub ({type(error).__name__})"
        raise InputError(repository, cause, "Check the name, the network and HF_TOKEN, or name a copy") from error
