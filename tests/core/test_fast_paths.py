"""Every fast path against the plain one, and the benchmarks at their smallest."""

import numpy as np
import pytest
import torch
from torch._dynamo.utils import counters

from panoworld import PanoWorldPipeline
from panoworld.benchmarks import generation, random_models
from panoworld.benchmarks.random_models import SpeedSettings
from panoworld.models.fp8 import Fp8Linear
from panoworld.models.settings import Tuning
from panoworld.training.settings import TrainingSettings
from panoworld.training.stages import load_stage
from panoworld_actors.serving.pipelines import load_and_fly
from panoworld_actors.serving.releases import Release
from panoworld_actors.serving.settings import ServingSettings
from tests.models import CPU, batch_for

SMALLEST = SpeedSettings(
    shape={"layers": 2, "heads": 1, "ffn_size": 64, "text_size": 16},
    vae_share=0.03,
    clip={"height": 64, "frames": 9},
    steps=2,
    chunking={"latents": 1, "window": 1},
    flights=2,
    precision="fp32",
)


def errors(**changes):
    return generation.relative_errors(SMALLEST.model_copy(update=changes))


def test_the_faster_autoencoder_gives_stock_results():
    found = errors()

    assert found["decoder"] < 1e-5
    assert found["encoder"] < 1e-5


def test_the_wrapped_encoder_has_no_seam():
    codec, video = random_models.our_codec(SMALLEST, CPU), torch.rand(1, 3, 5, 32, 64)

    torch.testing.assert_close(codec.encode(video.roll(16, -1)), codec.encode(video).roll(1, -1), atol=1e-5, rtol=0)


def test_bf16_and_fp8_stay_near_the_plain_forward():
    bf16, fp8 = (errors(precision="bf16", tuning=Tuning(fp8=fp8))["transformer"] for fp8 in (False, True))

    assert 0 < bf16 < 1e-2
    assert bf16 < fp8 < 5e-2


def test_one_outlying_token_costs_the_others_no_accuracy_in_fp8():
    torch.manual_seed(0)
    linear, tokens = torch.nn.Linear(64, 32).requires_grad_(False), torch.randn(16, 64)
    tokens[0] *= 1e6

    found, exact = Fp8Linear(linear)(tokens), linear(tokens)

    assert ((found - exact).norm(dim=1) < 0.08 * exact.norm(dim=1)).all()


@pytest.fixture
def graphs():
    """How many have been compiled."""
    torch.compiler.reset()
    counters.clear()
    return lambda: counters["stats"]["unique_graphs"]


@pytest.fixture
def traced_only():
    """Graphs are captured but no kernels are built, which would take minutes."""
    with torch.compiler.set_stance(force_backend="aot_eager"):
        yield


def compiling(bundle):
    return PanoWorldPipeline(bundle, tuning=Tuning(compile=True))


@pytest.mark.slow
def test_a_flight_compiles_one_graph_and_gives_the_plain_frames(student, photo, graphs):
    moves = np.tile([0.15, 0, 0], (24, 1))
    plain, compiled = (np.stack(list(make(student).stream(photo, moves))) for make in (PanoWorldPipeline, compiling))

    assert np.abs(compiled - plain.astype(int)).max() <= 1
    assert graphs() == 1


@pytest.mark.slow
def test_the_compiled_autoencoder_gives_the_plain_results_from_one_graph_each_way(graphs, traced_only):
    compiled = random_models.our_codec(SMALLEST.model_copy(update={"tuning": Tuning(compile=True)}), CPU)
    plain, video = random_models.our_codec(SMALLEST, CPU), torch.rand(1, 3, 17, 32, 64)
    latents = plain.encode(video)

    torch.testing.assert_close(compiled.encode(video), latents)
    torch.testing.assert_close(compiled.decode(latents), plain.decode(latents))
    assert graphs() == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["panorama", "memory"])
def test_compiled_training_gives_the_plain_gradients(trained, name, graphs, traced_only):
    def gradient(compiled):
        stage = load_stage(trained, TrainingSettings(stage=name))
        stage.configure("fp32", 0.5, compiled)
        stage(batch_for(trained), 5).backward()
        return torch.cat([value.grad.flatten() for value in stage.trained_parameters().values()])

    torch.testing.assert_close(gradient(True), gradient(False))
    assert graphs() == 2  # the first block's input takes no gradient


@pytest.mark.slow
@pytest.mark.parametrize("model", ["trained", "student"])
def test_a_replica_compiles_before_its_first_request(model, photo, graphs, traced_only, request):
    location = str(request.getfixturevalue(model).folder)
    settings = ServingSettings(tuning=Tuning(compile=True), guidance=2)
    pipeline, warmed = load_and_fly(Release(version=location, location=location), settings), graphs()

    for prompt in ("", "a harbour"):
        pipeline(photo, "forward", prompt, num_frames=41, guidance_scale=2)

    assert graphs() == warmed > 0


@pytest.mark.parametrize(
    ("bench", "names"),
    [
        (generation.bench_generate, ["generate"]),
        (generation.bench_stream, ["wan_decoder", "light_decoder", "batched"]),
        (generation.bench_vae, ["encode", "decode"]),
    ],
)
def test_a_benchmark_times_both_sides(bench, names):
    results = bench(SMALLEST)["results"]

    assert [row["name"] for row in results] == names
    assert all(row["speedup"] == row["baseline"]["seconds"] / row["seconds"] for row in results)
