"""DeepSpeed's ZeRO behind the training loop's engine interface."""

from collections.abc import Iterator, Mapping
from typing import Any

import deepspeed
import torch
from deepspeed import utils as zero_state
from torch import Tensor, distributed
from torch.nn import functional

from panoworld.training.loop import make_optimizer
from panoworld.training.samples import Batch
from panoworld.training.stages.stage import Stage
from panoworld_actors.cluster import ClusterProfile

MOMENTS = ("exp_avg", "exp_avg_sq")
_LARGEST_BUCKET = 50_000_000


class ZeroEngine:
    def __init__(self, stage: Stage, profile: ClusterProfile) -> None:
        micro_batch, self.accumulation = profile.split_batch(stage.settings.batch_size, stage.settings.stage)
        self._parameters = stage.trained_parameters()
        self._partitions_parameters = self._moments_linked = profile.zero_stage == 3
        self.optimizer = make_optimizer(stage)
        config = {
            "train_micro_batch_size_per_gpu": micro_batch,
            "gradient_accumulation_steps": self.accumulation,
            "gradient_clipping": stage.settings.gradient_clip,
            "zero_optimization": _zero_config(profile, sum(value.numel() for value in self._parameters.values())),
            "zero_force_ds_cpu_optimizer": False,  # that one is compiled on first use
        }
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # so is this
        self._engine = deepspeed.initialize(model=stage, optimizer=self.optimizer, config=config)[0]

    def accumulate(self, batch: Batch, update: int) -> Tensor:
        loss: Tensor = self._engine(batch, update)
        self._engine.backward(loss)
        self._engine.step()
        if not self._moments_linked and any(self.optimizer.state.values()):
            # ZeRO 1 and 2 link parameters to their moments after the first group's step, when the second has none yet.
            self._engine.optimizer._relink_hp_params_optimizer_state()
            self._moments_linked = True
        return loss.detach()

    def mean_over_workers(self, value: Tensor) -> float:
        total = value.to(self._engine.device, copy=True)
        distributed.all_reduce(total)
        return float(total) / distributed.get_world_size()

    def gather(self, moment: str | None = None) -> Iterator[tuple[str, Tensor]]:
        """Every trained parameter whole, or one of its Adam moments. All workers must go through this together."""
        for name, parameter in self._parameters.items():
            if moment:
                yield name, zero_state.safe_get_full_optimizer_state(parameter, moment)
            else:
                yield name, zero_state.safe_get_full_fp32_param(parameter)

    def restore_optimizer(self, moments: Mapping[str, Mapping[str, Tensor]], done: int, any_batch: Batch) -> None:
        # Adam makes its state in its first step, so take one that moves nothing.
        for group in self.optimizer.param_groups:
            group["lr"] = 0.0
        for _ in range(self.accumulation):
            self.accumulate(any_batch, done)
        for state in self.optimizer.state.values():
            state["step"].fill_(done)
        for moment, values in moments.items():
            for name, parameter in self._parameters.items():
                self._scatter(parameter, moment, values[name])

    def _scatter(self, parameter: Tensor, moment: str, value: Tensor) -> None:
        if not self._partitions_parameters:
            zero_state.safe_set_full_optimizer_state(parameter, value, moment)
            return
        # Under ZeRO-3 the call above fails on a parameter that does not divide evenly among the workers.
        workers = distributed.get_world_size()
        shares = functional.pad(value.flatten(), (0, -value.numel() % workers)).view(workers, -1)
        zero_state.safe_set_local_optimizer_state(parameter, shares[distributed.get_rank()], moment)


def _zero_config(profile: ClusterProfile, trained: int) -> dict[str, Any]:
    bucket = min(trained, _LARGEST_BUCKET)
    config: dict[str, Any] = {"stage": profile.zero_stage, "reduce_bucket_size": bucket}
    to_host = {"device": "cpu", "pin_memory": torch.cuda.is_available()}
    if profile.offload != "none":
        config["offload_optimizer"] = to_host
    if profile.offload == "all":
        config["offload_param"] = to_host
    return config
