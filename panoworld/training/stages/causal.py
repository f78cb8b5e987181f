"""Causal Forcing, stage 1: the student learns to denoise each chunk after true earlier ones."""

import torch
from torch import Tensor

from panoworld.training.samples import Batch
from panoworld.training.stages.stage import by_frame, spherical_mean
from panoworld.training.stages.student import StudentStage, as_in_flight


class Causal(StudentStage):
    def forward(self, batch: Batch, _update: int) -> Tensor:
        random, length = batch.randomness(), self.settings.chunking.latents
        clean, noise = batch.latents[:, :, 1:], batch.noise[:, :, 1:]
        sigmas = self.sigma(random.uniform(clean.shape[2] // length)).repeat_interleave(length, dim=1)
        noisy = torch.lerp(clean, noise, by_frame(sigmas))
        velocity = self.forced_velocity(as_in_flight(batch, self.settings.wear, random), noisy, sigmas)
        return spherical_mean((velocity - (noise - clean)).square())
