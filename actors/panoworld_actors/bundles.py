"""Bundles in storage."""

from pathlib import Path

from panoworld import storage
from panoworld.generation.settings import CONFIG_FILE, BundleConfig, not_a_bundle


def read_config(model: str) -> BundleConfig:
    """What a bundle says about itself, without loading it."""
    if not storage.exists(location := storage.join(model, CONFIG_FILE)):
        raise not_a_bundle(model)
    return BundleConfig.read(storage.read_bytes(location), model)


def store_bundle(folder: Path, location: str) -> None:
    """The configuration goes last, so that half a bundle never opens."""
    for item in sorted(storage.list_objects(str(folder)), key=lambda item: item.name == CONFIG_FILE):
        storage.copy(item.location, storage.join(location, item.name))
