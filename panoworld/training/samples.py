"""Encoded training windows: how they are made, stored and gathered into batches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from safetensors.torch import load, save
from scipy.spatial.transform import Rotation
from torch import Tensor

from panoworld.arrays import Floats, Pixels
from panoworld.geometry.sphere import rotate_panorama
from panoworld.models.codecs import Codec, encode_stills, pixels_to_video
from panoworld.models.text import pad_embeddings
from panoworld.models.transformer import Anchors
from panoworld.settings import FRAMES_PER_LATENT
from panoworld.training.order import Sample
from panoworld.training.windows import Window

FIXED_HEADING = "fixed_heading"
"""Marks a stored window that may not be turned."""


@torch.inference_mode()
def encode_window(
    codec: Codec, frames: Pixels, positions: Floats | None, window: Window, device: torch.device
) -> bytes:
    """A window of a clip as safetensors. `positions` (frames, 3) are in the clip's own axes."""
    span = list(window.frames)
    video, tensors = frames[span], {}
    if window.spin:
        turns = Rotation.from_rotvec(np.outer(np.arange(len(span)), window.spin), degrees=True)
        video = np.stack([rotate_panorama(frame, turns[index]) for index, frame in enumerate(video)])
        tensors["turns"] = torch.tensor(turns.as_matrix()[::FRAMES_PER_LATENT], dtype=torch.float32)
    tensors["latents"] = codec.encode(pixels_to_video(video, device))[0].half()
    if positions is not None:
        local = torch.tensor(positions - positions[span[0]], dtype=torch.float32)
        tensors["centres"] = local[span][::FRAMES_PER_LATENT]
        if anchors := list(window.anchors):
            tensors["anchor_latents"] = encode_stills(codec, frames[anchors], device)[0].half()
            tensors["anchor_centres"] = local[anchors]
    return serialise(tensors)


def serialise(tensors: dict[str, Tensor]) -> bytes:
    return save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()})


def serialise_text(embedding: Tensor) -> bytes:
    return serialise({"text": embedding})


@dataclass(frozen=True)
class Batch:
    latents: Tensor
    """(B, channels, frames, h, w)."""
    text: Tensor
    centres: Tensor | None
    """(B, frames, 3), if every sample has poses."""
    anchors: Anchors | None
    noise: Tensor
    uniform: Tensor
    """(B,) in [0, 1), from which a stage makes its noise level."""
    seeds: tuple[int, ...] = (0,)
    """One for each sample."""
    no_text: Tensor | None = None
    ode_states: Tensor | None = None
    """(B, states, channels, frames − 1, h, w): at each of the student's timesteps, and then at the end."""
    turns: Tensor | None = None
    """(B, frames, 3, 3), in windows whose camera turns."""

    def randomness(self) -> SampleRandomness:
        return SampleRandomness(self.seeds, self.latents.device)

    @classmethod
    def collate(cls, samples: Sequence[Sample], text_tokens: int, device: torch.device) -> Batch:
        """Each sample is turned by a random yaw, frames and poses together, and given its noise."""
        rows = [_augment(load(sample.window), torch.Generator().manual_seed(sample.seed)) for sample in samples]
        shared = set.intersection(*map(set, rows))
        stacked = {name: torch.stack([row[name] for row in rows]).to(device, torch.float32) for name in shared}

        def embedded(texts: list[bytes]) -> Tensor:
            return pad_embeddings([load(text)["text"] for text in texts], text_tokens).to(device)

        anchors = None
        if "anchor_latents" in shared:
            anchors = Anchors(stacked["anchor_latents"], stacked["anchor_centres"], stacked.get("anchors_used"))
        no_texts = [sample.no_text for sample in samples if sample.no_text]
        return cls(
            latents=stacked["latents"],
            text=embedded([sample.text for sample in samples]),
            centres=stacked.get("centres"),
            anchors=anchors,
            noise=stacked["noise"],
            uniform=stacked["uniform"],
            seeds=tuple(sample.seed for sample in samples),
            no_text=embedded(no_texts) if no_texts else None,
            ode_states=stacked.get("ode_states"),
            turns=stacked.get("turns"),
        )


class SampleRandomness:
    """Further random numbers for a batch. A sample's are the same whichever samples it is batched with."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self._generators, self._device = [torch.Generator().manual_seed(seed ^ 1) for seed in seeds], device

    def uniform(self, *shape: int) -> Tensor:
        """(B, *shape)."""
        return torch.stack([torch.rand(shape, generator=rng) for rng in self._generators]).to(self._device)

    def normal_like(self, batched: Tensor) -> Tensor:
        return torch.stack([torch.randn(batched.shape[1:], generator=rng) for rng in self._generators]).to(self._device)


def turn_window(tensors: dict[str, Tensor], columns: int) -> dict[str, Tensor]:
    """The same flight filmed by a camera turned left by `columns` latent columns, so that the picture slides right."""
    angle = 2 * math.pi * columns / tensors["latents"].shape[-1]
    cos, sin = math.cos(angle), math.sin(angle)
    new_axes = torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    rolled = {name: grid.roll(columns, -1) for name, grid in tensors.items() if name.endswith(("latents", "states"))}
    if "turns" in tensors:
        rolled["turns"] = new_axes.T @ tensors["turns"] @ new_axes
    return tensors | rolled | {name: tensor @ new_axes for name, tensor in tensors.items() if name.endswith("centres")}


def _augment(tensors: dict[str, Tensor], rng: torch.Generator) -> dict[str, Tensor]:
    shape = tensors["latents"].shape
    columns = int(torch.randint(shape[-1], (), generator=rng))
    turned = tensors if FIXED_HEADING in tensors else turn_window(tensors, columns)
    return turned | {"noise": torch.randn(shape, generator=rng), "uniform": torch.rand((), generator=rng)}
