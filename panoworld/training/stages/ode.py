"""Causal Forcing, stage 2: from a state on the causal model's ODE path, the student learns where that path ends."""

import torch
from torch import Tensor

from panoworld.generation.rollout import STUDENT_SIGMAS
from panoworld.training.samples import Batch
from panoworld.training.stages.stage import by_frame, spherical_mean
from panoworld.training.stages.student import StudentStage


class Ode(StudentStage):
    def forward(self, batch: Batch, _update: int) -> Tensor:
        assert batch.ode_states is not None
        end, length = batch.ode_states[:, -1], self.settings.chunking.latents
        drawn = batch.randomness().uniform(end.shape[2] // length) * len(STUDENT_SIGMAS)
        steps = drawn.long().repeat_interleave(length, dim=1)
        noisy = torch.take_along_dim(batch.ode_states, by_frame(steps)[:, None], dim=1)[:, 0]
        sigmas = end.new_tensor(STUDENT_SIGMAS)[steps]
        predicted = noisy - by_frame(sigmas) * self.forced_velocity(batch, noisy, sigmas)
        return spherical_mean((predicted - end).square())
