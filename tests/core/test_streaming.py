"""The causal model: its cache, its decoders and its flights."""

import itertools

import numpy as np
import pytest
import torch
from torch.nn import functional

from panoworld import InputError, PanoWorldPipeline
from panoworld.generation.alignment import steady_latents
from panoworld.generation.flight import advance_together
from panoworld.generation.flight_plan import FlightPlan
from panoworld.generation.memory import ViewBank
from panoworld.generation.rollout import Rollout
from panoworld.generation.settings import AnchorRule
from panoworld.media.images import read_panorama
from panoworld.models.attention import KeysValues, attend
from panoworld.models.light_decoder import LightDecoder
from panoworld.models.settings import Chunking, LightDecoderShape
from panoworld.models.sight import Sight, teacher_forcing
from panoworld.training.settings import TrainingSettings
from panoworld.training.stages import load_stage
from tests.models import CPU, batch_for, wan_bundle, with_random_stages

FORWARD = np.tile([0.15, 0, 0], (4, 1))


@pytest.fixture(scope="module")
def pipeline(student):
    return PanoWorldPipeline(student)


@pytest.fixture(scope="module")
def wan_student(wan_base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wan-student")
    stages = ("action", "memory", "causal", "decoder")
    return with_random_stages(wan_bundle(folder / "base", wan_base, "roll"), folder, stages)


@pytest.fixture(scope="module")
def first(photo):
    return read_panorama(str(photo), 32)


def test_chunks_attend_as_under_the_papers_mask():
    """1 + 4×5: a clean chunk sees clean chunks up to itself, and a noisy one sees itself and earlier clean ones."""
    clean, noisy = teacher_forcing(21, Chunking(latents=4, window=20))
    chunk = (torch.cat([torch.arange(17), torch.arange(1, 21)]) + 3) // 4
    is_clean = torch.arange(37) < 17
    earlier, same = (
        chunk[None] < chunk[:, None],
        (chunk[None] == chunk[:, None]) & (is_clean[None] == is_clean[:, None]),
    )
    queries, keys, values = torch.randn(3, 1, 37, 1, 8)

    pairs = Sight(clean + noisy).of_block(0).pairs("backbone", queries, KeysValues(keys, values))

    masked = functional.scaled_dot_product_attention(
        *(part.transpose(1, 2) for part in (queries, keys, values)), (earlier & is_clean[None]) | same
    )
    torch.testing.assert_close(torch.cat([attend(*pair) for pair in pairs], dim=1), masked.transpose(1, 2))


@pytest.mark.parametrize(("latents", "window"), [(1, 2), (2, 3), (2, 8), (4, 4)])
def test_cached_chunks_equal_one_masked_pass(trained, latents, window):
    chunking = Chunking(latents=latents, window=window, lora_rank=2)
    stage, batch = load_stage(trained, TrainingSettings(stage="causal", chunking=chunking)), batch_for(trained, 2, 33)
    rollout = Rollout.start(stage.model, chunking, batch.text, batch.latents[:, :, :1], batch.centres[:, :1])

    spans = [slice(start, start + latents) for start in range(1, 9, latents)]
    made = [rollout.extend(batch.centres[:, at], batch.anchors, lambda at=at: batch.noise[:, :, at], 1) for at in spans]

    batch.latents[:, :, 1:] = torch.cat(made, dim=2).detach()
    at_once = batch.noise[:, :, 1:] - stage.forced_velocity(batch, batch.noise[:, :, 1:], torch.ones(2, 8))
    torch.testing.assert_close(at_once, batch.latents[:, :, 1:], atol=1e-4, rtol=0)
    assert rollout.centres.shape[1] == 1 + window


def test_the_merged_student_is_the_trained_one(student):
    batch = batch_for(student)

    def velocity(model):
        given = model.condition(batch.text, (4, 8), batch.centres, batch.anchors)
        return model(batch.latents, torch.full((2, 3), 500.0), given)

    merged = velocity(student.load_generator())

    unmerged = velocity(load_stage(student, TrainingSettings(stage="dmd")).model)
    torch.testing.assert_close(merged, unmerged, atol=1e-4, rtol=0)
    assert (merged - velocity(student.load_transformer())).abs().max() > 0.1


@pytest.mark.parametrize("kind", ["linear", "wan", "light"])
def test_streamed_decoding_equals_decoding_at_once(student, wan_student, kind):
    bundle = student if kind == "linear" else wan_student
    decoder = bundle.load_light_decoder() if kind == "light" else bundle.load_codec(CPU)
    latents, state = torch.randn(1, bundle.shape.latent_channels, 8, 2, 4), {}

    with torch.no_grad():
        streamed = torch.cat([decoder.decode(part, state) for part in latents.split([1, 4, 1, 2], dim=2)], dim=2)
        whole, turned = decoder.decode(latents), decoder.decode(latents.roll(1, -1))

    side = bundle.shape.latent_side
    assert whole.shape == (1, 3, 29, 2 * side, 4 * side)
    torch.testing.assert_close(streamed, whole, atol=1e-4, rtol=0)
    torch.testing.assert_close(turned, whole.roll(side, -1), atol=1e-4, rtol=0)


def test_the_light_decoder_takes_under_a_tenth_of_wans_arithmetic():
    from diffusers import AutoencoderKLWan
    from torch.utils.flop_counter import FlopCounterMode

    from panoworld.models.codecs import WanCodec
    from panoworld.models.shapes import WAN_5B_VAE

    def operations(decoder):
        state = {}
        decoder.decode(torch.empty(1, 48, 1, 30, 60), state)
        with FlopCounterMode(display=False) as counter:
            decoder.decode(torch.empty(1, 48, 4, 30, 60), state)
        return counter.get_total_flops()

    with torch.device("meta"), torch.no_grad():
        wan = operations(WanCodec(AutoencoderKLWan(**WAN_5B_VAE), wrap=True))
        light = operations(LightDecoder(48, 16, LightDecoderShape()))

    assert wan == pytest.approx(125e12, rel=0.02)  # diffusers' own layers take 136e12
    assert light < wan / 10


def test_later_motion_never_alters_earlier_frames(pipeline, photo):
    straight, turning = (np.stack(list(pipeline.stream(photo, [FORWARD] * 4 + [last]))) for last in (FORWARD, -FORWARD))

    assert straight.shape == (21, 32, 64, 3)
    assert np.array_equal(straight[:17], turning[:17])
    assert not np.array_equal(straight[17:], turning[17:])


def test_motion_is_read_only_as_frames_are_taken_and_in_any_portions(pipeline, photo):
    read = itertools.count()
    endless = (FORWARD[:1] for _ in read)

    frames = list(itertools.islice(pipeline.stream(photo, endless), 9))

    assert next(read) == 8
    assert np.array_equal(frames, list(pipeline.stream(photo, [FORWARD[:3], FORWARD[:0], FORWARD, FORWARD[:1]])))


def test_a_move_beyond_the_trained_speed_is_subdivided(pipeline, photo):
    slow, fast = (list(pipeline.stream(photo, motion)) for motion in ([FORWARD] * 3, [3 * FORWARD]))

    assert np.array_equal(fast, slow[::3])


@pytest.mark.parametrize(
    ("moves", "message"),
    [(2 * FORWARD, "the limit is 0.15 m"), (FORWARD[:3], "Give 4"), (FORWARD * np.nan, "finite"), ("up", "finite")],
)
def test_bad_moves_are_refused_and_leave_the_flight_as_it_was(pipeline, first, moves, message):
    flight = pipeline.start_flight(first)

    with pytest.raises(InputError, match=message):
        flight.advance(moves)

    assert np.array_equal(flight.advance(FORWARD), pipeline.start_flight(first).advance(FORWARD))


def test_a_bidirectional_model_does_not_stream(trained, photo):
    with pytest.raises(InputError, match="not causal"):
        PanoWorldPipeline(trained).stream(photo, [])


def test_a_causal_model_makes_videos_of_any_length(pipeline, first):
    for frames in (1, 2, 9, 14):
        plan = FlightPlan.through(np.arange(frames)[:, None] * FORWARD[0])
        assert len(list(pipeline.fly(first, plan, generator=0))) == frames


@pytest.mark.parametrize("kind", ["linear", "wan", "light"])
def test_a_saved_flight_carries_on_elsewhere(student, wan_student, first, kind):
    bundle = student if kind == "linear" else wan_student
    moves = FORWARD / 0.15 * bundle.config.clip.step
    flight = PanoWorldPipeline(bundle).start_flight(first, "snow", seed=2**63 - 1, light_decoder=kind == "light")
    for _ in range(4):
        flight.advance(moves)

    resumed = PanoWorldPipeline.from_pretrained(bundle.folder).resume_flight(flight.save())

    for _ in range(3):
        assert np.array_equal(resumed.advance(-moves), flight.advance(-moves))
    np.testing.assert_allclose(resumed.position, 4 * moves[0])


def test_another_models_flight_and_a_damaged_one_are_refused(pipeline, student, first, tmp_path):
    saved = pipeline.start_flight(first).save()

    with pytest.raises(InputError, match="another model"):
        PanoWorldPipeline(with_random_stages(student, tmp_path, ["dmd"])).resume_flight(saved)
    with pytest.raises(InputError, match="damaged"):
        pipeline.resume_flight(saved[:-10])


def test_a_flight_far_from_its_start_is_the_same_flight(pipeline, first):
    near, far = pipeline.start_flight(first), pipeline.start_flight(first)
    for flight in (near, far):
        for _ in range(4):
            flight.advance(FORWARD)
    far.bank.positions += 1e7
    far.rollout.centres = torch.cat([far.rollout.centres[:, :1], far.rollout.centres[:, 1:] + 1e7], dim=1)

    assert np.abs(far.advance(FORWARD).astype(int) - near.advance(FORWARD)).max() <= 1


def test_the_bank_thins_as_a_search_of_all_pairs_would():
    positions = np.random.default_rng(0).normal(size=(200, 3))
    bank, kept = ViewBank(AnchorRule(), capacity=20), []

    bank.add(positions, torch.zeros(1, 1, 200, 1, 1))

    for position in positions:
        kept.append(position)
        if len(kept) > 20:
            pairs = itertools.combinations(range(21), 2)
            del kept[min(pairs, key=lambda pair: np.linalg.norm(kept[pair[0]] - kept[pair[1]]))[1]]
    assert np.array_equal(bank.positions, kept)


def test_flights_in_one_batch_fly_as_they_do_alone(pipeline, first):
    def started():
        flights = [pipeline.start_flight(first, prompt, seed) for seed, prompt in enumerate(["", "snow", "", "sea"])]
        for flight, chunks in zip(flights, [3, 5, 4, 1], strict=True):
            for _ in range(chunks):
                flight.advance(FORWARD)
        flights[2].bank.positions += 100  # nothing to recall
        return flights

    alone, together, moves = started(), started(), [FORWARD, -FORWARD, 0 * FORWARD, FORWARD]

    for _ in range(2):
        expected = [flight.advance(move) for flight, move in zip(alone, moves, strict=True)]
        assert np.abs(np.array(advance_together(together, moves), int) - expected).max() <= 1


def test_steadying_undoes_a_drift_of_colour_and_leaves_a_turned_view_alone():
    photo = torch.randn(1, 3, 1, 4, 8)
    turned = photo.roll(3, -1)

    torch.testing.assert_close(steady_latents(turned, photo, 0.5), turned)
    torch.testing.assert_close(steady_latents(turned + 2, photo, 0.5), turned + 1)
    torch.testing.assert_close(steady_latents(5 * turned, photo, 1), turned)


@pytest.mark.parametrize("light", [False, True])
def test_a_flight_resumes_in_another_precision(wan_student, first, light):
    flight = PanoWorldPipeline(wan_student).start_flight(first, light_decoder=light)
    flight.advance(FORWARD / 3)

    resumed = PanoWorldPipeline(wan_student, precision="bf16").resume_flight(flight.save())

    assert np.median(np.abs(resumed.advance(FORWARD / 3).astype(int) - flight.advance(FORWARD / 3))) < 8


def test_a_chunk_that_fails_leaves_the_flight_as_it_was(pipeline, first, monkeypatch):
    flight = pipeline.start_flight(first)
    with monkeypatch.context() as patched:
        patched.setattr(pipeline.transformer.backbone.blocks[-1].ffn, "forward", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            flight.advance(FORWARD)

    assert np.array_equal(flight.advance(FORWARD), pipeline.start_flight(first).advance(FORWARD))


def test_moves_may_come_singly_and_a_wrong_start_is_named(pipeline, photo, first):
    for singly in (FORWARD, map(tuple, FORWARD)):
        assert np.array_equal(list(pipeline.stream(photo, singly)), list(pipeline.stream(photo, [FORWARD])))
    for arguments, subject in [((photo,), "first"), ((first, None), "prompt"), ((first, "", 1.5), "seed")]:
        with pytest.raises(InputError, match=f"^{subject}"):
            pipeline.start_flight(*arguments)
