"""What every stage is: a choice of parameters, and a flow-matching loss over the frozen rest."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from panoworld.geometry.sphere import latitude_weights
from panoworld.models.transformer import Anchors, PanoTransformer
from panoworld.training.samples import Batch
from panoworld.training.settings import TrainingSettings

_TIMESTEPS = 1000


class Stage(nn.Module, ABC):
    """Called with a batch and the number of the update, a stage returns its loss."""

    merges_lora = True

    def __init__(self, model: PanoTransformer, settings: TrainingSettings) -> None:
        super().__init__()
        self.model, self.settings = model, settings
        torch.manual_seed(settings.seed)
        self.unfreeze()

    @abstractmethod
    def unfreeze(self) -> None:
        """Add this stage's part to the model, and let it alone take gradients."""

    def trained_parameters(self) -> dict[str, nn.Parameter]:
        return {name: parameter for name, parameter in self.model.named_parameters() if parameter.requires_grad}

    def flow_loss(
        self, batch: Batch, centres: Tensor | None = None, anchors: Anchors | None = None, given_frames: int = 1
    ) -> Tensor:
        """Latitude-weighted error of the velocity ε − x₀. The first `given_frames` stay clean and take no loss."""
        clean, shift = batch.latents, self.settings.shift
        frames, height, width = clean.shape[2:]
        sigma = shift * batch.uniform / (1 + (shift - 1) * batch.uniform)
        sigmas = sigma[:, None] * (torch.arange(frames, device=clean.device) >= given_frames)
        noisy = torch.lerp(clean, batch.noise, sigmas[:, None, :, None, None])
        with self.model.autocast(clean.device):
            conditioning = self.model.condition(batch.text, (height, width), centres, anchors)
            velocity: Tensor = self.model(noisy, _TIMESTEPS * sigmas, conditioning)
        errors = (velocity.float() - (batch.noise - clean))[:, :, given_frames:].square()
        return (errors * errors.new_tensor(latitude_weights(height))[:, None]).mean()
