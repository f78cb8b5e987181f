"""Every fast path against the plain one, and the benchmarks at their smallest."""

import pytest
import torch

from panoworld.benchmarks import generation, random_models
from panoworld.benchmarks.random_models import SpeedSettings
from panoworld.models.settings import Tuning
from tests.models import CPU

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


@pytest.mark.slow
def test_one_compiled_graph_serves_every_block_and_gives_the_plain_forward():
    from torch._dynamo.utils import counters

    counters.clear()

    assert errors(tuning=Tuning(compile=True))["transformer"] < 1e-5
    assert counters["stats"]["unique_graphs"] == 1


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
