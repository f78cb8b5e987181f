"""The student's chunk-by-chunk sampling over a KV cache. Flights and distillation share it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from panoworld.models.attention import KeysValues
from panoworld.models.settings import Chunking
from panoworld.models.sight import SINK, Cache, Chunk, Sight, Written, map_caches
from panoworld.models.transformer import Anchors, Conditioning, PanoTransformer

STUDENT_SHIFT, STUDENT_SIGMAS = 5.0, (1.0, 15 / 16, 5 / 6, 5 / 8)
"""Four equal steps under that shift."""


@dataclass
class Rollout:
    model: PanoTransformer
    chunking: Chunking
    text: list[KeysValues]
    centres: Tensor
    """(B, cached frames, 3) in any fixed axes. Give float64 where a flight may go far."""
    cache: Cache = ()
    flown: int = 0
    """Latent frames since the first."""

    @classmethod
    def start(cls, model: PanoTransformer, chunking: Chunking, text: Tensor, first: Tensor, centre: Tensor) -> Rollout:
        """From the latent frame `first` (B, channels, 1, h, w), seen at `centre` (B, 1, 3)."""
        rollout = cls(model, chunking, model.read_text(text), centre)
        rollout._remember(first, centre, model.locate(rollout.text, first.shape[3:], centre), SINK)
        return rollout

    @classmethod
    def together(cls, rollouts: Sequence[Rollout]) -> Rollout:
        """As one batch. All must have the same `phase`."""
        if len(rollouts) == 1:
            return rollouts[0]

        def batched(*parts: Tensor) -> Tensor:
            return torch.cat(parts)

        blocks = zip(*(each.text for each in rollouts), strict=True)
        text = [KeysValues(*map(batched, *block, strict=True)) for block in blocks]
        cache = map_caches(batched, *(each.cache for each in rollouts))
        return replace(rollouts[0], text=text, centres=batched(*(each.centres for each in rollouts)), cache=cache)

    @property
    def phase(self) -> int:
        """Rollouts in the same phase attend alike, as all do once their windows slide."""
        return min(self.flown, self.chunking.window + 1)

    def catch_up(self, batch: Rollout, index: int) -> None:
        """Take this rollout's part of a `batch` that has made one more chunk."""
        if batch is not self:
            self.cache = map_caches(lambda features: features[index : index + 1].clone(), batch.cache)
            self.centres, self.flown = batch.centres[index : index + 1], self.flown + self.chunking.latents

    def extend(
        self,
        centres: Tensor,
        anchors: Anchors | None,
        noise: Callable[[], Tensor],
        steps: int = len(STUDENT_SIGMAS),
        correct: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        """The next chunk's latents, at `centres` (B, chunk, 3). Only the last of its `steps` takes a gradient."""
        cached = self.centres.shape[1]
        centres = torch.cat([self.centres, centres], dim=1)
        chunk = Chunk.after(range(1, cached), range(cached, centres.shape[1]), self.flown >= cached)
        latents = noise()
        given = self.model.locate(self.text, latents.shape[3:], centres, anchors)
        sight = Sight((chunk,), self.cache)
        for step, sigma in enumerate(STUDENT_SIGMAS[:steps]):
            noisy = torch.lerp(latents, noise(), sigma) if step else latents
            with torch.set_grad_enabled(torch.is_grad_enabled() and step == steps - 1):
                seam = self.model.seam_at(step, noisy.shape[-1])
                latents = noisy - sigma * self.model(noisy, _timesteps(noisy, sigma), given, seam, sight)
        latents = correct(latents) if correct else latents
        self._remember(latents, centres, given, chunk)
        self.flown += chunk.length
        return latents

    @torch.no_grad()
    def _remember(self, clean: Tensor, centres: Tensor, given: Conditioning, chunk: Chunk) -> None:
        """`centres` are the cached frames' and then the chunk's. Nothing changes unless all succeeds."""
        written: Written = []
        self.model(clean, _timesteps(clean, 0.0), given, sight=Sight((chunk,), self.cache, written))
        oldest = max(1, centres.shape[1] - self.chunking.window)

        def kept(*parts: Tensor) -> Tensor:
            per_frame = parts[-1].shape[1] // chunk.length
            sink, *later = (frame for part in parts for frame in part.split(per_frame, dim=1))
            return torch.cat([sink, *later[oldest - 1 :]], dim=1)

        # A new cache, since a backward pass may yet recompute blocks against the old one.
        self.cache = map_caches(kept, *filter(None, (self.cache, written)))
        self.centres = torch.cat([centres[:, :1], centres[:, oldest:]], dim=1)


def _timesteps(latents: Tensor, sigma: float) -> Tensor:
    return latents.new_full((len(latents), latents.shape[2]), PanoTransformer.TIMESTEPS * sigma)
