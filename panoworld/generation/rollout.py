"""The student's chunk-by-chunk sampling over a KV cache. Flights and distillation share it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from panoworld.models.attention import KeysValues
from panoworld.models.settings import Chunking
from panoworld.models.sight import SINK, Cache, Chunk, Sight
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
    cache: Cache = field(default_factory=dict)
    flown: int = 0
    """Latent frames since the first."""

    @classmethod
    def start(
        cls, model: PanoTransformer, chunking: Chunking, text: Tensor, first: Tensor, centre: Tensor
    ) -> "Rollout":
        """From the latent frame `first` (B, channels, 1, h, w), seen at `centre` (B, 1, 3)."""
        rollout = cls(model, chunking, model.read_text(text), centre)
        rollout._remember(first, model.locate(rollout.text, first.shape[3:], centre), SINK)
        return rollout

    def extend(
        self, centres: Tensor, anchors: Anchors | None, noise: Callable[[], Tensor], steps: int = len(STUDENT_SIGMAS)
    ) -> Tensor:
        """The next chunk's latents, at `centres` (B, chunk, 3). Only the last of its `steps` takes a gradient."""
        cached = self.centres.shape[1]
        self.centres = torch.cat([self.centres, centres], dim=1)
        chunk = Chunk.after(range(1, cached), range(cached, self.centres.shape[1]), self.flown >= cached)
        latents = noise()
        given = self.model.locate(self.text, latents.shape[3:], self.centres, anchors)
        sight = Sight((chunk,), self.cache)
        for step, sigma in enumerate(STUDENT_SIGMAS[:steps]):
            noisy = torch.lerp(latents, noise(), sigma) if step else latents
            with torch.set_grad_enabled(torch.is_grad_enabled() and step == steps - 1):
                seam = self.model.seam_at(self.flown + step, noisy.shape[-1])
                latents = noisy - sigma * self.model(noisy, _timesteps(noisy, sigma), given, seam, sight)
        self._remember(latents, given, chunk)
        self.flown += centres.shape[1]
        return latents

    @torch.no_grad()
    def _remember(self, clean: Tensor, given: Conditioning, chunk: Chunk) -> None:
        written: dict[str, KeysValues] = {}
        self.model(clean, _timesteps(clean, 0.0), given, sight=Sight((chunk,), self.cache, written))
        frames = self.centres.shape[1]
        oldest = max(1, frames - self.chunking.window)

        def kept(features: Tensor) -> Tensor:
            per_frame = features.shape[1] // frames
            return torch.cat([features[:, :per_frame], features[:, oldest * per_frame :]], dim=1)

        # A new mapping, since a backward pass may yet recompute blocks against the old one.
        self.cache = {layer: KeysValues(*map(kept, written.pop(layer))) for layer in list(written)}
        self.centres = kept(self.centres)


def _timesteps(latents: Tensor, sigma: float) -> Tensor:
    return latents.new_full((len(latents), latents.shape[2]), PanoTransformer.TIMESTEPS * sigma)
