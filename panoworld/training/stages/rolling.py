"""Rolling Forcing: distribution matching on the end of flights that are longer than the teacher's clips."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Self

import torch

from panoworld.generation.bundle import Bundle
from panoworld.models.codecs import Codec
from panoworld.settings import FRAMES_PER_LATENT
from panoworld.training.samples import Batch, SampleRandomness
from panoworld.training.settings import TrainingSettings
from panoworld.training.stages.dmd import Dmd


class Rolling(Dmd):
    _codec: Callable[[torch.device], Codec]
    """Not a submodule, which ZeRO would partition."""
    _clip_latents: int

    @classmethod
    def load(cls, bundle: Bundle, settings: TrainingSettings) -> Self:
        stage = super().load(bundle, settings)
        stage._codec = functools.cache(bundle.load_codec)
        stage._clip_latents = bundle.config.clip.frames // FRAMES_PER_LATENT + 1
        return stage

    def student_clip(self, batch: Batch, random: SampleRandomness, update: int) -> Batch:
        assert batch.centres is not None
        start = batch.latents.shape[2] - self._clip_latents
        flown = self.roll_out(batch, random, update, first_scored=start + 1).latents
        # The teacher knows only clips that begin with a still.
        with torch.no_grad(), self.model.autocast(flown.device):
            codec = self._codec(flown.device)
            still = codec.encode(codec.decode(flown[:, :, : start + 1])[:, :, -1:]).float()
        latents = torch.cat([still, flown[:, :, start + 1 :]], dim=2)
        return replace(batch, latents=latents, centres=batch.centres[:, start:], noise=batch.noise[:, :, start:])
