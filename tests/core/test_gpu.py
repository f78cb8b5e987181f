"""What only a GPU can show: that every stage and kind of generation runs there, and agrees with the CPU."""

import dataclasses
import itertools

import numpy as np
import pytest
import torch
from safetensors.torch import load

from panoworld import PanoWorldPipeline
from panoworld.generation.flight import advance_together
from panoworld.media.images import read_panorama
from panoworld.training.loop import PlainEngine, train
from panoworld.training.ode_pairs import make_pair
from panoworld.training.settings import PairSettings, TrainingSettings
from panoworld.training.stages import STAGES, load_stage
from tests.models import batch_for, pairs_for, wan_bundle, with_random_stages

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def wan_teacher(wan_base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wan-teacher")
    return with_random_stages(wan_bundle(folder / "base", wan_base, "roll"), folder)


@pytest.fixture(scope="module")
def wan_student(wan_teacher, tmp_path_factory):
    return with_random_stages(wan_teacher, tmp_path_factory.mktemp("wan-student"), ("causal", "dmd", "decoder"))


def on_gpu(value):
    if dataclasses.is_dataclass(value):
        return dataclasses.replace(value, **{name: on_gpu(part) for name, part in vars(value).items()})
    return value.cuda() if isinstance(value, torch.Tensor) else value


def stage_and_batch(bundle, name):
    settings = TrainingSettings(stage=name, updates=4, pair_updates=1, matching={"critic_updates": 1})
    batch = pairs_for(bundle) if name == "ode" else batch_for(bundle, frames=17 if name == "rolling" else None)
    return load_stage(bundle, settings), batch


def losses(engine, stage, batch):
    updates = train(engine, itertools.repeat(batch), stage.settings)
    return [metrics.get("loss", metrics.get("critic_loss")) for _, metrics in updates]


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.01), ("bf16", 0.1)])
@pytest.mark.parametrize("name", STAGES)
def test_a_stage_has_the_losses_that_it_has_on_a_cpu(wan_student, name, precision, tolerance):
    plain, batch = stage_and_batch(wan_student, name)
    stage = load_stage(wan_student, plain.settings)
    stage.configure(precision, 0.5)

    found = losses(PlainEngine(stage.cuda()), stage, on_gpu(batch))

    assert found == pytest.approx(losses(PlainEngine(plain), plain, batch), rel=tolerance)


def test_an_ode_pair_is_solved(wan_student):
    model, batch, settings = wan_student.load_generator(), batch_for(wan_student, 1), PairSettings(solver_steps=4)
    plain = load(make_pair(model, wan_student.config.causal, batch, settings))
    found = load(make_pair(model.cuda(), wan_student.config.causal, on_gpu(batch), settings))

    assert (found["ode_states"] - plain["ode_states"]).float().norm() < 0.02 * plain["ode_states"].float().norm()


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 0.005), ("bf16", 0.03)])
def test_a_video_of_several_clips_is_the_cpus(wan_teacher, photo, precision, tolerance):
    def video(**placement):
        pipeline, rng = PanoWorldPipeline(wan_teacher, **placement), torch.Generator().manual_seed(0)
        return pipeline(photo, "loop", "a field", num_frames=25, num_inference_steps=3, generator=rng).frames

    assert np.abs(video(device="cuda", precision=precision) - video()).mean() < tolerance


@pytest.mark.parametrize("light", [False, True])
def test_a_flight_is_the_same_when_resumed_or_batched(wan_student, photo, light):
    pipeline, moves = PanoWorldPipeline(wan_student, "cuda", "bf16"), np.tile([0.05, 0, 0], (4, 1))
    flight = pipeline.start_flight(read_panorama(str(photo), 64), light_decoder=light)
    for _ in range(5):
        flight.advance(moves)
    resumed, *others = (pipeline.resume_flight(flight.save()) for _ in range(3))

    frames = flight.advance(moves)

    assert frames.std() > 1
    assert np.array_equal(resumed.advance(moves), frames)
    assert all(np.abs(each - frames.astype(int)).mean() < 2 for each in advance_together(others, [moves] * 2))
