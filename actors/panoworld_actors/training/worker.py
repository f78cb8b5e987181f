"""What each Ray Train worker does."""

import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import ray.train.torch
import torch
from torch import Tensor, distributed

from panoworld.generation.bundle import Bundle
from panoworld.training.loop import train
from panoworld.training.samples import Batch
from panoworld.training.stages import load_stage
from panoworld.training.stages.stage import Stage
from panoworld_actors.bundles import store_bundle
from panoworld_actors.training.checkpoints import gather_finite, load_checkpoint, save_checkpoint
from panoworld_actors.training.feed import Feed
from panoworld_actors.training.job import TrainingJob
from panoworld_actors.training.process_group import join_process_group
from panoworld_actors.training.zero import ZeroEngine

Report = Callable[[int, dict[str, float]], None]


def work(job: TrainingJob, report: Report) -> None:
    """Train from the last checkpoint, if there is one, and store the bundle. `report` gets each update's metrics."""
    device = ray.train.torch.get_device()
    join_process_group(device)
    bundle = Bundle.open(job.model)
    stage = load_stage(bundle, job.settings)
    weights = _train(job, stage, bundle.config.architecture.text_tokens, device, report)
    if distributed.get_rank() == 0:
        with tempfile.TemporaryDirectory() as folder:
            trained = bundle.save_trained(Path(folder), job.settings.stage, weights, **stage.bundle_settings())
            store_bundle(trained.folder, job.trained_model)
    distributed.destroy_process_group()


def _train(job: TrainingJob, stage: Stage, text_tokens: int, device: torch.device, report: Report) -> dict[str, Tensor]:
    stage.configure(job.profile.precision, job.profile.recompute_share, job.profile.compile)
    state = load_checkpoint()
    done = state.updates if state else 0
    if state:
        stage.model.load_state_dict(state.weights, strict=False)
    engine = ZeroEngine(stage, job.profile)
    batches = _batches(job, done, text_tokens, device)
    if state:
        first = next(batches)
        engine.restore_optimizer(state.moments, done, first)
        batches, state = itertools.chain([first], batches), None

    saved_at = time.monotonic()
    for updates, metrics in train(engine, batches, job.settings, done):
        if distributed.get_rank() == 0:
            report(updates, metrics)
        unsaved = engine.mean_over_workers(torch.tensor(time.monotonic() - saved_at))
        if unsaved >= job.profile.checkpoint_seconds and updates < job.settings.updates:
            save_checkpoint(engine, updates)
            saved_at = time.monotonic()
    return gather_finite(engine, job.settings.updates)


def _batches(job: TrainingJob, done: int, text_tokens: int, device: torch.device) -> Iterator[Batch]:
    size, rank, workers = job.settings.batch_size, distributed.get_rank(), distributed.get_world_size()
    micro_batch, _ = job.profile.split_batch(size, job.settings.stage)
    numbers = range(done * size + rank, job.settings.updates * size, workers)
    samples = Feed.open(job.windows, job.settings).samples(numbers)
    for chosen in itertools.batched(samples, micro_batch, strict=True):
        yield Batch.collate(chosen, text_tokens, device)
