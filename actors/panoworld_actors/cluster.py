"""Cluster profiles: where a recipe runs and on how many workers. Nothing here is part of a step's identity."""

from typing import Literal, Self

from pydantic import Field, model_validator

from panoworld.errors import InputError
from panoworld.models.settings import Precision
from panoworld.settings import Settings
from panoworld.training.footprint import Footprint


class ClusterProfile(Settings):
    workers: int = Field(2, ge=1, description="Training workers, and the most actors that encode or evaluate.")
    gpu: bool = Field(False, description="Give each worker a GPU.")
    cpus_per_worker: float | None = Field(None, gt=0, description="By default half of the cluster, at most 8 each.")
    micro_batch: int | None = Field(None, ge=1, description="Clips in one pass. By default 1 on a GPU, all on a CPU.")
    zero_stage: int = Field(2, ge=1, le=3)
    offload: Literal["none", "optimizer", "all"] = "none"
    precision: Precision = "fp32"
    recompute_share: float = Field(0, ge=0, le=1, description="Of the blocks, those that run twice to save memory.")
    compile: bool = Field(False, description="Compile the transformer's block for training.")
    checkpoint_seconds: float = Field(120, ge=0)
    max_failures: int = Field(2, ge=0, description="Restarts from the last checkpoint before a stage fails.")
    wait_seconds: float = Field(0, ge=0, description="How long an autoscaler may take to supply missing resources.")

    @model_validator(mode="after")
    def _options_suit_stage(self) -> Self:
        if self.offload == "all" and self.zero_stage != 3:
            raise ValueError("`offload: all` moves parameters, which needs `zero_stage: 3`")
        if self.compile and self.zero_stage == 3:
            raise ValueError("`zero_stage: 3` fetches parameters within a block, which needs `compile: false`")
        return self

    @property
    def device(self) -> str:
        return "cuda" if self.gpu else "cpu"

    def split_batch(self, batch_size: int, subject: str) -> tuple[int, int]:
        """One worker's share of an update, as clips in a pass and passes."""
        micro_batch = self.micro_batch or (1 if self.gpu else max(1, batch_size // self.workers))
        unit = micro_batch * self.workers
        if batch_size % unit:
            raise InputError(
                subject,
                f"batch_size {batch_size} does not divide into {self.workers} workers' passes of {micro_batch}",
                f"Use a multiple of {unit}, or change `workers` or `micro_batch` in the cluster profile",
            )
        return micro_batch, batch_size // unit

    def worker_bytes(self, footprint: Footprint, batch_size: int) -> float:
        """What ZeRO leaves on one worker's device, with its activations."""
        trained, share = 4 * footprint.trained_parameters, 1 / self.workers
        weights = (footprint.frozen_bytes + trained) * (share if self.zero_stage == 3 else 1) * (self.offload != "all")
        gradients = trained * (1 if self.zero_stage == 1 else share)
        optimizer = 3 * trained * share * (self.offload == "none")  # a master copy and two moments
        micro_batch, _ = self.split_batch(batch_size, footprint.stage)
        running = weights + gradients + optimizer + micro_batch * footprint.activation_bytes(self.recompute_share)
        return max(running, footprint.frozen_bytes + trained)  # the model is whole until ZeRO has split it
