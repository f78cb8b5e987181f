"""An estimate of the device memory that a training worker needs, from shapes alone."""

from dataclasses import dataclass

from panoworld.generation.settings import ModelSettings
from panoworld.models.settings import Precision
from panoworld.models.shapes import WanShape
from panoworld.training.settings import StageName

_FULL_WEIGHTS = ("pretrain", "joint")


@dataclass(frozen=True)
class Footprint:
    shape: WanShape
    model: ModelSettings
    stage: StageName
    precision: Precision

    @property
    def frozen_bytes(self) -> int:
        if self.stage in _FULL_WEIGHTS:
            return 0
        return self._bytes * (self._backbone_parameters + self._branch_parameters * (self.stage == "memory"))

    @property
    def trained_parameters(self) -> int:
        shape = self.shape
        if self.stage == "panorama":
            return shape.layers * self.model.architecture.lora_rank * (18 * shape.width + 2 * shape.ffn_size)
        if self.stage in _FULL_WEIGHTS:
            return self._backbone_parameters + 2 * self._branch_parameters * (self.stage == "joint")
        return self._branch_parameters

    def activation_bytes(self, recompute_share: float) -> int:
        """What one clip's forward pass keeps for the backward pass."""
        shape, frame_tokens = self.shape, self._frame_tokens
        tokens = frame_tokens * shape.latent_size(self.model.clip)[1]
        recomputed = round(recompute_share * shape.layers)
        kept_whole = max(shape.layers - recomputed, 1)
        return tokens * (kept_whole * self._token_bytes + recomputed * shape.width * self._bytes)

    @property
    def _token_bytes(self) -> int:
        """For one block. Norms, rotations and ray transforms keep fp32, and products the working precision."""
        width, ffn, architecture = self.shape.width, self.shape.ffn_size, self.model.architecture
        single, working = 6 * width, 6 * width + ffn
        if self.stage in (*_FULL_WEIGHTS, "panorama"):  # the inputs of the layers that are trained
            return 4 * single + self._bytes * (working + 8 * width + ffn)
        branch = 3 * width + 5 * architecture.branch_heads * self.shape.head_size
        recalled = architecture.branch_heads * self.model.anchors.count * self._frame_tokens
        return 4 * single + self._bytes * (working + branch + recalled * (self.stage == "memory"))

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
    def _branch_parameters(self) -> int:
        return self.shape.layers * 4 * self.shape.width * self.model.architecture.branch_heads * self.shape.head_size
