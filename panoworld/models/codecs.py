"""Video to latents and back, whichever autoencoder the base has."""

import functools
import json
from pathlib import Path
from typing import Any, Protocol

import torch
from diffusers import AutoencoderKLWan
from diffusers.models.autoencoders.autoencoder_kl_wan import WanCausalConv3d, unpatchify
from torch import Tensor, nn
from torch.nn import functional

from panoworld.arrays import Pixels
from panoworld.models.light_decoder import DecoderState
from panoworld.models.patch_codec import PatchCodec

_FIRST_FRAME_MARK = "Rep"


class Decoder(Protocol):
    """Video is (B, 3, 4n+1, H, W) in [−1, 1]. Latents are normalised, (B, channels, n+1, H/scale, W/scale)."""

    def decode(self, latents: Tensor, state: DecoderState | None = None) -> Tensor:
        """With a `state`, the latents carry on from those that were decoded with it before."""


class Codec(Decoder, Protocol):
    def encode(self, video: Tensor) -> Tensor: ...


class WanCodec:
    def __init__(self, vae: AutoencoderKLWan, wrap: bool) -> None:
        self.vae = vae
        self._mean, self._deviation = (
            torch.tensor(values, device=vae.device).view(1, -1, 1, 1, 1)
            for values in (vae.config.latents_mean, vae.config.latents_std)
        )
        self._cache_slots = sum(isinstance(module, WanCausalConv3d) for module in vae.decoder.modules())
        if wrap:
            _pad_longitude_circularly(vae)

    def encode(self, video: Tensor) -> Tensor:
        latents: Tensor = self.vae.encode(video).latent_dist.mode()
        return (latents - self._mean) / self._deviation

    def decode(self, latents: Tensor, state: DecoderState | None = None) -> Tensor:
        state = {} if state is None else state
        # diffusers' cache has a slot for each causal convolution, and marks some with a word after the first frame.
        cache = [state.get(str(slot)) for slot in range(self._cache_slots)]
        kept: list[Any] = [_FIRST_FRAME_MARK if held is not None and not held.numel() else held for held in cache]
        latents = self.vae.post_quant_conv(latents * self._deviation + self._mean)
        pieces = [
            self.vae.decoder(latent, feat_cache=kept, feat_idx=[0], first_chunk=kept[0] is None)
            for latent in latents.split(1, dim=2)
        ]
        for slot, held in enumerate(kept):
            if held is not None:
                state[str(slot)] = latents.new_empty(0) if isinstance(held, str) else held
        video: Tensor = unpatchify(torch.cat(pieces, dim=2), self.vae.config.patch_size or 1)
        return video.clamp(-1, 1)


def load_codec(folder: Path, wrap: bool, device: torch.device) -> Codec:
    if json.loads((folder / "config.json").read_bytes())["_class_name"] == PatchCodec.__name__:
        codec: Codec = PatchCodec.from_pretrained(folder, use_safetensors=True).to(device)
        return codec
    return WanCodec(AutoencoderKLWan.from_pretrained(folder, use_safetensors=True).to(device), wrap)


def pixels_to_video(frames: Pixels, device: torch.device | None = None) -> Tensor:
    """(frames, H, W, 3) bytes as a batch of one video."""
    return torch.tensor(frames, device=device).permute(3, 0, 1, 2)[None] / 127.5 - 1


def video_to_pixels(video: Tensor) -> Pixels:
    return ((video[0] + 1) * 127.5).round().to(torch.uint8).permute(1, 2, 3, 0).contiguous().cpu().numpy()


def encode_stills(codec: Codec, frames: Pixels, device: torch.device) -> Tensor:
    """Latents (1, channels, frames, h, w) of frames that are each coded alone."""
    return codec.encode(pixels_to_video(frames, device).transpose(0, 2)).transpose(0, 2)


def _pad_longitude_circularly(vae: nn.Module) -> None:
    """Wan pads with zeros, which shows as a seam. Move the left and right padding into a hook that wraps."""
    module: Any
    for module in vae.modules():
        if isinstance(module, WanCausalConv3d):
            sides, module._padding = module._padding[:2], (0, 0, *module._padding[2:])
        elif isinstance(module, nn.ZeroPad2d):
            sides, module.padding = module.padding[:2], (0, 0, *module.padding[2:])
        elif isinstance(module, nn.Conv2d):
            sides, module.padding = (module.padding[1],) * 2, (int(module.padding[0]), 0)
        else:
            continue
        if any(sides):
            module.register_forward_pre_hook(functools.partial(_wrap_inputs, sides))


def _wrap_inputs(sides: tuple[int, int], _module: nn.Module, inputs: tuple[Tensor | None, ...]) -> tuple[Any, ...]:
    # A causal convolution's second input is its cache of earlier frames.
    return tuple(x if x is None else functional.pad(x, (*sides, *[0] * 2 * (x.ndim - 3)), "circular") for x in inputs)
