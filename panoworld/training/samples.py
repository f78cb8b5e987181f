"""Encoded training windows: how they are made, stored and gathered into batches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from safetensors.torch import load, save
from torch import Tensor

from panoworld.arrays import Floats, Pixels
from panoworld.models.codecs import Codec, encode_stills, pixels_to_video
from panoworld.models.text import pad_embeddings
from panoworld.models.transformer import Anchors
from panoworld.settings import FRAMES_PER_LATENT
from panoworld.training.order import Sample
from panoworld.training.windows import Window


@torch.inference_mode()
def encode_window(
    codec: Codec, frames: Pixels, positions: Floats | None, window: Window, device: torch.device
) -> bytes:
    """A window of a clip as safetensors. `positions` (frames, 3) are in the clip's own axes."""
    span = slice(window.start, window.start + window.frames)
    tensors = {"latents": codec.encode(pixels_to_video(frames[span], device))[0].half()}
    if positions is not None:
        local = torch.tensor(positions - positions[window.start], dtype=torch.float32)
        tensors["centres"] = local[span][::FRAMES_PER_LATENT]
        if anchors := list(window.anchors):
            tensors["anchor_latents"] = encode_stills(codec, frames[anchors], device)[0].half()
            tensors["anchor_centres"] = local[anchors]
    return save({name: tensor.contiguous().cpu() for name, tensor in tensors.items()})


def serialise_text(embedding: Tensor) -> bytes:
    return save({"text": embedding.contiguous().cpu()})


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

    @classmethod
    def collate(cls, samples: Sequence[Sample], text_tokens: int, device: torch.device) -> "Batch":
        """Each sample is turned by a random yaw, frames and poses together, and given its noise."""
        rows = [_augment(load(sample.window), torch.Generator().manual_seed(sample.seed)) for sample in samples]
        shared = set.intersection(*map(set, rows))
        stacked = {name: torch.stack([row[name] for row in rows]).to(device, torch.float32) for name in shared}
        text = pad_embeddings([load(sample.text)["text"] for sample in samples], text_tokens).to(device)
        anchors = Anchors(stacked["anchor_latents"], stacked["anchor_centres"]) if "anchor_latents" in shared else None
        return cls(stacked["latents"], text, stacked.get("centres"), anchors, stacked["noise"], stacked["uniform"])


def turn_window(tensors: dict[str, Tensor], columns: int) -> dict[str, Tensor]:
    """The same flight filmed by a camera turned left by `columns` latent columns, so that the picture slides right."""
    angle = 2 * math.pi * columns / tensors["latents"].shape[-1]
    cos, sin = math.cos(angle), math.sin(angle)
    new_axes = torch.tensor([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return {
        name: tensor @ new_axes if name.endswith("centres") else tensor.roll(columns, dims=-1)
        for name, tensor in tensors.items()
    }


def _augment(tensors: dict[str, Tensor], rng: torch.Generator) -> dict[str, Tensor]:
    shape = tensors["latents"].shape
    turned = turn_window(tensors, int(torch.randint(shape[-1], (), generator=rng)))
    return turned | {"noise": torch.randn(shape, generator=rng), "uniform": torch.rand((), generator=rng)}
