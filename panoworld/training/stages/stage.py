"""What every stage is: a choice of parameters, and a loss over the frozen rest."""

from abc import ABC, abstractmethod
from typing import Any, Self

import torch
from torch import Tensor, nn

from panoworld.generation.bundle import Bundle
from panoworld.geometry.sphere import latitude_weights
from panoworld.models.settings import Precision
from panoworld.models.transformer import Anchors, PanoTransformer
from panoworld.training.samples import Batch
from panoworld.training.settings import TrainingSettings
from panoworld.training.wear import worn


class Stage(nn.Module, ABC):
    """Called with a batch and the number of the update, a stage returns its loss."""

    model: nn.Module
    settings: TrainingSettings

    @classmethod
    @abstractmethod
    def load(cls, bundle: Bundle, settings: TrainingSettings) -> Self: ...

    @abstractmethod
    def configure(self, precision: Precision, recompute_share: float, compiled: bool = False) -> None: ...

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def bundle_settings(self) -> dict[str, Any]:
        """What the trained bundle must record of this stage's choices."""
        return {}


class FlowStage(Stage):
    """A stage that trains the transformer."""

    model: PanoTransformer
    merges_lora = True

    def __init__(self, model: PanoTransformer, settings: TrainingSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        torch.manual_seed(settings.seed)
        self.unfreeze()

    @classmethod
    def load(cls, bundle: Bundle, settings: TrainingSettings) -> Self:
        return cls(bundle.load_transformer(cls.merges_lora), settings)

    @abstractmethod
    def unfreeze(self) -> None:
        """Add this stage's part to the model, and let it alone take gradients."""

    def configure(self, precision: Precision, recompute_share: float, compiled: bool = False) -> None:
        self.model.recompute_share = recompute_share
        if compiled:
            self.model.use_compiler()
        if precision == "bf16":
            self.model.use_bf16()

    def sigma(self, uniform: Tensor) -> Tensor:
        return shifted(uniform, self.settings.shift)

    def flow_loss(
        self, batch: Batch, centres: Tensor | None = None, anchors: Anchors | None = None, given_frames: int = 1
    ) -> Tensor:
        """The error of the velocity ε − x₀. The first `given_frames` take no noise and no loss."""
        clean = batch.latents
        sigmas = after(given_frames, self.sigma(batch.uniform), clean.shape[2])
        noisy = torch.lerp(clean, batch.noise, by_frame(sigmas))
        if anchors is not None and given_frames and self.settings.wear:
            amounts = self.settings.wear * batch.randomness().uniform(3)
            noisy[:, :, :1] = worn(clean[:, :, :1], amounts, batch.noise[:, :, :1])
        conditioning = self.model.condition(batch.text, clean.shape[3:], centres, anchors, batch.turns)
        velocity = self.model(noisy, self.model.TIMESTEPS * sigmas, conditioning)
        return spherical_mean((velocity - (batch.noise - clean))[:, :, given_frames:].square())


def shifted(uniform: Tensor, shift: float) -> Tensor:
    return shift * uniform / (1 + (shift - 1) * uniform)


def after(given_frames: int, sigma: Tensor, frames: int) -> Tensor:
    """Noise levels (B, frames): zero for the given frames, and then `sigma` (B,)."""
    return sigma[:, None] * (torch.arange(frames, device=sigma.device) >= given_frames)


def by_frame(values: Tensor) -> Tensor:
    """(B, frames), to multiply latents by."""
    return values[:, None, :, None, None]


def spherical_mean(errors: Tensor) -> Tensor:
    """With each row of (…, rows, columns) weighted by its area."""
    return (errors * errors.new_tensor(latitude_weights(errors.shape[-2]))[:, None]).mean()
