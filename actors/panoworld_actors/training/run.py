"""The driver's side of a training run."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any

import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import CONFIG_FILE
from panoworld.imports import heavy_imports
from panoworld.progress import progress_bar
from panoworld_actors.resources import worker_resources
from panoworld_actors.training.job import TrainingJob

_CHECKPOINTS = "checkpoints"
_POLL_SECONDS = 0.5


class _Backend(Backend):  # type: ignore[misc]
    share_cuda_visible_devices = True  # NCCL needs to see a node's other GPUs


class _WorkersConnectThemselves(BackendConfig):  # type: ignore[misc]
    """They call `join_process_group`, so that neither the driver nor Ray's controller imports PyTorch."""

    backend_cls = _Backend


def run_training(job: TrainingJob, on_update: Callable[[int, dict[str, float]], None]) -> None:
    """Train until `job.trained_model` is stored. After a restart, `on_update` may hear of an update again."""
    finished = storage.join(job.trained_model, CONFIG_FILE)
    if not storage.exists(finished):
        refusal, fit = _fit(job, on_update)
        if not storage.exists(finished):
            raise refusal or fit.exception() or RuntimeError(f"training ended with no model at {job.trained_model}")
    storage.delete_folder(storage.join(job.folder, _CHECKPOINTS))


def _fit(job: TrainingJob, on_update: Callable[[int, dict[str, float]], None]) -> tuple[Exception | None, Future[Any]]:
    logging.getLogger("ray.train").setLevel(logging.ERROR)
    # ray.train.report makes every worker wait for the controller, which is too slow to do at each update.
    # The queue stays with the driver, so that it outlives a worker's node.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    messages = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
    fit = _in_background(_trainer(job, messages).fit)
    refusal = None
    try:
        with progress_bar(job.settings.stage, job.settings.updates, "update") as bar:
            bar.set_postfix_str("starting the workers")
            while not (fit.done() and messages.empty()):
                try:
                    message = messages.get(timeout=_POLL_SECONDS)
                except Empty:
                    continue
                if isinstance(message, Exception):
                    refusal = message
                else:
                    refusal = None  # a restart has got past it
                    on_update(*message)
                    losses = {name: f"{value:.3f}" for name, value in message[1].items() if name.endswith("loss")}
                    bar.set_postfix(losses, refresh=False)
                    bar.update(message[0] - bar.n)
    finally:
        messages.shutdown(force=True)
    return refusal, fit


def _trainer(job: TrainingJob, messages: Queue) -> DataParallelTrainer:
    filesystem, path = storage.resolve(job.folder)
    scaling = ray.train.ScalingConfig(
        num_workers=job.profile.workers, use_gpu=job.profile.gpu, resources_per_worker=worker_resources(job.profile)
    )
    run = ray.train.RunConfig(
        name=_CHECKPOINTS,
        storage_path=path,
        storage_filesystem=filesystem,
        checkpoint_config=ray.train.CheckpointConfig(num_to_keep=2),
        failure_config=ray.train.FailureConfig(max_failures=job.profile.max_failures),
    )
    return DataParallelTrainer(
        lambda: _in_worker(job, messages),
        backend_config=_WorkersConnectThemselves(),
        scaling_config=scaling,
        run_config=run,
    )


def _in_worker(job: TrainingJob, messages: Queue) -> None:
    os.environ["DS_ACCELERATOR"] = job.profile.device  # read when DeepSpeed is imported
    with heavy_imports():
        from panoworld.training.loop import Diverged
        from panoworld_actors.training.worker import work

    try:
        work(job, lambda *message: messages.actor.put_nowait.remote(message))
    except InputError as error:
        messages.put(error)
        # Every worker sees a divergence at once, and a restart would only repeat it.
        if not isinstance(error, Diverged):
            raise
    except OSError as error:  # a full disk, or storage that stayed away
        messages.put(OSError(str(error)))
        raise
    messages.size()  # answered after everything sent before it


def _in_background(call: Callable[[], Any]) -> Future[Any]:
    """In a daemon thread, so that Ctrl-C ends the program without waiting for it."""
    outcome: Future[Any] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    Thread(target=run, daemon=True).start()
    return outcome
