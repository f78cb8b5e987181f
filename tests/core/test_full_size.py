"""The 5B architecture, with random weights or none."""

import pytest
import torch
from diffusers import WanTransformer3DModel

from panoworld.benchmarks.train import PAPER_STAGES, TrainBenchSettings, bench_train, random_batch, random_stage
from panoworld.generation.settings import ModelSettings
from panoworld.models.shapes import WanShape
from panoworld.training.footprint import Footprint
from panoworld.training.loop import PlainEngine
from tests.models import CPU

META = torch.device("meta")


def count(parameters):
    return sum(parameter.numel() for parameter in parameters)


def test_the_full_model_has_diffusers_parameters():
    model = random_stage("memory", TrainBenchSettings(), META).model
    with META:
        stock = WanTransformer3DModel(
            num_layers=30, num_attention_heads=24, ffn_dim=14336, in_channels=48, out_channels=48
        )

    ours = {name: value.shape for name, value in model.named_parameters() if not name.startswith(("dprc", "gma"))}
    assert ours == {f"backbone.{name}": value.shape for name, value in stock.named_parameters()}
    assert count(model.backbone.parameters()) == 4_999_787_712
    assert round(count(model.dprc.parameters()) / 1e6, 1) == 141.7
    in_fp32 = {name for name, value in model.backbone.named_parameters() if value.dtype == torch.float32}
    assert in_fp32 == {name for name in stock.state_dict() if set(name.split(".")) & set(stock._keep_in_fp32_modules)}


@pytest.mark.parametrize("name", PAPER_STAGES)
def test_the_estimate_counts_the_weights(name):
    stage, footprint = (
        random_stage(name, TrainBenchSettings(), META),
        Footprint(WanShape(), ModelSettings(), name, "bf16"),
    )

    frozen = sum(value.nbytes for value in stage.parameters() if not value.requires_grad)
    assert footprint.frozen_bytes == pytest.approx(frozen, rel=0.01)
    assert footprint.trained_parameters == pytest.approx(count(stage.trained_parameters().values()), rel=0.01)


def kept_for_backward(name, settings):
    stage, storages = random_stage(name, settings, CPU), {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        stage(random_batch(settings, CPU), 0)
    weights = {value.untyped_storage().data_ptr() for value in stage.parameters()}
    return sum(storage.nbytes() for address, storage in storages.items() if address not in weights)


@pytest.mark.parametrize("name", PAPER_STAGES)
def test_the_estimate_is_near_what_a_block_keeps(name):
    shapes = [WanShape(layers=layers, heads=4, ffn_size=2400, text_size=8) for layers in (1, 2)]
    one, two = (
        kept_for_backward(name, TrainBenchSettings(shape=shape, frames=21, recompute_share=0)) for shape in shapes
    )

    estimate = Footprint(shapes[0], ModelSettings(clip={"frames": 21}), name, "bf16").activation_bytes(0)

    assert estimate == pytest.approx(two - one, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("name", PAPER_STAGES)
def test_a_step_at_full_width_and_480_by_960(name):
    settings = TrainBenchSettings(shape=WanShape(layers=1), frames=5, precision="fp32")
    stage = random_stage(name, settings, CPU)
    before = [value.clone() for value in stage.trained_parameters().values()]

    loss = PlainEngine(stage).accumulate(random_batch(settings, CPU), 0)

    assert loss.isfinite()
    assert not all(map(torch.equal, before, stage.trained_parameters().values(), strict=True))


def test_the_benchmark_reports_each_stage_beside_stock_diffusers():
    shape = WanShape(layers=1, heads=1, ffn_size=8, text_size=8)

    report = bench_train(TrainBenchSettings(shape=shape, height=32, frames=5, repeats=1))

    assert [row["name"] for row in report["results"]] == ["panorama", "action", "memory"]
    assert all(row["speedup"] == row["baseline"]["seconds"] / row["seconds"] for row in report["results"])
