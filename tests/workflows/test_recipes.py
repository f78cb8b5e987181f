"""Recipes and plans. None of this starts Ray."""

import os
import shutil
import subprocess
import sys

import pytest

from panoworld import InputError
from panoworld.clips import Clip
from panoworld.generation.bundle import Bundle
from panoworld.yaml_files import parse_assignments
from panoworld_actors.datasets import publish
from panoworld_actors.leases import hold
from panoworld_workflows.plan import plan
from panoworld_workflows.recipe import load_recipe
from tests.support import panoworld, panoworld_json

STUDENT = ["causal", "pairs", "ode", "dmd", "rolling"]


def planned(workspace, *assignments, recipe="tiny", **profile):
    steps = plan(load_recipe(str(recipe), {"cluster": profile, **parse_assignments(assignments)}), str(workspace))
    for step in steps:
        if step.problem:
            raise step.problem
    return {step.name: step for step in steps}


@pytest.fixture
def footage(tmp_path):
    (folder := tmp_path / "footage").mkdir()
    (folder / "one.mp4").write_bytes(b"1")
    return folder


def changed(before, after):
    return [name for name in after if after[name].identity != before[name].identity]


def test_distilling_the_small_model_reuses_all_that_made_it(tmp_path):
    small, distilled = (planned(tmp_path, recipe=name) for name in ("small", "small-realtime"))

    assert changed(distilled, small) == ["register"]
    assert set(STUDENT) <= distilled.keys() - small.keys()


def test_a_setting_changes_its_step_and_those_after_it(tmp_path):
    before, after = planned(tmp_path), planned(tmp_path, "steps.action.updates=7")
    for step in before.values():
        step.begin()

    assert changed(before, after) == ["action", "memory", *STUDENT, "evaluate", "register"]
    assert after["action"].reason() == f"updates changed from {before['action'].step.updates} to 7"
    assert after["memory"].reason() == "model (action) changed"
    assert "resume" in after["panorama"].reason()


def test_the_defaults_for_generation_change_no_training(tmp_path):
    before, after = planned(tmp_path), planned(tmp_path, "steps.base.sampling.steps=7", "steps.base.video_height=128")

    assert changed(before, after) == ["evaluate", "register"]


def test_a_finished_model_is_handed_on_with_the_recipes_defaults(tmp_path, untrained):
    stored = {"model": str(shutil.copytree(untrained.folder, tmp_path / "model"))}
    steps = load_recipe("tiny", parse_assignments(["steps.base.sampling.steps=7"])).steps

    handed_on = Bundle.open(steps["action"].handed_on(stored, steps)["model"])

    assert (handed_on.config.sampling.steps, handed_on.fingerprint) == (7, untrained.fingerprint)
    assert Bundle.open(stored["model"]).config == untrained.config
    same = {"model": str(handed_on.folder)}
    assert steps["memory"].handed_on(same, steps) == same


def test_null_lets_epochs_replace_inherited_updates(tmp_path):
    steps = planned(tmp_path, "steps.action.updates=null", "steps.action.epochs=2")

    assert steps["action"].step.for_windows(10).updates == 5


def test_hardware_and_names_are_no_part_of_identity(tmp_path):
    (tmp_path / "renamed.yaml").write_text(
        "extends: tiny\nname: other\nsteps:\n  test_scenes:\n  unseen: {kind: simulate, split: test, clips: 48}\n"
        "  evaluate: {dataset: unseen}\n"
    )

    renamed = planned(tmp_path, recipe=tmp_path / "renamed.yaml", workers=4, zero_stage=3)

    assert {step.identity for step in renamed.values()} == {step.identity for step in planned(tmp_path).values()}


def test_a_new_source_object_changes_curation_and_training(tmp_path):
    (tmp_path / "footage").mkdir()
    (tmp_path / "footage" / "one.mp4").write_bytes(b"1")
    source = f"steps.footage.source={tmp_path / 'footage'}"
    before = planned(tmp_path, source, recipe="tiny-footage")
    before["footage"].begin()
    assert not changed(before, planned(tmp_path, source, recipe="tiny-footage"))

    (tmp_path / "footage" / "one.tum").write_bytes(b"2")

    after = planned(tmp_path, source, recipe="tiny-footage")
    assert set(after) - set(changed(before, after)) == {"scenes", "test_scenes"}
    assert after["footage"].reason() == "its source changed"


def test_a_source_is_what_curation_would_read(tmp_path, footage):
    def identity():
        return planned(tmp_path, f"steps.footage.source={footage}/one.mp4", recipe="tiny-footage")["footage"].identity

    identities = [identity()]
    for name in (".DS_Store", "notes.md", "one.tum", "../flight.yaml"):
        (footage / name).write_text("split: test")
        identities.append(identity())

    assert [identities.index(one) for one in identities] == [0, 0, 0, 3, 4]


def test_a_step_whose_output_was_deleted_runs_again(tmp_path):
    step = planned(tmp_path)["scenes"]
    (tmp_path / "dataset").mkdir()
    with hold(step.folder, "the step") as lease:
        step.finish({"dataset": str(tmp_path / "dataset")}, lease)
    assert step.result()

    (tmp_path / "dataset").rmdir()

    assert (step.result(), step.reason()) == (None, "its output is gone or incomplete")


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("steps.action.update=3", "did you mean 'updates'"),
        ("steps.acton.updates=3", "step acton: has no `kind`"),
        ("steps.action.model=scenes", "no step 'scenes' makes a model"),
        ("steps.panorama.model=memory", "wait for each other"),
        ("steps.action.stage=pretrain", "Pretrain first"),
        ("steps.action.batch_size=3", "multiple of 2"),
        ("steps.action.epochs=2", "both given"),
        ("steps.base.pretrained=Wan-AI/Wan2.2-TI2V-5B-Diffusers", "or else `small`"),
        ("steps.scenes.frames=21 steps.paced.paced=0", "25 frames or more"),
        ("steps.causal.chunking.latents=3", "chunks of 12 frames"),
        ("steps.causal.model=action", "no memory stage before it"),
        ("steps.ode.windows=paced", "takes `ode_pairs`"),
        ("steps.rolling.windows=paced", "no longer than a clip"),
        ("steps.dmd.windows=long", "another length"),
        ("steps.pairs.windows=long", "step pairs: reads windows of another length"),
        ("steps.dmd.updates=5", "only the critic"),
        ("cluster.offload=all", "zero_stage: 3"),
        ("cluster.compile=true cluster.zero_stage=3", "compile: false"),
        ("clip.frames=20", "17 or 21"),
        ("clip.height=60", "Use 56 or 64"),
        ("name=../elsewhere", "name"),
    ],
)
def test_a_wrong_recipe_is_refused_before_anything_runs(tmp_path, assignment, message):
    with pytest.raises(InputError, match=message):
        planned(tmp_path, *assignment.split())


def test_a_student_is_not_released_over_a_teacher_that_has_changed(tmp_path):
    late = "steps.late={kind: train, stage: action, model: rolling, windows: encode}"

    with pytest.raises(InputError, match="teacher has since changed, in the action stage"):
        planned(tmp_path, late, "steps.register.model=late")


def test_plan_writes_nothing(tmp_path):
    steps = panoworld_json("plan", "smoke", cwd=tmp_path)["steps"]

    assert {(step["action"], step["reason"]) for step in steps} == {("run", "it has never run")}
    assert not list(tmp_path.iterdir())


def test_a_bad_file_ends_in_one_message(tmp_path):
    (tmp_path / "loop.yaml").write_text("extends: loop.yaml\n")

    finished = panoworld("run", "loop.yaml", "--json", cwd=tmp_path)

    assert (finished.returncode, finished.stdout) == (1, "")
    assert finished.stderr == f"error: {tmp_path}/loop.yaml: extends itself. Remove one `extends`.\n"


@pytest.mark.parametrize(
    "arguments",
    [
        "run tiny --set steps.action.update=3",
        "submit tiny --address head:8265",
        "curate missing dataset",
        "generate model --image missing.jpg --out a.mp4",
        "generate model --manifest missing.csv",
        "evaluate model . --set clps=1",
        "serve missing",
    ],
)
def test_a_refusal_waits_for_no_large_library(tmp_path, arguments):
    refused = panoworld(*arguments.split(), cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})

    imported = {line.rpartition("|")[2].strip() for line in refused.stderr.splitlines()}
    assert "\nerror: " in refused.stderr
    assert imported & {"typer", "torch", "ray", "mlflow", "scipy", "cv2", "av"} == {"typer"}


def test_a_command_that_has_loaded_triton_ends_with_its_own_words(tmp_path):
    script = "import triton; from panoworld_workflows.cli.main import main; main()"

    ended = subprocess.run([sys.executable, "-c", script, "run", "nothing"], capture_output=True, cwd=tmp_path)

    assert ended.returncode == 1
    assert [line[:6] for line in ended.stderr.splitlines()] == [b"error:"]


@pytest.mark.parametrize("recipe", ["paper", "paper-720p"])
def test_the_paper_recipes_fit_an_80_gb_gpu_by_estimate(tmp_path, recipe):
    refused = panoworld("plan", recipe, cwd=tmp_path)
    (tmp_path / "footage").mkdir()
    (tmp_path / "footage" / "one.mp4").write_bytes(b"1")

    steps = panoworld_json("plan", recipe, "--set", "cluster.wait_seconds=600", cwd=tmp_path)["steps"]

    assert refused.returncode == 1
    assert "footage: holds no files" in refused.stderr
    assert [10 < step["memory_gb"] < 80 for step in steps if step["kind"] == "train"] == [True] * 5


def test_a_size_that_wan_cannot_take_is_refused_with_ones_it_can(tmp_path, wan_base, footage):
    with pytest.raises(InputError, match="Use 704 or 736"):
        planned(
            tmp_path,
            "clip.height=720",
            f"steps.footage.source={footage}",
            f"steps.base.pretrained={wan_base}",
            recipe="paper",
        )


def test_plan_refuses_resources_that_are_not_there(tmp_path):
    finished = panoworld("plan", "tiny", "--set", "cluster.cpus_per_worker=5000", cwd=tmp_path)

    assert finished.returncode == 1
    assert "asks for 2 × 5000 CPU, and the cluster has room for 0" in finished.stderr


def test_nodes_without_gpus_do_not_raise_a_gpu_workers_share(monkeypatch):
    from panoworld_actors import resources

    monkeypatch.setattr(resources, "_nodes", lambda: [{"CPU": 24, "GPU": 4}, {"CPU": 64}])
    monkeypatch.setattr(resources, "cluster_cpus", lambda: 88)

    assert resources.worker_resources(load_recipe("paper").profile) == {"CPU": 3, "GPU": 1}


def test_plan_refuses_a_dataset_without_poses(tmp_path):
    publish(str(tmp_path / "walks"), [Clip(id="a", source="a.mp4", height=64, times=range(33))], {})
    walks = f"steps.walks={{kind: dataset, location: {tmp_path / 'walks'}}}"

    with pytest.raises(InputError, match="step action: has no clips with poses"):
        planned(tmp_path, walks, "steps.encode.datasets={scenes: 0, walks: 1}")


def test_a_captioners_hardware_is_no_part_of_identity(tmp_path, footage):
    before, after = (
        planned(tmp_path, f"steps.footage.source={footage}", f"steps.footage.captioner.workers={count}", recipe="paper")
        for count in (4, 8)
    )

    assert not changed(before, after)
