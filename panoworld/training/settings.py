"""What a training stage computes. Where it runs is no part of this."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from panoworld.models.settings import Chunking, LightDecoderShape
from panoworld.settings import ClipFrames, Seed, Settings

StageName = Literal["pretrain", "panorama", "action", "memory", "joint", "causal", "ode", "dmd", "rolling", "decoder"]
DISTILLING_STAGES: tuple[StageName, ...] = ("causal", "ode", "dmd", "rolling")
"""Those that train the student, in their order."""
_Decay = Annotated[float, Field(ge=0, lt=1)]


class Matching(Settings):
    """Distribution matching, in the `dmd` and `rolling` stages."""

    critic_updates: int = Field(5, ge=1, description="Before each of the student's. Both count as `updates`.")
    critic_learning_rate: float = Field(2e-6, gt=0)
    guidance: float = Field(4.0, ge=1, description="The teacher's.")
    row_weight: float = Field(0.0, ge=0, description="Of the error in each row's mean, against the true window.")


class TrainingSettings(Settings):
    stage: StageName
    updates: int = Field(1000, ge=1, description="Optimiser steps.")
    epochs: float | None = Field(None, gt=0, description="Passes over the windows, in place of `updates`.")
    batch_size: int = Field(4, ge=1, description="Clips in one update, over all workers and accumulation.")
    learning_rate: float = Field(1e-4, gt=0)
    warmup_updates: int = Field(0, ge=0)
    decay_share: float = Field(0.0, ge=0, le=1, description="The last part of the run, over which the rate falls to 0.")
    betas: tuple[_Decay, _Decay] = (0.9, 0.999)
    weight_decay: float = Field(0.0, ge=0)
    gradient_clip: float = Field(1.0, gt=0)
    shift: float = Field(5.0, gt=0, description="σ = shift·u / (1 + (shift − 1)·u) for uniform u.")
    caption_dropout: float = Field(0.1, ge=0, le=1)
    pair_updates: int = Field(0, ge=0, description="Memory stage: the first updates, which train on frame pairs.")
    wear: float = Field(0.0, ge=0, le=1, description="How far given frames are worn, as generated ones would be.")
    chunking: Chunking = Field(Chunking(), description="The first causal stage sets this for the model.")
    matching: Matching = Matching()
    decoder: LightDecoderShape = LightDecoderShape()
    seed: Seed = 0

    @model_validator(mode="before")
    @classmethod
    def _one_length(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if given.get("updates") is None:
            return {key: value for key, value in given.items() if key != "updates"}
        if given.get("epochs") is not None:
            raise ValueError("`updates` and `epochs` are both given: set one of them to null")
        return given

    def for_windows(self, count: int) -> Self:
        """With `epochs` turned into updates."""
        if self.epochs is None:
            return self
        return self.model_copy(update={"updates": math.ceil(self.epochs * count / self.batch_size), "epochs": None})

    def trains_critic(self, update: int) -> bool:
        turns = self.matching.critic_updates
        return self.stage in ("dmd", "rolling") and update % (turns + 1) < turns

    def rate_at(self, update: int, of_critic: bool = False) -> float:
        """Zero while it is the other role's turn."""
        if of_critic != self.trains_critic(update):
            return 0.0
        rising = (update + 1) / (self.warmup_updates + 1)
        falling = (self.updates - update) / (self.decay_share * self.updates) if self.decay_share else math.inf
        # Adam's second moment also averages the zero gradients of the other's turns, which would enlarge steps.
        cycle = range(self.matching.critic_updates + 1)
        share = sum(self.trains_critic(turn) == of_critic for turn in cycle) / len(cycle)
        peak = self.matching.critic_learning_rate if of_critic else self.learning_rate
        return peak * math.sqrt(share) * min(1.0, rising, falling)


class WindowSettings(Settings):
    """How training windows are cut from clips."""

    random_starts: int = Field(1, ge=0, description="Windows with anchors from each clip that is longer than a window.")
    paced: int = Field(0, ge=0, description="Windows from each posed clip that stop, slow down and turn back.")
    frames: ClipFrames | None = Field(None, description="Of a window, if not the model's: longer, for Rolling Forcing.")
    turning: float = Field(0.0, ge=0, le=45, description="For the ablation: put back up to this many degrees a frame.")
    seed: Seed = 0


class PairSettings(Settings):
    """The ODE pairs that the causal model makes for the student to start from."""

    pairs: int = Field(2000, ge=1)
    solver_steps: int = Field(48, ge=4, le=1000, multiple_of=4)
    guidance: float = Field(4.0, ge=1)
    wear: float = Field(0.0, ge=0, le=1, description="As in the causal stage.")
    caption_dropout: float = Field(0.1, ge=0, le=1)
    seed: Seed = 0
