"""The one forward that training and sampling share, written over the submodules of diffusers' Wan transformer."""

from dataclasses import dataclass
from typing import Any

import torch
from diffusers import WanTransformer3DModel
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from panoworld.models.attention import KeysValues, attend, split_heads
from panoworld.models.branches import MemoryAugmentation, RayConditioning
from panoworld.models.rays import RayEncoding
from panoworld.models.rotary import backbone_phases, rotate
from panoworld.models.settings import Architecture

BRANCHES = {"dprc": RayConditioning, "gma": MemoryAugmentation}
_FP32_PARTS = {"time_embedder", "scale_shift_table", "norm2"}


@dataclass(frozen=True)
class Anchors:
    """Past views, each encoded as a still image."""

    latents: Tensor
    """(B, channels, anchors, height, width)."""
    centres: Tensor
    """(B, anchors, 3), in the same axes as the clip's camera centres."""


@dataclass(frozen=True)
class Conditioning:
    """All that stays the same from one denoising step to the next. Lists have an entry for each block."""

    text: list[KeysValues]
    rays: RayEncoding | None
    memory: list[KeysValues] | None


class PanoTransformer(nn.Module):
    def __init__(self, backbone: WanTransformer3DModel, architecture: Architecture) -> None:
        super().__init__()
        self.backbone = backbone
        self.architecture = architecture
        self.dprc, self.gma = nn.ModuleList(), nn.ModuleList()
        self.recompute_share = 0.0
        """The share of blocks that run again in the backward pass, in place of keeping their activations."""
        self._bf16 = False
        self._heads, self._head_size = backbone.config.num_attention_heads, backbone.config.attention_head_dim
        self.patch: int = backbone.config.patch_size[-1]

    def add_branch(self, name: str) -> nn.ModuleList:
        """Give every block a `dprc` or `gma` branch, unless it has one."""
        layers: nn.ModuleList = getattr(self, name)
        if not layers:
            shape = (self._heads * self._head_size, self.architecture.branch_heads, self._head_size)
            layers.extend(BRANCHES[name](*shape) for _ in self.backbone.blocks)
        return layers

    def use_bf16(self) -> None:
        """Multiply in bf16, and store frozen weights in it. Trained weights and Wan's own fp32 parts stay fp32."""
        self._bf16 = True
        for name, parameter in self.named_parameters():
            if not parameter.requires_grad and _FP32_PARTS.isdisjoint(name.split(".")):
                parameter.data = parameter.data.bfloat16()

    def autocast(self, device: torch.device) -> torch.autocast:
        """The context to call this model in."""
        return torch.autocast(device.type, torch.bfloat16, enabled=self._bf16)

    def condition(
        self, text: Tensor, size: tuple[int, int], centres: Tensor | None = None, anchors: Anchors | None = None
    ) -> Conditioning:
        """Prepare `text` (B, tokens, features), and camera `centres` (B, latent frames, 3) for latents of `size`."""
        text = self.backbone.condition_embedder.text_embedder(text)
        text_keys = [self._keys_values(block.attn2, text) for block in self.backbone.blocks]
        if centres is None:
            return Conditioning(text_keys, None, None)
        origin = centres[:, :1]
        memory = None
        if anchors is not None and self.gma:
            tokens = self._embed(anchors.latents).flatten(1, 2)
            tokens = functional.layer_norm(tokens, tokens.shape[-1:])
            anchor_rays = self._rays(anchors.centres - origin, size)
            layers: Any = self.gma
            memory = [layer.keys_values(tokens, anchor_rays) for layer in layers]
        return Conditioning(text_keys, self._rays(centres - origin, size), memory)

    def forward(self, latents: Tensor, timesteps: Tensor, conditioning: Conditioning, seam: int = 0) -> Tensor:
        """The flow velocity for `latents` (B, channels, frames, height, width) at `timesteps` (B, frames)."""
        batch, _, frames, height, width = latents.shape
        rows, columns = height // self.patch, width // self.patch
        phases = backbone_phases((frames, rows, columns), self._head_size, self.architecture, seam).to(latents.device)
        hidden = self._embed(latents)

        # One modulation for each frame, broadcast over its tokens.
        embedder = self.backbone.condition_embedder
        with torch.autocast(latents.device.type, enabled=False):
            time = embedder.time_embedder(embedder.timesteps_proj(timesteps.flatten()))
        time = time.view(batch, frames, 1, -1).type_as(hidden)
        modulation = embedder.time_proj(functional.silu(time)).view(batch, frames, 6, -1).float()

        recomputed = round(self.recompute_share * len(self.backbone.blocks)) if torch.is_grad_enabled() else 0
        for index in range(len(self.backbone.blocks)):
            inputs = (index, hidden, modulation, phases, conditioning)
            recompute = index < recomputed
            hidden = checkpoint(self._block, *inputs, use_reentrant=False) if recompute else self._block(*inputs)

        shift, scale = (self.backbone.scale_shift_table + time).chunk(2, dim=2)
        patches: Tensor = self.backbone.proj_out(_modulate(self.backbone.norm_out, hidden, shift, scale))
        patches = patches.view(batch, frames, rows, columns, self.patch, self.patch, -1)
        return patches.permute(0, 6, 1, 2, 4, 3, 5).reshape(batch, -1, frames, height, width)

    def _block(self, index: int, hidden: Tensor, modulation: Tensor, phases: Tensor, given: Conditioning) -> Tensor:
        """One Wan block on `hidden` (B, frames, tokens of a frame, width)."""
        block = self.backbone.blocks[index]
        shift, scale, gate, ffn_shift, ffn_scale, ffn_gate = (block.scale_shift_table + modulation).chunk(6, dim=2)

        tokens = _modulate(block.norm1, hidden, shift, scale).flatten(1, 2)
        keys, values = self._keys_values(block.attn1, tokens)
        queries = rotate(self._queries(block.attn1, tokens), phases)
        update = block.attn1.to_out[0](attend(queries, KeysValues(rotate(keys, phases), values)).flatten(2))
        if given.rays is not None and self.dprc:
            update = update + self.dprc[index](tokens, given.rays)
        if given.memory is not None:
            update = update + self.gma[index](tokens, given.rays, given.memory[index])
        hidden = torch.addcmul(hidden, update.view(hidden.shape), gate).type_as(hidden)

        queries = self._queries(block.attn2, block.norm2(hidden).flatten(1, 2))
        hidden = hidden + block.attn2.to_out[0](attend(queries, given.text[index]).flatten(2)).view(hidden.shape)

        update = block.ffn(_modulate(block.norm3, hidden, ffn_shift, ffn_scale))
        return torch.addcmul(hidden, update, ffn_gate).type_as(hidden)

    def _embed(self, latents: Tensor) -> Tensor:
        """(B, frames, tokens of a frame, width)."""
        tokens: Tensor = self.backbone.patch_embedding(latents)
        return tokens.flatten(3).permute(0, 2, 3, 1).contiguous()

    def _rays(self, centres: Tensor, size: tuple[int, int]) -> RayEncoding:
        rows, columns = (side // self.patch for side in size)
        return RayEncoding.build(centres.float(), rows, columns, self._head_size, self.architecture.highest_harmonic)

    def _queries(self, attention: Any, tokens: Tensor) -> Tensor:
        return split_heads(attention.norm_q(attention.to_q(tokens)), self._heads)

    def _keys_values(self, attention: Any, tokens: Tensor) -> KeysValues:
        keys, values = attention.norm_k(attention.to_k(tokens)), attention.to_v(tokens)
        return KeysValues(split_heads(keys, self._heads), split_heads(values, self._heads))


def _modulate(norm: nn.Module, hidden: Tensor, shift: Tensor, scale: Tensor) -> Tensor:
    return torch.addcmul(shift, norm(hidden.float()), 1 + scale).type_as(hidden)
