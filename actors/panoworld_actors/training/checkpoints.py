"""Checkpoints that any number of workers can resume under any ZeRO stage.

They hold the trained parameters and their Adam moments, whole, and the count of updates. That count is also the state
of the schedule, the data order and the noise, which are all functions of it.
"""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import ray.train
from safetensors.torch import load_file, save_file
from torch import Tensor, distributed

from panoworld.errors import InputError
from panoworld.training.loop import Diverged
from panoworld_actors.training.zero import MOMENTS, ZeroEngine

FORMAT_VERSION = 1


@dataclass(frozen=True)
class TrainingState:
    updates: int
    weights: dict[str, Tensor]
    moments: dict[str, dict[str, Tensor]]


def gather_finite(engine: ZeroEngine, updates: int, moment: str | None = None) -> dict[str, Tensor]:
    """Whole tensors on the first worker, and nothing on the others."""
    tensors = {}
    for name, tensor in engine.gather(moment):
        if not tensor.isfinite().all():
            raise Diverged(name, updates)
        if distributed.get_rank() == 0:
            tensors[name] = tensor.cpu()
    return tensors


def save_checkpoint(engine: ZeroEngine, updates: int) -> None:
    is_first = distributed.get_rank() == 0
    with tempfile.TemporaryDirectory() as folder:
        for moment in (None, *MOMENTS):
            save_file(gather_finite(engine, updates, moment), Path(folder, f"{moment or 'weights'}.safetensors"))
        Path(folder, "state.json").write_text(json.dumps({"format_version": FORMAT_VERSION, "updates": updates}))
        ray.train.report({"updates": updates}, ray.train.Checkpoint.from_directory(folder) if is_first else None)
    # Until Ray has recorded the checkpoint, a crash would lose it.
    ray.train.get_all_reported_checkpoints()


def load_checkpoint() -> TrainingState | None:
    checkpoint = ray.train.get_checkpoint()
    if checkpoint is None:
        return None
    with checkpoint.as_directory() as folder:
        state = json.loads(Path(folder, "state.json").read_bytes())
        if state["format_version"] > FORMAT_VERSION:
            raise InputError(checkpoint.path, f"has format {state['format_version']}", "Upgrade PanoWorld to resume it")
        tensors = {name: load_file(Path(folder, f"{name}.safetensors")) for name in ("weights", *MOMENTS)}
    return TrainingState(state["updates"], tensors.pop("weights"), tensors)
