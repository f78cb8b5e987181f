"""Fitting FAED's autoencoder and NIQE's statistics to a dataset."""

import functools

import numpy as np

from panoworld import storage
from panoworld.evaluation.settings import ReferenceSettings
from panoworld.imports import heavy_imports
from panoworld_actors.datasets import as_clips, open_dataset, read_frames
from panoworld_actors.jobs import run_once

_FRAMES_OF_A_CLIP = 4


def fit_references(dataset: str, height: int | None, location: str, settings: ReferenceSettings) -> None:
    """To the training clips, or if there are none to the test clips, at `height` or else at their own."""
    run_once(functools.partial(_fit, dataset, height, location, settings))


def _fit(dataset: str, height: int | None, location: str, settings: ReferenceSettings) -> None:
    with heavy_imports():
        from panoworld.evaluation.references import References

    version, rng = open_dataset(dataset), np.random.default_rng(settings.seed)
    chosen = list(as_clips(version.index("train") or version.index(), settings.frames // _FRAMES_OF_A_CLIP))
    videos = (read_frames(version.root, clip.id, height or chosen[0].height) for clip in chosen)
    frames = np.concatenate([rng.choice(video, _FRAMES_OF_A_CLIP, replace=False) for video in videos])
    storage.write_bytes(location, References.fit(frames, settings).to_bytes())
