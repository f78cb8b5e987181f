"""The frozen base: a diffusers Wan checkpoint in a folder, on S3 or on the hub, pinned by its hashes."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from panoworld.errors import InputError
from panoworld.settings import Settings, digest

COMPONENTS = ("transformer", "vae", "text_encoder", "tokenizer", "scheduler")
_HUB_NAME = re.compile(r"\w[\w.-]*/[\w.-]+")


class BasePin(Settings):
    location: str
    """A folder, an s3:// URI, or a hub name."""
    revision: str | None = None
    """The hub's commit. None for any other location."""
    hashes: dict[str, str]

    @classmethod
    def take(cls, location: str) -> "BasePin":
        """Pin whatever is at `location` now."""
        revision = None
        if is_hub_name(location):
            from huggingface_hub import snapshot_download

            revision = Path(snapshot_download(location, allow_patterns="model_index.json")).name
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

    def config(self, name: str) -> dict[str, Any]:
        values: dict[str, Any] = json.loads((_fetch(self.location, self.revision, name) / "config.json").read_bytes())
        return values


def is_hub_name(location: str) -> bool:
    return bool(_HUB_NAME.fullmatch(location)) and not Path(location).exists()


def local_folder(location: str) -> Path:
    """The folder itself, or a cached copy of one on S3."""
    if "://" not in location:
        return Path(location).expanduser().resolve()
    from panoworld.download_cache import cached_folder  # needs pyarrow, which local use does without

    return cached_folder(location)


def hash_folder(folder: Path) -> str:
    hashes = {}
    for path in folder.iterdir():
        if path.is_file() and not path.name.startswith("."):
            with path.open("rb") as file:
                hashes[path.name] = hashlib.file_digest(file, "sha256").hexdigest()
    return digest(hashes)


def _fetch(location: str, revision: str | None, name: str) -> Path:
    if revision:
        from huggingface_hub import snapshot_download

        folder = Path(snapshot_download(location, revision=revision, allow_patterns=f"{name}/*"), name)
    else:
        folder = local_folder(f"{location.rstrip('/')}/{name}")
    if not folder.is_dir():
        raise InputError(location, f"has no {name} folder", "Name a Wan checkpoint in diffusers' layout as `base`")
    return folder
