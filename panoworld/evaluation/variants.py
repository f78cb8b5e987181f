"""A model's flight, and the baselines and ablations that it is compared with. All share one seed."""

import contextlib
import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import nn

from panoworld.arrays import Floats, Pixels
from panoworld.evaluation.scoring import MODEL, UNREFINED
from panoworld.evaluation.settings import ABLATIONS, Variant
from panoworld.generation.flight_plan import plan_flight
from panoworld.generation.memory import ViewBank
from panoworld.generation.pipeline import PanoWorldPipeline
from panoworld.generation.settings import Sampling
from panoworld.models.transformer import Anchors

_PLAIN = {"refine_boundary": False, "align_latents": False}
_SAMPLING: dict[str, dict[str, bool]] = {
    **dict.fromkeys((UNREFINED, *ABLATIONS), _PLAIN),
    "aligned": {"refine_boundary": False, "align_latents": True},
    "refined_aligned": {"refine_boundary": True, "align_latents": True},
}


class _RandomViews(ViewBank):
    """Recalls past views that have nothing to do with the positions it gives for them."""

    def recall(self, path: Floats, device: torch.device, not_within: float = 0.0) -> Anchors | None:
        if (anchors := super().recall(path, device, not_within)) is None:
            return None
        rng = np.random.default_rng(len(self))
        views = [self.views[index] for index in rng.integers(len(self), size=self._rule.count)]
        turned = [view.roll(int(rng.integers(view.shape[-1])), dims=-1) for view in views]
        return replace(anchors, latents=torch.cat(turned, dim=2).to(anchors.latents))


@dataclass(frozen=True)
class Flyer:
    pipeline: PanoWorldPipeline
    sampling: Sampling

    def fly(
        self, photo: Pixels, positions: Floats, prompt: str, seed: int, compare: Iterable[Variant]
    ) -> dict[str, Pixels]:
        """The model's video, each variant's, and the unrefined one. Those that come to the same are flown once."""

        @functools.cache
        def flown(sampling: Sampling, change: str | None) -> Pixels:
            plan = plan_flight(-positions if change == "reversed" else positions, None, self.pipeline.config.clip)
            with self._altered(change):
                return np.stack(list(self.pipeline.fly(photo, plan, prompt, sampling=sampling, generator=seed)))

        videos = {}
        for name in (MODEL, *compare, UNREFINED):
            if name != "repeat":
                sampling = self.pipeline.config.in_effect(self.sampling.model_copy(update=_SAMPLING.get(name)))
                videos[name] = flown(sampling, name if name in ("reversed", *ABLATIONS) else None)
        return videos

    def _altered(self, variant: str | None) -> contextlib.AbstractContextManager[None]:
        if variant in ("no_dprc", "no_gma"):
            return _swapped(self.pipeline.transformer, variant.removeprefix("no_"), nn.ModuleList())
        if variant == "random_memory":
            return _swapped(self.pipeline, "new_view_bank", _RandomViews)
        return contextlib.nullcontext()


@contextlib.contextmanager
def _swapped(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)
