"""Runs that meet a fault, and are run again. S3 and MLflow are behind relays that fail at a chosen request."""

import contextlib
import json
import os
import subprocess
import threading
import types
from pathlib import Path

import pytest
import yaml
from mlflow import MlflowClient

from panoworld import storage
from panoworld.media.video import read_clip
from panoworld.simulation.raw_flights import write_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld_actors.datasets import all_versions, clip_media
from panoworld_workflows.steps import KINDS
from tests.services import RAY_ENVIRONMENT, RayCluster, Relay, mlflow_server, needs_private_mounts, small_disk
from tests.support import PANOWORLD, background, panoworld, panoworld_json, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.drill]

FLIGHT = {"flights": 1, "height": 64, "seconds": 2, "speed": 2}
TRAINING = {"kind": "train", "stage": "action", "windows": "encode", "updates": 4, "batch_size": 2}
EVALUATION = {"kind": "evaluate", "fid_model": None, "compare": []}
SHARED = {"clip": {"height": 32, "frames": 9, "step": 0.2}, "cluster": {"workers": 1, "checkpoint_seconds": 0}}
BASE = {
    "kind": "base",
    "datasets": ["footage"],
    "small": {"layers": 1, "heads": 2, "head_size": 16, "ffn_size": 32, "latent_channels": 16},
    "architecture": {"wrap": "harmonic", "highest_harmonic": 3, "branch_heads": 1, "text_tokens": 16},
    "sampling": {"steps": 1, "guidance": 1},
}
FIRST = {
    "scenes": {"kind": "simulate", "clips": 2, "split": "test"},
    "flights": {"kind": "raw_flights", **FLIGHT},
    "footage": {"kind": "curate", "footage": "flights"},
    "base": BASE,
    "encode": {"kind": "encode", "model": "base", "datasets": {"footage": 1}},
    "action": TRAINING | {"model": "base"},
    "references": {"kind": "references", "dataset": "footage", "updates": 2},
    "evaluate": EVALUATION | {"model": "action", "dataset": "scenes"},
    "register": {"kind": "register", "model": "action", "name": "first", "alias": "champion"},
}
# Each kind of step, and a request in the middle of its work at which the driver dies.
FIRST_KILLS = {
    "simulate": ("s3", r"PUT \S+/scenes/indexes/"),
    "raw_flights": ("s3", r"PUT \S+/flight\.tum"),
    "curate": ("s3", r"PUT \S+/footage/versions/000001/manifest"),
    "base": ("s3", r"(PUT|POST) \S+/base-\w+/model/panoworld\.json"),
    "encode": ("s3", r"(PUT|POST) \S+/cache/latents/"),
    "train": ("s3", r"(PUT|POST) \S+/checkpoints/checkpoint_\S+/state\.json"),
    "references": ("s3", r"PUT \S+/references-\w+/result\.json"),
    "evaluate": ("s3", r"(PUT|POST) \S+/evaluation/report\.html"),
    "register": ("mlflow", r"POST \S+/registered-models/alias"),
}
REFRESH_KILLS = {
    "champion": ("s3", r"(PUT|POST) \S+/models/\w+/panoworld\.json"),
    "dataset": ("mlflow", r'"key": "location"'),
    "promote": ("mlflow", r'"key": "settled"'),
}


@pytest.fixture(scope="module")
def site(s3_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    with contextlib.ExitStack() as running:
        url = running.enter_context(mlflow_server(folder, str(folder / "artifacts")))
        s3, mlflow = (
            running.enter_context(contextlib.closing(Relay(at))) for at in (os.environ["AWS_ENDPOINT_URL"], url)
        )
        env = os.environ | {
            "AWS_ENDPOINT_URL": s3.url,
            "MLFLOW_TRACKING_URI": mlflow.url,
            "PANOWORLD_LEASE_SECONDS": "3",
        }
        cluster = running.enter_context(RayCluster(folder, env, private=False))
        cluster.start_head(cpus=2, dashboard=False)
        env |= RAY_ENVIRONMENT | {"RAY_ADDRESS": cluster.address}
        yield types.SimpleNamespace(
            folder=folder, bucket=s3_server, s3=s3, mlflow=mlflow, env=env, client=MlflowClient(url, url)
        )


def recipe(site, name, steps):
    path = site.folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump({"name": name, **SHARED, "steps": steps}, sort_keys=False))
    return path


def refresh_recipe(site, name, source, earlier):
    """Of the model that the run `earlier` registered."""
    tested = EVALUATION | {"dataset": "test"}
    gates = {"psnr": {"at_least": 1}}
    steps = {
        "footage": {"kind": "curate", "source": source},
        "champion": {"kind": "champion", "name": earlier["registered"].split("/")[1], "watch": ["footage"]},
        "test": {"kind": "dataset", "location": earlier["steps"]["scenes"]["dataset"]},
        "encode": FIRST["encode"] | {"model": "champion"},
        "finetune": TRAINING | {"model": "champion", "updates": 1},
        "evaluate": tested | {"model": "finetune"},
        "baseline": tested | {"model": "champion"},
        "promote": {
            "kind": "promote",
            "model": "finetune",
            "evaluation": "evaluate",
            "baseline": "baseline",
            "gates": gates,
        },
    }
    return recipe(site, name, steps)


def run_killed_at(site, arguments, kills):
    """Start the run again and again, and kill it a step later each time. Then let it finish."""
    log = site.folder / "killed.log"
    for kind, (service, request) in kills.items():
        with background([PANOWORLD, *arguments], log, site.env) as driver:
            killed = getattr(site, service).intercept(request, driver.kill)
            driver.wait(900)
        assert killed.wait(5), f"{kind} made no such request:\n{log.read_text()[-3000:]}"
        steps = panoworld_json("status", *arguments[-2:], "--limit", 1)["runs"][0]["steps"].values()
        assert "failed" not in {step["status"] for step in steps}
        assert_only_whole_things_are_published(arguments[-1])
    return panoworld_json(*arguments, env=site.env)


def assert_only_whole_things_are_published(workspace):
    for file in storage.list_objects(workspace):
        folder = storage.parent(file.location)
        if file.name.endswith("/versions/000001/manifest.json"):
            for version in all_versions(folder.removesuffix("/versions/000001")):
                assert all(len(read_clip(clip_media(version.root, clip.id))) == clip.frames for clip in version.clips())
        elif file.name.endswith("/panoworld.json"):
            assert storage.exists(f"{folder}/base/transformer/diffusion_pytorch_model.safetensors")


def assert_each_step_is_there_once(site, name, result):
    runs = site.client.search_runs([site.client.get_experiment_by_name(name).experiment_id])
    assert sorted(run.info.run_id for run in runs) == sorted(step["mlflow_run"] for step in result["steps"].values())
    assert {run.info.status for run in runs} == {"FINISHED"}
    assert all(step["dataset"].endswith("/000001") for step in result["steps"].values() if "dataset" in step)


def versions(site, name):
    return sorted(int(version.version) for version in site.client.search_model_versions(f"name = '{name}'"))


@pytest.fixture(scope="module")
def first(site):
    arguments = ["run", recipe(site, "first", FIRST), "--workspace", f"{site.bucket}/killed"]
    return run_killed_at(site, arguments, FIRST_KILLS)


def test_a_driver_killed_in_each_step_of_a_first_training_loses_and_doubles_nothing(site, first):
    assert_each_step_is_there_once(site, "first", first)
    assert versions(site, "first") == [1]
    assert site.client.get_model_version_by_alias("first", "champion").version == "1"
    losses = site.client.get_metric_history(first["steps"]["action"]["mlflow_run"], "loss")
    assert [point.step for point in losses] == [1, 2, 3, 4]
    runs = panoworld_json("status", "--workspace", f"{site.bucket}/killed")["runs"]
    assert [run["status"] for run in runs] == ["finished", *["interrupted"] * len(FIRST_KILLS)]
    stopped_in = [
        step["kind"] for run in runs[::-1] for step in run["steps"].values() if step["status"] == "interrupted"
    ]
    assert set(stopped_in) <= FIRST_KILLS.keys()


def test_a_driver_killed_in_each_step_of_a_refresh_promotes_once(site, first):
    assert {*FIRST_KILLS, *REFRESH_KILLS} == KINDS.keys() - {"ode_pairs"}
    write_raw_flight(source := f"{site.bucket}/killed-footage", RawFlightSettings(**FLIGHT, seed=1), 0)
    arguments = ["run", refresh_recipe(site, "killed", source, first), "--workspace", f"{site.bucket}/killed"]

    result = run_killed_at(site, arguments, REFRESH_KILLS)

    # The last kill came just after the alias had moved, so that is where the rerun starts from.
    assert "already trained" in result["unchanged"]
    assert versions(site, "first") == [1, 2]
    assert site.client.get_model_version_by_alias("first", "champion").version == "2"


@pytest.fixture(scope="module")
def cut_off(site):
    """S3 goes away for 20 s in curation and again in training. MLflow goes away at the end, until the run fails."""
    steps = {name: FIRST[name] for name in ("scenes", "flights", "footage", "base", "encode", "action")}
    path = recipe(site, "outages", steps | {"register": FIRST["register"] | {"name": "outages"}})
    arguments = ["run", path, "--workspace", f"{site.bucket}/outages"]
    outages = [
        (site.s3, r"GET \S+/flight\.mp4", 20),
        (site.s3, FIRST_KILLS["train"][1], 20),
        (site.mlflow, r"POST \S+/model-versions/create", 0),
    ]

    def arm(relay, request, seconds):
        def strike():
            relay.go_away(seconds) if seconds else setattr(relay, "away", True)
            if outages:
                arm(*outages.pop(0))

        relay.intercept(request, strike)

    arm(*outages.pop(0))
    try:
        failed = panoworld(*arguments, env=site.env | {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1"})
    finally:
        site.mlflow.away = False
    (record,) = panoworld_json("status", *arguments[-2:])["runs"]
    result = panoworld_json("resume", record["run"], *arguments[-2:], env=site.env)
    return types.SimpleNamespace(failed=failed, record=record, result=result, still_to_come=outages)


def test_a_run_outlasts_s3_being_away_and_resumes_after_mlflow_was(site, cut_off):
    failed, record, result = cut_off.failed, cut_off.record, cut_off.result

    assert (failed.returncode, cut_off.still_to_come) == (1, []), failed.stderr[-3000:]
    assert failed.stderr.splitlines()[-1].startswith("error: MLflow: cannot be used"), failed.stderr[-3000:]
    assert (record["status"], record["steps"]["register"]["status"]) == ("failed", "failed")
    assert [name for name, step in result["steps"].items() if step["status"] == "ran"] == ["register"]
    assert_each_step_is_there_once(site, "outages", result)
    assert versions(site, "outages") == [1]


def test_two_refreshes_at_once_share_the_work_and_make_one_model(site, cut_off):
    write_raw_flight(source := f"{site.bucket}/raced-footage", RawFlightSettings(**FLIGHT, seed=2), 0)
    command = [
        PANOWORLD,
        "run",
        refresh_recipe(site, "raced", source, cut_off.result),
        "--workspace",
        f"{site.bucket}/raced",
        "--json",
    ]
    env, logs = site.env | {"PANOWORLD_LEASE_SECONDS": "40"}, [site.folder / f"race{number}.log" for number in (1, 2)]

    with contextlib.ExitStack() as running:
        drivers = [running.enter_context(background(command, log, env, stdout=subprocess.PIPE)) for log in logs]
        outputs = [driver.communicate(timeout=900)[0] for driver in drivers]

    assert [driver.returncode for driver in drivers] == [0, 0], [log.read_text()[-2000:] for log in logs]
    one, other = map(json.loads, outputs)
    for name in one["steps"]:
        assert {one["steps"][name]["status"], other["steps"][name]["status"]} == {"ran", "skipped"}
    assert any("Waiting for step" in log.read_text() for log in logs)
    assert_each_step_is_there_once(site, "raced", one)
    assert versions(site, "outages") == [1, 2]
    assert one["registered"] == other["registered"]
    assert one["promoted"]


def test_a_cancelled_run_stops_and_resumes(site):
    workspace, log = ["--workspace", f"{site.bucket}/cancelled"], site.folder / "cancelled.log"
    path = recipe(site, "cancelled", {"scenes": {"kind": "simulate", "clips": 24}})
    go_on = threading.Event()
    try:
        with background(
            [PANOWORLD, "run", path, *workspace], log, site.env | {"PANOWORLD_LEASE_SECONDS": "40"}
        ) as driver:
            site.s3.intercept(r"(PUT|POST) \S+/scenes/clips/", go_on.wait)  # one clip hangs, so the step cannot end
            run = wait_for(lambda: next(iter(panoworld_json("status", *workspace)["runs"]), None), 300)["run"]
            progress = wait_for(lambda: panoworld_json("status", run, *workspace)["progress"], 300)
            assert panoworld_json("cancel", run, *workspace)["status"] == "cancelled"
            assert driver.wait(60) == 1
    finally:
        go_on.set()

    assert (progress["label"], progress["total"]) == ("simulate", 24)
    assert "was cancelled" in log.read_text()
    assert not list(all_versions(f"{workspace[1]}/datasets/cancelled/scenes"))
    assert panoworld_json("resume", run, *workspace, env=site.env)["steps"]["scenes"]["clips"] == 24
    assert panoworld_json("status", run, *workspace)["status"] == "finished"


@needs_private_mounts
def test_a_full_disk_ends_in_one_message_and_publishes_nothing(site, cut_off, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    path = recipe(site, "full", {name: FIRST[name] for name in ("flights", "footage", "base")})
    env = {name: value for name, value in site.env.items() if name != "RAY_ADDRESS"}  # its workers must see the disk
    footage = sum(file.size for file in storage.list_objects(cut_off.result["steps"]["flights"]["footage"]))

    with small_disk(disk, footage // 1024 + 80) as (inside, resize):
        command = [*inside, PANOWORLD, "run", path, "--workspace", disk, "--json"]
        full = subprocess.run(command, capture_output=True, text=True, env=env, timeout=900)
        published = subprocess.check_output(
            [*inside, "find", disk, "-name", "manifest.json", "-o", "-name", "result.json"]
        )
        resize(100_000)
        roomy = subprocess.run(command, capture_output=True, text=True, env=env, timeout=900)

    assert full.returncode == 1
    assert "No space left on device" in full.stderr.splitlines()[-1]
    assert "Traceback" not in full.stderr
    assert [Path(name).parent.name.partition("-")[0] for name in published.decode().split()] == ["raw_flights"]
    assert roomy.returncode == 0, roomy.stderr[-3000:]
    result = json.loads(roomy.stdout)
    assert_each_step_is_there_once(site, "full", result)
    assert result["steps"]["footage"]["clips"] == cut_off.result["steps"]["footage"]["clips"]
