"""The light decoder learns to give what the base's own decoder gives."""

import functools
from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor

from panoworld.generation.bundle import Bundle
from panoworld.models.codecs import Codec
from panoworld.models.light_decoder import LightDecoder
from panoworld.models.settings import Precision
from panoworld.training.samples import Batch
from panoworld.training.settings import TrainingSettings
from panoworld.training.stages.stage import Stage, spherical_mean

_LATENTS = 5
"""Of each window. The light decoder looks back fewer than four."""
_LATENT_ERROR = 0.1
"""At most. Generated latents are not quite the encoder's."""


class DecoderDistillation(Stage):
    model: LightDecoder

    def __init__(self, model: LightDecoder, codec: Callable[[torch.device], Codec], settings: TrainingSettings) -> None:
        super().__init__()
        # The codec is not a submodule, which ZeRO would partition.
        self.model, self._codec, self.settings, self._bf16 = model, functools.cache(codec), settings, False

    @classmethod
    def load(cls, bundle: Bundle, settings: TrainingSettings) -> Self:
        if (model := bundle.load_light_decoder()) is not None:
            settings = settings.model_copy(update={"decoder": bundle.config.light_decoder})
        else:
            torch.manual_seed(settings.seed)
            model = LightDecoder(bundle.shape.latent_channels, bundle.shape.latent_side, settings.decoder)
        return cls(model.requires_grad_(True), bundle.load_codec, settings)

    def configure(self, precision: Precision, recompute_share: float, compiled: bool = False) -> None:
        self._bf16 = precision == "bf16"

    def bundle_settings(self) -> dict[str, Any]:
        return {"light_decoder": self.settings.decoder}

    def forward(self, batch: Batch, _update: int) -> Tensor:
        errors = _LATENT_ERROR * batch.uniform.view(-1, 1, 1, 1, 1) * batch.noise
        latents = (batch.latents + errors)[:, :, :_LATENTS]
        with torch.autocast(latents.device.type, torch.bfloat16, self._bf16):
            with torch.no_grad():
                wanted = self._codec(latents.device).decode(latents)
            video: Tensor = self.model(latents, {})
        return spherical_mean((video.float() - wanted).abs())
