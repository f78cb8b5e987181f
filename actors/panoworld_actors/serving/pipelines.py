"""The versions of the model that one replica holds."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from panoworld.errors import InputError
from panoworld.generation.flight_plan import plan_flight
from panoworld.imports import heavy_imports
from panoworld_actors.serving.releases import Release
from panoworld_actors.serving.settings import ServingSettings

if TYPE_CHECKING:
    from panoworld.generation.pipeline import PanoWorldPipeline

Loader = Callable[[Release, ServingSettings], "PanoWorldPipeline"]
_UNUSED_SECONDS = 60


def load_and_fly(release: Release, settings: ServingSettings) -> PanoWorldPipeline:
    """A short flight warms the pipeline up, and shows up a model that loads but cannot work."""
    with heavy_imports():
        from panoworld.generation.pipeline import PanoWorldPipeline

    pipeline = PanoWorldPipeline.from_pretrained(
        release.location, settings.base, settings.device, settings.precision, settings.tuning
    )
    config, fix = pipeline.config, "Serve another version"
    if not all(weight.isfinite().all() for weight in pipeline.transformer.parameters()):
        raise InputError(release.origin, "has weights that are not finite", fix)
    photo = np.random.default_rng(0).integers(
        256, size=(config.default_height, 2 * config.default_height, 3), dtype=np.uint8
    )
    brief = settings.applied_to(config.sampling).model_copy(update={"steps": 2, "refine_boundary": False})
    frames, prompts = 2, [""]
    if settings.tuning.compile and config.causal:  # no client should wait for the compiler, which a full window starts
        frames += config.chunk_frames * (config.causal.window // config.causal.latents + 1)
    elif settings.tuning.compile:  # and so does each of a second clip, which has memory, and a prompt's guidance
        frames, prompts = frames + config.chunk_frames, ["", "a place"]
    plan = plan_flight("forward", frames, config.clip)
    samples = [list(pipeline.fly(photo, plan, prompt, sampling=brief, generator=0))[-1] for prompt in prompts]
    if config.causal:  # a flight may have a decoder of its own
        samples.append(pipeline.start_flight(photo).advance(np.zeros((config.chunk_frames, 3))))
    if any(sample.min() == sample.max() for sample in samples):
        raise InputError(release.origin, "makes blank frames", fix)
    return pipeline


class Pipelines:
    """Used from one thread. Two versions are held only while work for both keeps coming."""

    def __init__(self, load: Loader, settings: ServingSettings) -> None:
        self._load, self._settings = load, settings
        self._held: dict[Release, PanoWorldPipeline] = {}
        self._used_at: dict[Release, float] = {}

    def get(self, release: Release) -> PanoWorldPipeline:
        if release in self._held:
            spare = [other for other in self._held if time.monotonic() - self._used_at[other] > _UNUSED_SECONDS]
        else:  # the one used last stays, since the load may fail
            spare = sorted(self._held, key=self._used_at.__getitem__)[:-1]
        for other in set(spare) - {release}:
            del self._held[other], self._used_at[other]
        if release not in self._held:
            self._held[release] = self._load(release, self._settings)
        self._used_at[release] = time.monotonic()
        return self._held[release]
