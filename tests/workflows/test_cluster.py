"""A Ray cluster of two nodes that share no folder, with S3 and an MLflow server, used through the command line."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import types

import av
import httpx
import psutil
import pytest
import yaml
from mlflow import MlflowClient

from panoworld import storage
from panoworld.simulation.raw_flights import write_raw_flight
from panoworld.simulation.raw_settings import RawFlightSettings
from panoworld_workflows.runs import RunRecord
from panoworld_workflows.source_code import PACKAGES, code_version
from tests.servers import finished
from tests.services import RAY_TOKEN, RayCluster, mlflow_server, needs_private_mounts
from tests.support import PANOWORLD, background, free_port, kill_family, panoworld, panoworld_json, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.drill, needs_private_mounts]

MODEL = "models:/panoworld-smoke"
PROFILE = {"cpus_per_worker": 1}  # which is all that a node has
SECRETS = {"HF_TOKEN": "a-token-for-the-hub", "MLFLOW_TRACKING_TOKEN": "a-token-for-mlflow"}
REFRESH = {
    "extends": "refresh",
    "cluster": PROFILE | {"checkpoint_seconds": 0.5},
    "clip": {"height": 32, "frames": 9},
    "steps": {
        "footage": {"step": 0.15, "long_frames": 17, "stride": None},
        "champion": {"name": "panoworld-smoke"},
        "scenes": {"clips": 6, "frames": 17},
        "test_scenes": {"clips": 2},
        "encode": {"datasets": {"scenes": 1}},
        "finetune": {"stage": "joint", "updates": 100, "warmup_updates": 0, "learning_rate": 0.004},
    },
}


@pytest.fixture(scope="module")
def site(s3_server, tmp_path_factory):
    folder, workspace = tmp_path_factory.mktemp("cluster"), f"{s3_server}/cluster"
    env = os.environ | SECRETS | {"PANOWORLD_LEASE_SECONDS": "40"}
    # Commands run from a copy of the code that the nodes do not have.
    for package in PACKAGES:
        shutil.copytree(package, folder / "code" / package.name)
    (folder / "code/panoworld/only_here.py").write_text("")
    with contextlib.ExitStack() as running:
        url = running.enter_context(mlflow_server(folder, f"{s3_server}/artifacts"))
        cluster = running.enter_context(RayCluster(folder, env, private=True))
        cluster.start_head(cpus=1, dashboard=True)
        places = {"MLFLOW_TRACKING_URI": url, "PANOWORLD_WORKSPACE": workspace, "PYTHONPATH": str(folder / "code")}
        yield types.SimpleNamespace(
            folder=folder,
            workspace=workspace,
            footage=f"{s3_server}/cluster-footage",
            cluster=cluster,
            worker=cluster.add_node(cpus=1),
            client=MlflowClient(url, url),
            env=env | places | {"RAY_AUTH_TOKEN": RAY_TOKEN},
            running=running,
        )


def training_workers(node):
    def trains(process):
        with contextlib.suppress(psutil.Error):
            return "RayTrainWorker" in "".join(process.cmdline())

    return list(filter(trains, node.children(recursive=True)))


@pytest.fixture(scope="module")
def smoke(site):
    """Submitted, cancelled, and resumed."""
    env, profile = site.env, ["--set", f"cluster={json.dumps(PROFILE)}"]
    run = panoworld_json("submit", "smoke", "--address", site.cluster.dashboard, *profile, env=env)["run"]
    wait_for(lambda: RunRecord(site.workspace, run).state()["steps"], 300, interval=0.5)
    cancelled = panoworld_json("cancel", run, env=env)
    log = site.folder / "smoke.log"
    with background([PANOWORLD, "resume", run, "--follow", "--json"], log, env, stdout=subprocess.PIPE) as following:
        spread = wait_for(lambda: training_workers(site.worker) or following.poll() is not None, 900, interval=1)
        output = following.communicate(timeout=1800)[0]
    assert following.returncode == 0, log.read_text()[-4000:]
    return types.SimpleNamespace(cancelled=cancelled, done=json.loads(output), log=log.read_text(), spread=spread)


@pytest.fixture(scope="module")
def fly(site, smoke, photo):
    """Asks the live endpoint for a video, and gives the model that made it."""
    panoworld_json("promote", f"{MODEL}@candidate", env=site.env)
    command = [PANOWORLD, "serve", f"{MODEL}@champion", "--port", free_port(), "--set", "follow_seconds=1", "--json"]
    log = site.folder / "serve.log"
    server = site.running.enter_context(background(command, log, site.env, stdout=subprocess.PIPE))
    line = server.stdout.readline()
    assert line, log.read_text()[-4000:]
    client = httpx.Client(base_url=json.loads(line)["endpoint"], timeout=120, trust_env=False)

    def fly():
        job = finished(client, client.post("/v1/videos", files={"image": photo.read_bytes()}), 300)
        with av.open(io.BytesIO(client.get(f"/v1/videos/{job['id']}/content").content)) as video:
            assert len(list(video.decode())) == 9
        return job["model"]

    return fly


def test_the_cluster_refuses_a_wrong_token(site):
    refused = panoworld("submit", "smoke", "--address", site.cluster.dashboard, env=site.env | {"RAY_AUTH_TOKEN": "no"})

    assert refused.returncode == 1
    assert "or a wrong one. Set RAY_AUTH_TOKEN" in refused.stderr.splitlines()[-1]


def test_smoke_is_submitted_with_its_code_and_its_model_is_served(site, smoke, fly):
    assert (smoke.cancelled["status"], smoke.done["status"]) == ("cancelled", "finished")
    assert "] register: it has never run" in smoke.log, "the job's log was followed"
    assert smoke.done["code"] != code_version(), "the nodes ran the shipped code, and not their own"
    assert isinstance(smoke.spread, list), "a training worker ran on the second node"
    assert list(site.cluster.folder.iterdir()) == [], "each node wrote to a file system of its own"
    links = smoke.done["steps"]["action"]["links"]
    assert site.client.get_run(links["mlflow"].rpartition("/")[2]).info.run_name == "action"
    made_from = panoworld_json("lineage", f"{MODEL}@champion", env=site.env)
    assert made_from["code"] == smoke.done["code"]
    assert made_from["report"] == smoke.done["steps"]["evaluate"]["links"]["report"]
    assert smoke.done["steps"]["footage"]["links"]["dataset"] in made_from["datasets"]
    assert fly() == f"{MODEL}/1"


def scheduled_refresh(site, *changes, meanwhile=lambda: None):
    """The one run that makes up for a night's downtime. Gives each finished step's result."""
    (site.folder / "refresh.yaml").write_text(yaml.safe_dump(REFRESH))
    down = {"served_until": "2020-01-01T00:00:00+00:00", "run": None, "began": None}
    storage.write_json(f"{site.workspace}/schedules/refresh/state.json", down)
    options = ["--cron", "0 3 * * *", "--timezone", "Europe/Berlin", "--address", site.cluster.dashboard, "--runs", 1]
    options += [f"--set={change}" for change in (f"steps.footage.source={site.footage}", *changes)]
    command, log = [PANOWORLD, "schedule", site.folder / "refresh.yaml", *options, "--json"], site.folder / "cron.log"
    with background(command, log, site.env, stdout=subprocess.PIPE) as scheduler:
        wait_for(lambda: meanwhile() or scheduler.poll() is not None, 1800, interval=0.5)
        output = scheduler.communicate(timeout=1800)[0]
    assert scheduler.returncode == 0, log.read_text()[-4000:]
    (run,) = json.loads(output)["runs"]
    done = {name: step for name, step in run["steps"].items() if step["status"] != "unneeded"}
    return {name: storage.read_json(f"{step['folder']}/result.json") | step for name, step in done.items()}


def add_flight(site, number):
    return write_raw_flight(site.footage, RawFlightSettings(height=64, seconds=2, speed=2), number)


def test_a_better_model_reaches_the_endpoint_and_a_worse_one_does_not(site, smoke, fly):
    first_flight, lost = add_flight(site, 0), []

    def lose_a_node():
        """Once there is a checkpoint, and as an autoscaler would, start another."""
        files = storage.list_objects(f"{site.workspace}/steps") if training_workers(site.worker) else []
        if any(file.name.endswith("/state.json") for file in files):
            kill_family(site.worker)
            lost.append(site.worker)
            site.worker = site.cluster.add_node(cpus=1)
        return lost

    better = scheduled_refresh(site, meanwhile=lose_a_node)

    assert lost
    assert better["promote"]["promoted"], better["promote"]["gates"]
    losses = site.client.get_metric_history(better["finetune"]["mlflow_run"], "loss")
    assert [point.step for point in losses] == list(range(1, 101))
    wait_for(lambda: fly() == f"{MODEL}/2", 300)

    idle = scheduled_refresh(site)

    assert list(idle) == ["footage", "champion"]

    second_flight = add_flight(site, 1)
    worse = scheduled_refresh(site, "steps.finetune={updates: 4, learning_rate: 0.5}")

    assert worse["footage"]["sources"] == {"processed": 1, "reused": 1, "rejected": 0}
    windows = [run["encode"]["counts"]["windows"] for run in (better, worse)]
    assert worse["encode"]["counts"]["encoded"] == windows[1] - windows[0] > 0
    assert (worse["promote"]["registered"], worse["promote"]["promoted"]) == (f"{MODEL}/3", False)
    assert site.client.get_model_version_by_alias("panoworld-smoke", "champion").version == "2"
    assert fly() == f"{MODEL}/2"

    came_from = [panoworld_json("lineage", flight, env=site.env)["models"] for flight in (first_flight, second_flight)]
    assert [[row["model"][-1] for row in rows] for rows in came_from] == [["2", "3"], ["3"]]
    assert panoworld_json("promote", "panoworld-smoke", "--rollback", env=site.env)["model"] == f"{MODEL}/1"
    wait_for(lambda: fly() == f"{MODEL}/1", 300)


def test_no_secret_is_stored_logged_or_shown(site, smoke):
    headers = {"Authorization": f"Bearer {RAY_TOKEN}"}
    jobs = httpx.get(f"{site.cluster.dashboard}/api/jobs/", headers=headers, trust_env=False, timeout=60)
    files = [file.location for place in (site.workspace, site.folder) for file in storage.list_objects(str(place))]
    texts = [jobs.content, *(storage.read_bytes(file) for file in files if "/code/" not in file)]

    assert smoke.done["job"] in jobs.text
    assert any(file.endswith("server.db") for file in files)
    for secret in (RAY_TOKEN, os.environ["AWS_SECRET_ACCESS_KEY"], *SECRETS.values()):
        assert not any(secret.encode() in text for text in texts)
