"""Bundles in storage."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from panoworld import storage
from panoworld.generation.settings import CONFIG_FILE, BundleConfig, not_a_bundle
from panoworld.settings import digest


def read_config(model: str) -> BundleConfig:
    """What a bundle says about itself, without loading it."""
    if not storage.exists(location := storage.join(model, CONFIG_FILE)):
        raise not_a_bundle(model)
    return BundleConfig.read(storage.read_bytes(location), model)


def with_defaults(model: str, defaults: Mapping[str, Any]) -> str:
    """The location of the bundle with these defaults for generation: its own, or that of a copy beside it."""
    config = read_config(model)
    if config.model_dump(mode="json", include=set(defaults)) == defaults:
        return model
    copy = f"{model}-{digest(defaults)}"
    if not storage.exists(storage.join(copy, CONFIG_FILE)):
        for item in storage.list_objects(model):
            if item.name != CONFIG_FILE:
                storage.copy(item.location, storage.join(copy, item.name))
        storage.write_json(storage.join(copy, CONFIG_FILE), config.model_dump(mode="json") | dict(defaults))
    return copy


def store_bundle(folder: Path, location: str) -> None:
    """The configuration goes last, so that half a bundle never opens."""
    for item in sorted(storage.list_objects(str(folder)), key=lambda item: item.name == CONFIG_FILE):
        storage.copy(item.location, storage.join(location, item.name))
