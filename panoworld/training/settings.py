"""What a training stage computes. Where it runs is no part of this."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from panoworld.settings import Seed, Settings

StageName = Literal["pretrain", "panorama", "action", "memory", "joint"]


class TrainingSettings(Settings):
    stage: StageName
    updates: int = Field(1000, ge=1, description="Optimiser steps.")
    epochs: float | None = Field(None, gt=0, description="Passes over the windows, in place of `updates`.")
    batch_size: int = Field(4, ge=1, description="Clips in one update, over all workers and accumulation.")
    learning_rate: float = Field(1e-4, gt=0)
    warmup_updates: int = Field(0, ge=0)
    decay_share: float = Field(0.0, ge=0, le=1, description="The last part of the run, over which the rate falls to 0.")
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = Field(0.0, ge=0)
    gradient_clip: float = Field(1.0, gt=0)
    shift: float = Field(5.0, gt=0, description="σ = shift·u / (1 + (shift − 1)·u) for uniform u.")
    caption_dropout: float = Field(0.1, ge=0, le=1)
    pair_updates: int = Field(0, ge=0, description="Memory stage: the first updates, which train on frame pairs.")
    seed: Seed = 0

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs is not None and "updates" in self.model_fields_set:
            raise ValueError("`updates` and `epochs` are both given: set `epochs` to null to count in updates")
        return self

    def for_windows(self, count: int) -> Self:
        """With `epochs` turned into updates."""
        if self.epochs is None:
            return self
        return self.model_copy(update={"updates": math.ceil(self.epochs * count / self.batch_size), "epochs": None})

    def rate_at(self, update: int) -> float:
        rising = (update + 1) / (self.warmup_updates + 1)
        falling = (self.updates - update) / (self.decay_share * self.updates) if self.decay_share else math.inf
        return self.learning_rate * min(1.0, rising, falling)


class WindowSettings(Settings):
    """How training windows are cut from clips."""

    random_starts: int = Field(1, ge=0, description="Windows with anchors from each clip that is longer than a window.")
    seed: Seed = 0
