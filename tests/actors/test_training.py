"""Real Ray Train runs under DeepSpeed, against one process of plain PyTorch."""

import os
import signal

import pytest
import torch

from panoworld import InputError, storage
from panoworld.generation.bundle import Bundle
from panoworld.simulation.settings import SimulationSettings
from panoworld.training.loop import PlainEngine, train
from panoworld.training.samples import Batch
from panoworld.training.settings import TrainingSettings, WindowSettings
from panoworld.training.stages import load_stage
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.encode import encode
from panoworld_actors.resources import require_workers
from panoworld_actors.simulate import simulate
from panoworld_actors.training.feed import Feed
from panoworld_actors.training.job import TrainingJob
from panoworld_actors.training.run import run_training
from tests.models import CPU

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_cluster")]


def encode_scenes(bundle, folder, clips):
    dataset = simulate(str(folder / "scenes"), SimulationSettings(height=32, frames=17, step=0.15, clips=clips))
    index, profile = str(folder / f"{clips}.parquet"), ClusterProfile(workers=1)
    return index, encode(
        str(bundle.folder), {dataset.location: 1}, str(folder / "cache"), index, WindowSettings(), profile
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("training")


@pytest.fixture(scope="module")
def windows(ray_cluster, trained, folder):
    return encode_scenes(trained, folder, 5)[0]


def job_for(bundle, windows, location, stage, **profile):
    schedule = {"updates": 6, "pair_updates": 2, "warmup_updates": 2, "decay_share": 0.5, "learning_rate": 2e-3}
    schedule["matching"] = {"critic_updates": 1, "critic_learning_rate": 1e-3}
    settings = TrainingSettings(stage=stage, gradient_clip=0.02, weight_decay=0.1, **schedule)
    return TrainingJob(str(bundle.folder), windows, str(location), settings, ClusterProfile(**profile))


def assert_matches_plain_pytorch(job):
    settings, bundle = job.settings, Bundle.open(job.model)
    plain = load_stage(bundle, settings)
    start = {name: value.detach().clone() for name, value in plain.trained_parameters().items()}
    samples = list(Feed.open(job.windows, settings).samples(range(settings.updates * 4)))
    batches = (Batch.collate(samples[first : first + 4], 8, CPU) for first in range(0, len(samples), 4))
    list(train(PlainEngine(plain), batches, settings))

    result = load_stage(Bundle.open(job.trained_model), settings).trained_parameters()

    assert max((result[name] - value).abs().max() for name, value in start.items()) > 1e-3
    torch.testing.assert_close(result, plain.trained_parameters(), atol=1e-5, rtol=0)


def kill_a_worker():
    import psutil

    workers = [child for child in psutil.Process().children(recursive=True) if "RayTrainWor" in child.name()]
    os.kill(workers[-1].pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("stage", "profile"),
    [
        ("panorama", {"zero_stage": 3, "recompute_share": 0.5}),
        ("action", {"zero_stage": 2, "micro_batch": 1}),
        ("memory", {"zero_stage": 1, "offload": "optimizer"}),
        ("dmd", {"zero_stage": 2}),
        ("dmd", {"zero_stage": 3, "recompute_share": 0.5}),
    ],
)
def test_two_zero_workers_match_one_plain_process_though_one_is_killed(student, windows, s3, stage, profile):
    job, heard = job_for(student, windows, s3, stage, checkpoint_seconds=0, **profile), []

    def kill_once(updates, _):
        heard.append(updates)
        if len(heard) == 3:
            kill_a_worker()

    run_training(job, kill_once)

    assert heard.count(1) == 1  # it resumed, and did not start again
    assert heard[-1] == 6
    assert not storage.list_objects(storage.join(s3, "checkpoints"))
    assert_matches_plain_pytorch(job)


def test_a_run_saved_by_two_workers_resumes_on_one_under_another_zero_stage(trained, windows, tmp_path):
    first = job_for(
        trained, windows, tmp_path, "action", zero_stage=3, offload="all", checkpoint_seconds=0, max_failures=0
    )
    with pytest.raises(Exception, match="worker"):
        run_training(first, lambda updates, _: updates == 4 and kill_a_worker())
    assert 1 <= len(list(tmp_path.glob("checkpoints/*/state.json"))) <= 2
    second, heard = job_for(trained, windows, tmp_path, "action", zero_stage=1, workers=1), []

    run_training(second, lambda updates, _: heard.append(updates))

    assert heard[0] >= 4
    assert_matches_plain_pytorch(second)


def test_only_new_clips_are_encoded(trained, windows, folder):
    assert encode_scenes(trained, folder, 6)[1] == {"windows": 12, "encoded": 2}


def test_a_profile_that_cannot_fit_is_refused():
    with pytest.raises(InputError, match="has room for 0"):
        require_workers(ClusterProfile(cpus_per_worker=10_000))
