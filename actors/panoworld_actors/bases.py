"""The untrained bundle that a recipe starts from."""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

from panoworld.generation.settings import OWN_BASE, ModelSettings
from panoworld.imports import heavy_imports
from panoworld.models.settings import SmallBase
from panoworld_actors.bundles import store_bundle
from panoworld_actors.datasets import read_frames, usable_clips
from panoworld_actors.jobs import run_once


def start_from_pretrained(location: str, settings: ModelSettings, base: str) -> None:
    run_once(functools.partial(_pin_base, location, settings, base))


def start_from_scratch(location: str, settings: ModelSettings, size: SmallBase, datasets: Sequence[str]) -> None:
    """Fit a codec to the training clips of `datasets`, and put it beside a random transformer."""
    run_once(functools.partial(_fit_base, location, settings, size, datasets))


def _pin_base(location: str, settings: ModelSettings, base: str) -> None:
    with heavy_imports():
        from panoworld.generation.bundle import Bundle

    with tempfile.TemporaryDirectory() as folder:
        store_bundle(Bundle.create(Path(folder), settings, base).folder, location)


def _fit_base(location: str, settings: ModelSettings, size: SmallBase, datasets: Sequence[str]) -> None:
    with heavy_imports():
        from panoworld.generation.bundle import Bundle
        from panoworld.models.small_base import write_small_base

    shape, clips = settings.clip, []
    for dataset in datasets:
        root, records = usable_clips(dataset, "train", shape.frames, most=-(-size.codec_clips // len(datasets)))
        clips += [read_frames(root, clip.id, shape.height)[: shape.frames] for clip in records]
    with tempfile.TemporaryDirectory() as folder:
        write_small_base(Path(folder, OWN_BASE), size, clips)
        store_bundle(Bundle.create(Path(folder), settings).folder, location)
