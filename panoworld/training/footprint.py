"""An estimate of the device memory that a training worker needs, from shapes alone."""

from dataclasses import dataclass

from panoworld.generation.settings import ModelSettings
from panoworld.models.settings import Chunking, Precision
from panoworld.models.shapes import WanShape
from panoworld.training.settings import DISTILLING_STAGES, StageName

_FULL_WEIGHTS = ("pretrain", "joint")
_DPRC, _GMA = 4, 5
"""Projections in each."""
_DEFAULT_CHUNKING = Chunking()


@dataclass(frozen=True)
class Footprint:
    shape: WanShape
    model: ModelSettings
    stage: StageName
    precision: Precision
    chunking: Chunking = _DEFAULT_CHUNKING

    @property
    def frozen_bytes(self) -> int:
        if self.stage in _FULL_WEIGHTS:
            return 0
        branches = _DPRC * (self.stage == "memory") + (_DPRC + _GMA) * self._distils
        return self._bytes * (self._backbone_parameters + branches * self._projection_parameters)

    @property
    def trained_parameters(self) -> int:
        shape = self.shape
        adapted = 18 * shape.width + 2 * shape.ffn_size
        if self.stage == "panorama":
            return shape.layers * self.model.architecture.lora_rank * adapted
        if self._distils:
            adapted += (_DPRC + _GMA) * (shape.width + self._branch_width)
            return shape.layers * self.chunking.lora_rank * adapted * (2 if self._rolls_out else 1)
        if self.stage in _FULL_WEIGHTS:
            return self._backbone_parameters + (_DPRC + _GMA) * self._projection_parameters * (self.stage == "joint")
        return (_GMA if self.stage == "memory" else _DPRC) * self._projection_parameters

    def activation_bytes(self, recompute_share: float) -> int:
        """What one clip's forward pass keeps for the backward pass."""
        shape, chunking, frames = self.shape, self.chunking, self.shape.latent_size(self.model.clip)[1]
        recomputed = round(recompute_share * shape.layers)
        whole, remade = self._token_bytes, shape.width * self._bytes
        if self._distils:
            # Each chunk keeps its own copy of the keys and values that it sees, and in a rollout its cache too.
            seen = (1 + chunking.window + chunking.latents) * 2 * (shape.width + self._branch_width) * self._bytes
            cache = seen // chunking.latents * self._rolls_out
            whole, remade = whole + seen // chunking.latents + cache, remade + cache
            frames *= 1 if self._rolls_out else 2
        return self._frame_tokens * frames * (max(shape.layers - recomputed, 1) * whole + recomputed * remade)

    @property
    def _token_bytes(self) -> int:
        """For one block. Norms, rotations and ray transforms keep fp32, and products the working precision."""
        width, ffn, architecture = self.shape.width, self.shape.ffn_size, self.model.architecture
        single, working = 6 * width, 6 * width + ffn
        if self.stage in (*_FULL_WEIGHTS, "panorama") or self._distils:
            working += 8 * width + ffn  # the inputs of the layers that are trained
        if self.stage in ("action", "memory") or self._distils:
            working += 3 * width + 5 * self._branch_width
        if self.stage == "memory" or self._distils:
            working += architecture.branch_heads * self.model.anchors.count * self._frame_tokens
        return 4 * single + self._bytes * working

    @property
    def _distils(self) -> bool:
        return self.stage in DISTILLING_STAGES

    @property
    def _rolls_out(self) -> bool:
        return self.stage in ("dmd", "rolling")

    @property
    def _frame_tokens(self) -> int:
        return 2 * (self.model.clip.height // self.shape.token_side) ** 2

    @property
    def _bytes(self) -> int:
        return 2 if self.precision == "bf16" else 4

    @property
    def _backbone_parameters(self) -> int:
        width = self.shape.width
        return self.shape.layers * width * (8 * width + 2 * self.shape.ffn_size) + width * (
            8 * width + self.shape.text_size
        )

    @property
    def _branch_width(self) -> int:
        return self.model.architecture.branch_heads * self.shape.head_size

    @property
    def _projection_parameters(self) -> int:
        return self.shape.layers * self.shape.width * self._branch_width
