"""Video to latents and back, whichever autoencoder the base has."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import torch
from diffusers import AutoencoderKLWan
from diffusers.models.autoencoders.autoencoder_kl_wan import CACHE_T, WanCausalConv3d, patchify, unpatchify
from torch import Tensor, nn

from panoworld.arrays import Pixels
from panoworld.models.compiling import for_each_shape
from panoworld.models.light_decoder import DecoderState
from panoworld.models.patch_codec import PatchCodec
from panoworld.models.settings import Precision, torch_dtype
from panoworld.models.wan_layers import replace_layers
from panoworld.settings import FRAMES_PER_LATENT

_FIRST_FRAME_MARK = "Rep"


class Decoder(Protocol):
    """Video is (B, 3, 4n+1, H, W) in [−1, 1]. Latents are normalised, (B, channels, n+1, H/scale, W/scale)."""

    def decode(self, latents: Tensor, state: DecoderState | None = None) -> Tensor:
        """With a `state`, the latents carry on from those that were decoded with it before."""


class Codec(Decoder, Protocol):
    def encode(self, video: Tensor) -> Tensor: ...

    def to(self, device: torch.device) -> Self: ...


class WanCodec:
    def __init__(self, vae: AutoencoderKLWan, wrap: bool, precision: Precision = "fp32") -> None:
        """It takes `vae` over. Whatever the precision within, videos and latents are fp32."""
        self._mean, self._deviation = (
            torch.tensor(values, device=vae.device).view(1, -1, 1, 1, 1)
            for values in (vae.config.latents_mean, vae.config.latents_std)
        )
        self._cache_slots = sum(isinstance(module, WanCausalConv3d) for module in vae.modules())
        self._dtype, self._patch = torch_dtype(precision), vae.config.patch_size or 1
        replace_layers(vae.requires_grad_(False), wrap)
        self.vae: Any = nn.Module.to(vae, self._dtype)
        self._recurring_step: Callable[..., Tensor] = _step

    def use_compiler(self) -> None:
        self._recurring_step = for_each_shape(_step)

    def to(self, device: torch.device) -> Self:
        self.vae, self._mean, self._deviation = (part.to(device) for part in (self.vae, self._mean, self._deviation))
        return self

    def encode(self, video: Tensor) -> Tensor:
        video, kept = patchify(video.to(self._dtype), self._patch), [None] * self._cache_slots
        groups = video.tensor_split(list(range(1, video.shape[2], FRAMES_PER_LATENT)), dim=2)
        moments = torch.cat([self._run(self.vae.encoder, group, kept) for group in groups], dim=2)
        latents: Tensor = self.vae.quant_conv(moments).chunk(2, dim=1)[0]
        return ((latents - self._mean) / self._deviation).contiguous()

    def decode(self, latents: Tensor, state: DecoderState | None = None) -> Tensor:
        state = {} if state is None else state
        # diffusers' cache has a slot for each causal convolution, and marks some with a word after the first frame.
        cache = [state.get(str(slot)) for slot in range(self._cache_slots)]
        kept: list[Any] = [
            None if held is None else held.to(self._dtype) if held.numel() else _FIRST_FRAME_MARK for held in cache
        ]
        latents = self.vae.post_quant_conv((latents * self._deviation + self._mean).to(self._dtype))
        pieces = [
            self._run(self.vae.decoder, latent, kept, first_chunk=kept[0] is None) for latent in latents.split(1, dim=2)
        ]
        for slot, held in enumerate(kept):
            if held is not None:
                state[str(slot)] = latents.new_empty(0) if isinstance(held, str) else held
        video: Tensor = unpatchify(torch.cat(pieces, dim=2), self._patch)
        return video.float().clamp(-1, 1)

    def _run(self, half: nn.Module, frames: Tensor, kept: list[Any], **options: bool) -> Tensor:
        """A video's first two steps have shapes of their own, which are not worth compiling."""
        if kept[0] is None or kept[0].shape[2] < CACHE_T:
            return _step(half, frames, kept, options)
        kept[:] = [held if held is None else _channels_last(held) for held in kept]
        return self._recurring_step(half, _channels_last(frames), kept, options)


def _step(half: nn.Module, frames: Tensor, kept: list[Any], options: dict[str, bool]) -> Tensor:
    result: Tensor = half(frames, feat_cache=kept, feat_idx=[0], **options)
    return result


def _channels_last(frames: Tensor) -> Tensor:
    """With the same strides whatever its source, even along axes of length one, so that it is compiled for once."""
    return frames.movedim(1, -1).reshape(-1).view(frames.movedim(1, -1).shape).movedim(-1, 1)


def load_codec(folder: Path, wrap: bool, device: torch.device, precision: Precision = "fp32") -> Codec:
    if json.loads((folder / "config.json").read_bytes())["_class_name"] == PatchCodec.__name__:
        codec: Codec = PatchCodec.from_pretrained(folder, use_safetensors=True).to(device)
        return codec
    return WanCodec(AutoencoderKLWan.from_pretrained(folder, use_safetensors=True).to(device), wrap, precision)


def pixels_to_video(frames: Pixels, device: torch.device | None = None) -> Tensor:
    """(frames, H, W, 3) bytes as a batch of one video."""
    return torch.tensor(np.ascontiguousarray(frames), device=device).permute(3, 0, 1, 2)[None] / 127.5 - 1


def video_to_pixels(video: Tensor) -> Pixels:
    return ((video[0] + 1) * 127.5).round().to(torch.uint8).permute(1, 2, 3, 0).contiguous().cpu().numpy()


def encode_stills(codec: Codec, frames: Pixels, device: torch.device) -> Tensor:
    """Latents (1, channels, frames, h, w) of frames that are each coded alone."""
    return codec.encode(pixels_to_video(frames, device).transpose(0, 2)).transpose(0, 2)
