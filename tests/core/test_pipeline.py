import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from panoworld import InputError, PanoWorldPipeline, storage
from panoworld.download_cache import cached_folder
from panoworld.evaluation.variants import Flyer
from panoworld.generation.bundle import Bundle
from panoworld.generation.flight_plan import FlightPlan, plan_flight
from panoworld.generation.memory import ViewBank
from panoworld.generation.settings import AnchorRule
from panoworld.geometry.paths import PATH_NAMES, named_path
from panoworld.geometry.poses import Trajectory
from panoworld.media.images import read_panorama
from panoworld.settings import ClipShape
from tests.models import CPU, simulated, wan_bundle


@pytest.fixture(scope="module")
def pipeline(trained):
    return PanoWorldPipeline.from_pretrained(trained.folder)


def flight(pipeline, photo, path="forward", seed=0, **options):
    return pipeline(photo, path, generator=torch.Generator().manual_seed(seed), **options).frames[0]


def posed(positions, rotations):
    return Trajectory(np.arange(float(len(positions))), positions, rotations)


def test_a_seed_decides_the_video(pipeline, photo):
    video = flight(pipeline, photo)

    assert video.shape == (9, 32, 64, 3)
    assert np.array_equal(flight(pipeline, photo), video)
    for other in ({"seed": 1}, {"path": "backward"}, {"prompt": "snow"}):
        assert not np.array_equal(flight(pipeline, photo, **other), video)


def test_shifting_and_turning_a_whole_path_changes_nothing(pipeline, photo, tmp_path):
    """The file's first pose is the image's, wherever on Earth that is."""
    path, heading = named_path("arc", 25, 0.15), Rotation.from_euler("z", [[130]] * 25, degrees=True)
    (tmp_path / "far.tum").write_text(
        posed(heading.apply(path) + np.array([512_000, 5_400_000, 300]), heading).to_tum()
    )

    moved = flight(pipeline, photo, tmp_path / "far.tum")

    assert np.abs(moved - flight(pipeline, photo, path)).max() <= 1.01 / 255


def test_rotation_is_applied_to_finished_frames(pipeline, photo):
    path = named_path("forward", 9, 0.15)
    turning_left = Rotation.from_euler("z", 22.5 * np.arange(9)[:, None], degrees=True)

    turned, straight = flight(pipeline, photo, posed(path, turning_left)), flight(pipeline, photo, path)

    for index in range(9):
        assert np.abs(turned[index] - np.roll(straight[index], 4 * index, axis=1)).max() <= 1.01 / 255


@pytest.mark.parametrize("frames", [1, 2, 9, 10, 30])
def test_any_length_can_be_flown(pipeline, photo, frames):
    assert len(flight(pipeline, photo, num_frames=frames)) == frames


def test_later_clips_recall_earlier_views(trained, photo):
    remembering, forgetting = PanoWorldPipeline(trained), PanoWorldPipeline(trained)
    del forgetting.transformer.gma[:]

    first, second = (flight(pipeline, photo, "loop", num_frames=25) for pipeline in (remembering, forgetting))

    assert np.array_equal(first[:9], second[:9])
    assert not np.array_equal(first[9:], second[9:])


def test_memory_is_bounded_and_keeps_the_first_view_of_a_place():
    bank = ViewBank(AnchorRule(count=1), capacity=5)
    for lap in range(3):
        bank.add(named_path("forward", 5, 1.0) + 0.01 * lap, torch.full((1, 2, 5, 1, 2), float(lap)))

    recalled = bank.recall(np.array([[9.0, 0, 0], [4, 0, 0]]), CPU)

    assert len(bank) == 5
    assert not recalled.latents.any()
    assert recalled.centres.tolist() == [[[4, 0, 0]]]
    assert bank.recall(np.array([[9.0, 0, 0]]), CPU) is None


@pytest.mark.parametrize("name", PATH_NAMES)
def test_named_paths_keep_the_step(name):
    waypoints = plan_flight(name, 33, ClipShape(step=0.2)).waypoints

    np.testing.assert_allclose(np.linalg.norm(np.diff(waypoints, axis=0), axis=1), [0.2] * 32)
    assert (np.linalg.norm(waypoints[-1]) < 1e-9) == (name == "loop")


def test_a_fast_path_with_a_pause_is_flown_at_the_models_step():
    plan = plan_flight(np.array([[0, 0, 0], [1, 0, 0], [1, 0, 0], [1, 0, 0.5]]), None, ClipShape(step=0.25))

    assert plan.offsets.tolist() == [0, 4, 4, 6]
    assert len(plan.waypoints) == 7


def test_steady_frames_are_whole_steps_round_a_corner():
    square = np.array([[0, 0, 0], [4, 0, 0], [4, 4, 0], [0, 4, 0], [0, 0, 0]])

    plan, few = (plan_flight(square, frames, ClipShape(step=0.15), pace="steady") for frames in (None, 2))

    assert plan.offsets.tolist() == list(range(108))
    assert np.array_equal(few.waypoints, plan.waypoints)


@pytest.mark.parametrize("step", [0.05, 0.15, 0.5])
def test_evaluation_scores_what_generation_makes(pipeline, photo, step):
    first, path = read_panorama(str(photo), 32), named_path("forward", 9, step)

    scored = Flyer(pipeline, pipeline.config.sampling).fly(first, path, "", 0, [])["model"]

    assert np.array_equal(scored, np.rint(255 * flight(pipeline, photo, path)))


def test_a_view_with_reversed_channels_and_a_list_of_one_generator(student, photo):
    causal, first = PanoWorldPipeline.from_pretrained(student.folder), read_panorama(str(photo), 32)
    moves = np.zeros((causal.config.chunk_frames, 3))

    frames = causal.start_flight(first[..., ::-1].copy()[..., ::-1]).advance(moves)

    assert np.array_equal(frames, causal.start_flight(first).advance(moves))
    assert np.array_equal(causal(photo, generator=[torch.Generator().manual_seed(0)]).frames[0], flight(causal, photo))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "sideways"}, "neither a named path nor a file"),
        ({"path": np.array([[0, 0, 0], [np.nan, 0, 0]])}, "finite"),
        ({"path": np.array([[0, 0, 0], [1e9, 0, 0]])}, "in metres"),
        ({"num_frames": 0}, "between 1 and"),
        ({"height": 10**6}, "2048"),
        ({"height": 32, "width": 32}, "twice the height"),
        ({"num_inference_steps": 0}, "steps"),
    ],
)
def test_bad_requests_name_their_cause(pipeline, photo, options, message):
    with pytest.raises(InputError, match=message):
        flight(pipeline, photo, **options)


def test_a_bundle_loads_from_s3(trained, pipeline, photo, s3):
    storage.copy_folder(str(trained.folder), s3)

    assert np.array_equal(flight(PanoWorldPipeline.from_pretrained(s3), photo), flight(pipeline, photo))


def test_a_copy_that_nobody_asked_for_in_a_week_leaves_the_cache(trained, photo, s3, tmp_path, monkeypatch):
    monkeypatch.setenv("PANOWORLD_CACHE", str(tmp_path))
    storage.write_bytes(f"{tmp_path}/notes/mine.txt", b"mine")
    storage.copy_folder(str(trained.folder), f"{s3}/old")
    for name in ("wanted", "new"):
        storage.write_bytes(f"{s3}/{name}/weights", name.encode())
    in_service, wanted = PanoWorldPipeline.from_pretrained(f"{s3}/old"), cached_folder(f"{s3}/wanted")
    for entry in tmp_path.iterdir():
        os.utime(entry, (time.time() - 8 * 24 * 3600,) * 2)

    assert cached_folder(f"{s3}/wanted") == wanted
    new = cached_folder(f"{s3}/new")

    assert {entry for entry in tmp_path.iterdir() if entry.is_dir()} == {wanted, new, tmp_path / "notes"}
    assert np.array_equal(flight(in_service, photo), flight(PanoWorldPipeline.from_pretrained(f"{s3}/old"), photo))


def test_damaged_bundles_are_refused(trained, tmp_path):
    folder = shutil.copytree(trained.folder, tmp_path / "model")
    config = json.loads((folder / "panoworld.json").read_text())
    (folder / "gma.safetensors").write_bytes(b"cut short")
    with pytest.raises(InputError, match=r"gma\.safetensors: is damaged"):
        PanoWorldPipeline.from_pretrained(folder)
    (folder / "dprc.safetensors").unlink()
    with pytest.raises(InputError, match="lacks dprc"):
        Bundle.open(str(folder))
    (folder / "panoworld.json").write_text(json.dumps(config | {"format_version": 2}))
    with pytest.raises(InputError, match="Upgrade"):
        Bundle.open(str(folder))


def test_a_pretrained_base_is_pinned_and_not_copied(wan_base, tmp_path):
    base = shutil.copytree(wan_base, tmp_path / "base")
    bundle = wan_bundle(tmp_path / "model", str(base), "roll")
    with (base / "transformer" / "diffusion_pytorch_model.safetensors").open("r+b") as weights:
        weights.seek(-4, 2)
        weights.write(b"\1\2\3\4")

    assert [path.name for path in bundle.folder.iterdir()] == ["panoworld.json"]
    with pytest.raises(InputError, match="differs from the base"):
        PanoWorldPipeline.from_pretrained(bundle.folder)
    assert PanoWorldPipeline.from_pretrained(bundle.folder, base=wan_base).config == bundle.config


def test_a_base_on_s3_or_the_hub_gives_the_same_flight(wan_base, photo, s3, tmp_path, monkeypatch):
    commit, repository = "c0ffee" + "0" * 34, tmp_path / "hub" / "models--team--wan"
    shutil.copytree(wan_base, repository / "snapshots" / commit)
    storage.write_bytes(str(repository / "refs" / "main"), commit.encode())
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    storage.copy_folder(wan_base, s3)

    bases = {"folder": wan_base, "s3": s3, "hub": "team/wan"}
    bundles = {name: wan_bundle(tmp_path / f"on-{name}", base, "roll") for name, base in bases.items()}

    first, *others = (flight(PanoWorldPipeline(bundle), photo, num_inference_steps=2) for bundle in bundles.values())
    assert all(np.array_equal(first, other) for other in others)
    assert bundles["hub"].config.base.revision == commit
    with pytest.raises(InputError, match="cannot be fetched from the hub"):
        wan_bundle(tmp_path / "missing", "team/other", "roll")


def test_generation_needs_neither_ray_nor_pyav(trained, photo):
    program = f"""
import sys
sys.modules.update(dict.fromkeys(["ray", "av", "pyarrow", "mlflow", "boto3", "numba", "deepspeed"]))
from PIL import Image
import panoworld.training.loop
from panoworld import PanoWorldPipeline
print(PanoWorldPipeline.from_pretrained({str(trained.folder)!r})(Image.open({str(photo)!r})).frames.shape)
"""
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)

    assert finished.stdout.strip() == "(1, 9, 32, 64, 3)", finished.stderr


@pytest.mark.parametrize(("model", "flights"), [("untrained", 3), ("trained", 5), ("student", 3)])
def test_variants_that_come_to_the_same_are_flown_once(model, flights, request):
    pipeline = PanoWorldPipeline(request.getfixturevalue(model))
    photo, path = simulated(0, 5)[1][0], named_path("forward", 13, 0.15)
    compare = ["repeat", "reversed", "aligned", "refined_aligned"]

    videos = Flyer(pipeline, pipeline.config.sampling).fly(photo, path, "", 0, compare)

    assert list(videos) == ["model", *compare[1:], "replicated"]
    assert len(set(map(id, videos.values()))) == flights
    assert np.array_equal(videos["model"], list(pipeline.fly(photo, FlightPlan.through(path), generator=0)))


def test_a_pipeline_moves_without_reading_its_base_again(wan_base, tmp_path):
    base = shutil.copytree(wan_base, tmp_path / "base")
    pipeline = PanoWorldPipeline(wan_bundle(tmp_path / "model", str(base), "roll"))
    shutil.rmtree(base)

    pipeline.to("meta")

    assert pipeline.codec.encode(torch.zeros(1, 3, 1, 32, 64, device="meta")).is_meta
    assert all(weight.is_meta for weight in pipeline.text_encoder._model.parameters())


def test_a_height_between_whole_tokens_is_resized(pipeline, photo):
    assert flight(pipeline, photo, height=36).shape == (9, 36, 72, 3)
