"""The training loop of every stage. It knows nothing of workers: an engine hides them."""

import itertools
import math
import time
from collections.abc import Iterator
from typing import Protocol

import torch
from torch import Tensor

from panoworld.errors import InputError
from panoworld.models.roles import adapter_of
from panoworld.training.samples import Batch
from panoworld.training.settings import TrainingSettings
from panoworld.training.stages.stage import Stage


class Diverged(InputError):
    def __init__(self, quantity: str, updates: int) -> None:
        super().__init__("training", f"{quantity} is not finite at update {updates}", "Lower the stage's learning_rate")
        self.args = quantity, updates  # what unpickling calls this with


class Engine(Protocol):
    optimizer: torch.optim.Optimizer
    accumulation: int
    """Batches that this process takes for one update."""

    def accumulate(self, batch: Batch, update: int) -> Tensor:
        """Add a batch's gradient, step the optimiser if that completes the update, and return the loss."""

    def mean_over_workers(self, value: Tensor) -> float: ...


def make_optimizer(stage: Stage) -> torch.optim.Optimizer:
    """With a group for the critic, if there is one."""
    groups: dict[bool, list[Tensor]] = {}
    for name, parameter in stage.trained_parameters().items():
        groups.setdefault(adapter_of(name) == "critic", []).append(parameter)
    settings, listed = stage.settings, [{"params": group, "of_critic": critic} for critic, group in groups.items()]
    return torch.optim.AdamW(listed, settings.learning_rate, settings.betas, weight_decay=settings.weight_decay)


def train(
    engine: Engine, batches: Iterator[Batch], settings: TrainingSettings, done: int = 0
) -> Iterator[tuple[int, dict[str, float]]]:
    """Run the updates after the first `done`. Yields the count so far and its metrics after each."""
    for update in range(done, settings.updates):
        began = time.perf_counter()
        for group in engine.optimizer.param_groups:
            group["lr"] = settings.rate_at(update, group["of_critic"])
        losses = [engine.accumulate(batch, update) for batch in itertools.islice(batches, engine.accumulation)]
        loss = engine.mean_over_workers(torch.stack(losses).mean())
        if not math.isfinite(loss):
            raise Diverged("the loss", update + 1)
        critic = settings.trains_critic(update)
        rate, seconds = settings.rate_at(update, critic), time.perf_counter() - began
        metrics = {"loss": loss, "learning_rate": rate, "seconds": seconds}
        yield update + 1, {f"critic_{name}" if critic else name: value for name, value in metrics.items()}


class PlainEngine:
    """One process and plain PyTorch."""

    accumulation = 1

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self.optimizer = make_optimizer(stage)
        for parameter in stage.trained_parameters().values():
            parameter.grad = torch.zeros_like(parameter)  # as ZeRO gives a parameter that an update does not use

    def accumulate(self, batch: Batch, update: int) -> Tensor:
        loss: Tensor = self._stage(batch, update)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._stage.trained_parameters().values(), self._stage.settings.gradient_clip)
        self.optimizer.step()
        self.optimizer.zero_grad(set_to_none=False)
        return loss.detach()

    def mean_over_workers(self, value: Tensor) -> float:
        return float(value)
