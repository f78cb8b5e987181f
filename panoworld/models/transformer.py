"""The one forward that training and sampling share, written over the submodules of diffusers' Wan transformer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from diffusers import WanTransformer3DModel
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from panoworld.models.attention import KeysValues
from panoworld.models.block import BlockInputs, keys_values, modulate, run_block
from panoworld.models.branches import MemoryAugmentation, RayConditioning, Recall
from panoworld.models.compiling import for_each_shape
from panoworld.models.fp8 import use_fp8
from panoworld.models.rays import RayEncoding
from panoworld.models.rotary import backbone_phases
from panoworld.models.settings import Architecture, Precision, Tuning
from panoworld.models.sight import SINK, Sight

BRANCHES = {"dprc": RayConditioning, "gma": MemoryAugmentation}
_FP32_PARTS = {"time_embedder", "scale_shift_table", "norm2"}
# Successive multiples of the golden ratio spread the seam evenly, whatever the number of steps.
_SEAM_STRIDE = 0.618034
_WHOLE_CLIP = Sight()


@dataclass(frozen=True)
class Anchors:
    """Past views, each encoded as a still image."""

    latents: Tensor
    """(B, channels, anchors, height, width)."""
    centres: Tensor
    """(B, anchors, 3), in the same axes as the clip's camera centres."""
    used: Tensor | None = None
    """(B,) of 0 and 1, where only some samples of a batch are to recall them."""


@dataclass(frozen=True)
class Conditioning:
    """All that stays the same from one denoising step to the next. Lists have an entry for each block."""

    text: list[KeysValues]
    rays: RayEncoding | None = None
    """Of the cached frames, and then the input's."""
    memory: list[Recall] | None = None


class PanoTransformer(nn.Module):
    TIMESTEPS = 1000
    """The timestep of pure noise."""

    def __init__(self, backbone: WanTransformer3DModel, architecture: Architecture) -> None:
        super().__init__()
        self.backbone = backbone
        self.architecture = architecture
        self.dprc, self.gma = nn.ModuleList(), nn.ModuleList()
        self.recompute_share = 0.0
        """The share of blocks that run again in the backward pass, in place of keeping their activations."""
        self._bf16 = False
        self._recurring_block = run_block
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

    def use_compiler(self) -> None:
        self._recurring_block = for_each_shape(run_block)

    def for_generation(self, precision: Precision, tuning: Tuning) -> Self:
        if precision == "bf16":
            self.use_bf16()
        if tuning.fp8:
            use_fp8(self.backbone.blocks)
        if tuning.compile:
            self.use_compiler()
        return self

    def autocast(self, device: torch.device) -> torch.autocast:
        return torch.autocast(device.type, torch.bfloat16, enabled=self._bf16)

    def seam_at(self, step: int, width: int) -> int:
        """The `seam` for a sampling step on latents of `width`."""
        columns = width // self.patch
        return round(step * _SEAM_STRIDE * columns) % columns if self.architecture.wrap == "roll" else 0

    def condition(
        self,
        text: Tensor,
        size: Sequence[int],
        centres: Tensor | None = None,
        anchors: Anchors | None = None,
        turns: Tensor | None = None,
    ) -> Conditioning:
        """Prepare `text` (B, tokens, features), and camera `centres` (B, latent frames, 3) for latents of `size`."""
        keys = self.read_text(text)
        return Conditioning(keys) if centres is None else self.locate(keys, size, centres, anchors, turns)

    def read_text(self, text: Tensor) -> list[KeysValues]:
        with self.autocast(text.device):
            text = self.backbone.condition_embedder.text_embedder(text)
            return [keys_values(block.attn2, text) for block in self.backbone.blocks]

    def locate(
        self,
        text: list[KeysValues],
        size: Sequence[int],
        centres: Tensor,
        anchors: Anchors | None = None,
        turns: Tensor | None = None,
    ) -> Conditioning:
        origin = centres[:, -1:]
        rays = self._rays(centres - origin, size, turns)
        if anchors is None or not self.gma:
            return Conditioning(text, rays)
        anchor_rays = self._rays(anchors.centres - origin, size)
        with self.autocast(centres.device):
            tokens = self._embed(anchors.latents).flatten(1, 2)
            tokens = functional.layer_norm(tokens, tokens.shape[-1:])
            layers: Any = self.gma
            sources = [layer.keys_values(tokens, anchor_rays, anchors.centres.shape[1]) for layer in layers]
        gaps = (centres[:, :, None] - anchors.centres[:, None]).norm(dim=-1).float()
        used = torch.ones_like(gaps[..., 0]) * (1 if anchors.used is None else anchors.used[:, None])
        return Conditioning(text, rays, [Recall(source, gaps, used) for source in sources])

    def forward(
        self, latents: Tensor, timesteps: Tensor, conditioning: Conditioning, seam: int = 0, sight: Sight = _WHOLE_CLIP
    ) -> Tensor:
        """The flow velocity, in fp32, for `latents` (B, channels, frames, height, width) at `timesteps` (B, frames)."""
        with self.autocast(latents.device):
            return self._velocity(latents, timesteps, conditioning, seam, sight).float()

    def _velocity(self, latents: Tensor, timesteps: Tensor, given: Conditioning, seam: int, sight: Sight) -> Tensor:
        batch, _, frames, height, width = latents.shape
        rows, columns = height // self.patch, width // self.patch
        longest = max((len(chunk.backbone) for chunk in sight.chunks), default=frames)
        phases = backbone_phases((longest, rows, columns), self._head_size, self.architecture, seam, latents.device)
        hidden = self._embed(latents)
        if given.memory is not None and sight.chunks[:1] == (SINK,):  # a flight caches it before it has any memory
            used = functional.pad(given.memory[0].used[:, 1:], (1, 0))
            given = replace(given, memory=[recall._replace(used=used) for recall in given.memory])

        # One modulation for each frame, broadcast over its tokens.
        embedder = self.backbone.condition_embedder
        with torch.autocast(latents.device.type, enabled=False):
            time = embedder.time_embedder(embedder.timesteps_proj(timesteps.flatten()))
        time = time.view(batch, frames, 1, -1).type_as(hidden)
        modulation = embedder.time_proj(functional.silu(time)).view(batch, frames, 6, -1).float()

        recomputed = round(self.recompute_share * len(self.backbone.blocks)) if torch.is_grad_enabled() else 0
        run: Callable[..., Tensor] = self._recurring_block if sight.recurs else run_block
        for index, block in enumerate(self.backbone.blocks):
            branches = (layers[index] if layers else None for layers in (self.dprc, self.gma))
            recall = given.memory[index] if given.memory else None
            inputs = BlockInputs(modulation, phases, given.text[index], given.rays, recall, sight.of_block(index))
            if index < recomputed:
                hidden = checkpoint(run, block, *branches, hidden, inputs, use_reentrant=False)
            else:
                hidden = run(block, *branches, hidden, inputs)

        shift, scale = (self.backbone.scale_shift_table + time).chunk(2, dim=2)
        patches: Tensor = self.backbone.proj_out(modulate(self.backbone.norm_out, hidden, shift, scale))
        patches = patches.view(batch, frames, rows, columns, self.patch, self.patch, -1)
        return patches.permute(0, 6, 1, 2, 4, 3, 5).reshape(batch, -1, frames, height, width)

    def _embed(self, latents: Tensor) -> Tensor:
        """(B, frames, tokens of a frame, width)."""
        tokens: Tensor = self.backbone.patch_embedding(latents)
        return tokens.flatten(3).permute(0, 2, 3, 1).contiguous()

    def _rays(self, centres: Tensor, size: Sequence[int], turns: Tensor | None = None) -> RayEncoding:
        rows, columns = (side // self.patch for side in size)
        harmonic = self.architecture.highest_harmonic
        return RayEncoding.build(centres.float(), rows, columns, self._head_size, harmonic, turns)
