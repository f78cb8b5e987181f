"""What the stages that train the causal student share."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from panoworld.generation.bundle import Bundle
from panoworld.models.roles import Adapter, adapter_of, add_adapter, play
from panoworld.models.sight import Sight, teacher_forcing
from panoworld.models.transformer import Anchors
from panoworld.training.samples import Batch, SampleRandomness
from panoworld.training.settings import TrainingSettings
from panoworld.training.stages.stage import FlowStage
from panoworld.training.wear import worn

_ANCHORED_SHARE = 0.7
"""Of samples. The rest teach the student to fly where it has nothing to recall."""


class StudentStage(FlowStage):
    adapters: ClassVar[tuple[Adapter, ...]] = ("student",)

    @classmethod
    def load(cls, bundle: Bundle, settings: TrainingSettings) -> Self:
        chunking = bundle.config.causal or settings.chunking
        stage = super().load(bundle, settings.model_copy(update={"chunking": chunking}))
        for name in cls.adapters:
            stage.model.load_state_dict(bundle.read_adapter(name) or {}, strict=False)
        return stage

    def unfreeze(self) -> None:
        for name in self.adapters:
            add_adapter(self.model, name, self.settings.chunking.lora_rank)
        for path, parameter in self.model.named_parameters():
            parameter.requires_grad_(adapter_of(path) is not None)
        play(self.model, "student")

    def bundle_settings(self) -> dict[str, Any]:
        return {"causal": self.settings.chunking}

    def forced_velocity(self, batch: Batch, noisy: Tensor, sigmas: Tensor) -> Tensor:
        """For `noisy` frames 1, 2, … at `sigmas` (B, frames − 1), each chunk after the batch's latents before it."""
        assert batch.centres is not None
        chunking = self.settings.chunking
        clean, noised = teacher_forcing(batch.latents.shape[2], chunking)
        history = batch.latents[:, :, : -chunking.latents]
        centres = torch.cat([batch.centres[:, : -chunking.latents], batch.centres[:, 1:]], dim=1)
        sigmas = torch.cat([sigmas.new_zeros(len(sigmas), history.shape[2]), sigmas], dim=1)
        given = self.model.condition(batch.text, noisy.shape[3:], centres, batch.anchors)
        sequence, timesteps = torch.cat([history, noisy], dim=2), self.model.TIMESTEPS * sigmas
        velocity: Tensor = self.model(sequence, timesteps, given, sight=Sight(clean + noised))
        return velocity[:, :, history.shape[2] :]


def some_anchors(batch: Batch, random: SampleRandomness) -> Anchors:
    assert batch.anchors is not None
    return replace(batch.anchors, used=(random.uniform() < _ANCHORED_SHARE).float())


def as_in_flight(batch: Batch, wear: float, random: SampleRandomness) -> Batch:
    """With worn latents after the first, and anchors for some samples only."""
    anchors, amounts = some_anchors(batch, random), wear * random.uniform(3) * random.uniform(1)
    assert anchors.used is not None
    amounts[:, 2] *= anchors.used
    later = batch.latents[:, :, 1:]
    history = torch.cat([batch.latents[:, :, :1], worn(later, amounts, random.normal_like(later))], dim=2)
    return replace(batch, latents=history, anchors=anchors)
