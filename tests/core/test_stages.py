import itertools
from collections import Counter

import numpy as np
import pytest
import torch

from panoworld.generation.settings import AnchorRule
from panoworld.training.loop import Diverged, PlainEngine, train
from panoworld.training.order import SampleOrder
from panoworld.training.settings import TrainingSettings, WindowSettings
from panoworld.training.stages import STAGES, load_stage
from panoworld.training.windows import cut_windows
from tests.models import CHUNKING, batch_for, pairs_for, simulated, with_random_stages

EARLIER = {"pretrain": [], "panorama": [], "action": ["panorama"], "memory": ["panorama", "action"]}
EARLIER["joint"] = ["panorama", "action", "memory"]
EARLIER |= {"causal": EARLIER["joint"], "decoder": []}
EARLIER |= {name: [*EARLIER["joint"], "causal", "dmd"] for name in ("ode", "dmd", "rolling")}
OWN = {"pretrain": "backbone.", "panorama": ".lora_", "action": "dprc.", "memory": "gma.", "joint": "", "decoder": ""}
OWN |= {"causal": ".student.", "ode": ".student.", "dmd": ".lora_", "rolling": ".lora_"}


def batch_of(bundle, name):
    if name == "ode":
        return pairs_for(bundle)
    return batch_for(bundle, frames=17 if name == "rolling" else None)


def fit(bundle, name, **changes):
    chosen = {"stage": name, "updates": 4, "learning_rate": 1e-2, "pair_updates": 1, "chunking": CHUNKING}
    chosen |= {"matching": {"critic_updates": 1, "critic_learning_rate": 1e-2}, "decoder": {"width": 8}}
    stage = load_stage(bundle, TrainingSettings(**chosen | changes))
    before = {key: value.clone() for key, value in stage.model.state_dict().items()}
    metrics = list(train(PlainEngine(stage), itertools.repeat(batch_of(bundle, name)), stage.settings))
    return stage, before, metrics


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_changes_all_of_its_own_parameters_and_no_others(untrained, tmp_path, name):
    bundle = with_random_stages(untrained, tmp_path, EARLIER[name])

    stage, before, _ = fit(bundle, name)

    after = stage.model.state_dict()
    assert {key for key in after if not after[key].equal(before[key])} == {key for key in after if OWN[name] in key}


@pytest.mark.parametrize("name", STAGES)
def test_a_saved_stage_gives_the_same_loss(untrained, tmp_path, name):
    bundle = with_random_stages(untrained, tmp_path, EARLIER[name])
    stage, _, _ = fit(bundle, name)
    weights = {key: value.detach() for key, value in stage.trained_parameters().items()}

    saved = bundle.save_trained(tmp_path / "saved", name, weights, **stage.bundle_settings())
    loaded = load_stage(saved, stage.settings)

    batch = batch_of(bundle, name)
    torch.testing.assert_close(loaded(batch, 3), stage(batch, 3))
    assert loaded.trained_parameters().keys() == weights.keys()


@pytest.mark.parametrize("name", ["panorama", "action", "memory", "causal", "dmd"])
def test_recomputed_blocks_and_bf16_give_the_same_gradients(student, name):
    def gradient(prepare):
        stage = load_stage(student, TrainingSettings(stage=name))
        prepare(stage.model)
        stage(batch_for(student), 5).backward()
        return torch.cat([value.grad.flatten() for value in stage.parameters() if value.grad is not None])

    plain = gradient(lambda model: None)

    torch.testing.assert_close(gradient(lambda model: setattr(model, "recompute_share", 1)), plain)
    assert 0.99 < torch.cosine_similarity(gradient(lambda model: model.use_bf16()), plain, dim=0) < 1


def test_divergence_stops_the_run(untrained):
    with pytest.raises(Diverged, match="learning_rate"):
        fit(untrained, "pretrain", learning_rate=1e30)


def test_anchors_are_the_earliest_frames_in_range_before_the_window():
    clip, _ = simulated(0, frames=33)
    positions = np.array(clip.positions)

    opening, *anchored = cut_windows(clip, 9, AnchorRule(), WindowSettings(random_starts=5))

    assert (opening.frames[0], opening.anchors, len(anchored)) == (0, (), 5)
    for window in anchored:
        start = window.frames[0]
        distances = np.linalg.norm(positions[:start] - positions[start], axis=1)
        assert list(window.anchors) == [index for index, metres in enumerate(distances) if 0.2 <= metres <= 2][:4]
        assert window.frames == tuple(range(start, start + 9))
        assert start + 9 <= 33


@pytest.mark.parametrize("frames", [9, 49])
def test_paced_windows_stop_slow_and_turn_back_within_the_trained_speed(frames):
    clip, _ = simulated(0, frames=33)

    windows = cut_windows(clip, 9, AnchorRule(), WindowSettings(random_starts=0, paced=60, frames=frames))[-60:]

    orders, anchors = np.array([window.frames for window in windows]), np.array([window.anchors for window in windows])
    assert (orders.shape, anchors.shape) == ((60, frames), (60, 4))
    assert set(orders.flat) | set(anchors.flat) <= set(range(33))
    assert set(np.diff(orders).flat) == {-1, 0, 1}
    assert set((orders[:, 4:] - orders[:, :-4]).flat) >= {-4, -2, 0, 2, 4}


def test_datasets_mix_by_weight_and_each_sees_whole_epochs():
    order = SampleOrder(sizes=(30, 5), weights=(3, 1), seed=0, caption_dropout=0.25)

    draws = [order.draw(number) for number in range(400)]

    assert Counter(draw.window for draw in draws) == {window: 10 if window < 30 else 20 for window in range(35)}
    assert 70 < sum(draw.drop_caption for draw in draws) < 130
    assert len({draw.seed for draw in draws}) == 400


def test_long_windows_are_only_those_that_rolling_reads():
    clip, _ = simulated(0, frames=33)

    windows = cut_windows(clip, 9, AnchorRule(), WindowSettings(random_starts=0, paced=1, frames=33))

    assert [bool(window.anchors) for window in windows] == [True]


def test_weights_decide_how_often_a_dataset_is_seen():
    order = SampleOrder((10, 1000), (7, 5), 0, 0)
    from_first = sum(order.draw(number).window < 10 for number in range(120))

    assert order.passes(120) == [from_first / 10, (120 - from_first) / 1000]
