"""Causal Forcing, stage 3: distribution matching, from the bidirectional teacher to the four-step student."""

import random as python_random
from dataclasses import replace

import torch
from torch import Tensor

from panoworld.generation.rollout import STUDENT_SIGMAS, Rollout
from panoworld.models.roles import play
from panoworld.training.samples import Batch, SampleRandomness
from panoworld.training.stages.stage import after, by_frame, spherical_mean
from panoworld.training.stages.student import StudentStage, some_anchors

_SCORED_SIGMAS = 0.02, 0.98


class Dmd(StudentStage):
    adapters = ("student", "critic")

    def forward(self, batch: Batch, update: int) -> Tensor:
        random = batch.randomness()
        batch = replace(batch, anchors=some_anchors(batch, random))
        if not self.settings.trains_critic(update):
            flown = self.student_clip(batch, random, update)
            drift = _row_error(flown.latents[:, :, 1:], batch.latents)
            return self._student_loss(flown) + self.settings.matching.row_weight * drift
        with torch.no_grad():
            flown = self.student_clip(batch, random, update)
        play(self.model, "critic")
        return self.flow_loss(flown, flown.centres, flown.anchors)

    def student_clip(self, batch: Batch, random: SampleRandomness, update: int) -> Batch:
        """The batch with the student's own flight in place of its latents."""
        return self.roll_out(batch, random, update, first_scored=1)

    def roll_out(self, batch: Batch, random: SampleRandomness, update: int, first_scored: int) -> Batch:
        """Frames before `first_scored` take no gradient."""
        assert batch.centres is not None
        # The same on every worker, since ZeRO-3 needs as many forwards on each.
        steps = python_random.Random(f"{self.settings.seed} {update}").randint(1, len(STUDENT_SIGMAS))
        play(self.model, "student")
        length, latents = self.settings.chunking.latents, [batch.latents[:, :, :1]]
        rollout = Rollout.start(self.model, self.settings.chunking, batch.text, latents[0], batch.centres[:, :1])
        like_a_chunk = batch.latents[:, :, :length]
        for start in range(1, batch.latents.shape[2], length):
            with torch.set_grad_enabled(torch.is_grad_enabled() and start >= first_scored):
                centres = batch.centres[:, start : start + length]
                latents.append(rollout.extend(centres, batch.anchors, lambda: random.normal_like(like_a_chunk), steps))
        return replace(batch, latents=torch.cat(latents, dim=2))

    def _student_loss(self, flown: Batch) -> Tensor:
        made = flown.latents[:, :, 1:]
        with torch.no_grad():
            play(self.model, "critic")
            critic = self._denoised(flown, flown.text)
            play(self.model, "teacher")
            teacher, guidance = self._denoised(flown, flown.text), self.settings.matching.guidance
            if guidance > 1:
                assert flown.no_text is not None
                teacher = torch.lerp(self._denoised(flown, flown.no_text), teacher, guidance)
            scale = (made - teacher).abs().mean(dim=(1, 2, 3, 4), keepdim=True)
            target = made - (critic - teacher) / scale.clamp(min=1e-6)
        play(self.model, "student")
        return spherical_mean((made - target).square()) / 2

    def _denoised(self, flown: Batch, text: Tensor) -> Tensor:
        """The bidirectional estimate of frames 1, 2, … after they are noised."""
        latents = flown.latents
        sigmas = after(1, self.sigma(flown.uniform).clamp(*_SCORED_SIGMAS), latents.shape[2])
        noisy = torch.lerp(latents, flown.noise, by_frame(sigmas))
        given = self.model.condition(text, latents.shape[3:], flown.centres, flown.anchors)
        estimate: Tensor = noisy - by_frame(sigmas) * self.model(noisy, self.model.TIMESTEPS * sigmas, given)
        return estimate[:, :, 1:]


def _row_error(made: Tensor, true: Tensor) -> Tensor:
    """Between the mean of each row in `made` and in the last frames of `true`. It leaves detail to the teacher.

    A critic resolves a drift in colour only after many updates, and until then its own errors cause one.
    """
    return spherical_mean((made - true[:, :, -made.shape[2] :]).mean(dim=4, keepdim=True).square()) / 2
