"""The smoke recipes, from footage on S3 to a served model, through the command line alone."""

import io
import ipaddress
import json
import os
import signal
import subprocess

import av
import httpx
import numpy as np
import psutil
import pytest
import safetensors.numpy
from mlflow import MlflowClient

from panoworld import PanoWorldPipeline, storage
from panoworld.media.video import read_clip
from tests.support import PANOWORLD, RUN_SECONDS, background, free_port, panoworld, panoworld_json, wait_for

pytestmark = pytest.mark.slow
MODEL = "models:/panoworld-smoke@candidate"
TOKEN = {"Authorization": "Bearer a-secret"}


def started(folder, *arguments, **environment):
    command = [PANOWORLD, *arguments, "--json"]
    return background(command, folder / "stderr.log", os.environ | environment, cwd=folder, stdout=subprocess.PIPE)


def addresses_in_use(process):
    """Every address that a command and its children listen on or are connected to."""
    family = {process.pid, *(child.pid for child in process.children(recursive=True))}
    sockets = [item for item in psutil.net_connections("tcp") if item.pid in family]
    addresses = (ipaddress.ip_address((item.raddr or item.laddr).ip) for item in sockets if item.status != "CLOSE")
    return {str(getattr(address, "ipv4_mapped", None) or address) for address in addresses}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def workspace(s3_server):
    return f"{s3_server}/smoke"


@pytest.fixture(scope="module", autouse=True)
def undisturbed(tmp_path_factory):
    """`smoke-realtime`, whose first stages are `smoke`'s, in a local workspace. It runs beside the other tests."""
    folder = tmp_path_factory.mktemp("undisturbed")
    with started(folder, "run", "smoke-realtime", "--workspace", folder / "workspace") as process:
        yield process, folder / "stderr.log"


@pytest.fixture(scope="module")
def interrupted(home, workspace):
    """Kills a run as its action stage begins, and gives the addresses that it had used."""
    used = set()

    def reached_action():
        assert process.poll() is None, (home / "stderr.log").read_text()[-4000:]
        used.update(addresses_in_use(process))
        return "] action:" in (home / "stderr.log").read_text()

    with started(home, "run", "smoke", "--workspace", workspace) as process:
        wait_for(reached_action, RUN_SECONDS, interval=0.5)
        wait_for(lambda: storage.exists(f"{workspace}/recipes/smoke/action.json"))
    return used


@pytest.fixture(scope="module")
def result(interrupted, home, workspace):
    return panoworld_json("run", "smoke", "--workspace", workspace, cwd=home)


def test_an_embedded_run_stays_on_loopback(interrupted):
    assert interrupted == {"127.0.0.1"}


def test_a_killed_run_carries_on_and_a_finished_one_does_nothing(result, home, workspace):
    again = panoworld_json("run", "smoke", "--workspace", workspace, cwd=home)

    ran = [name for name, step in result["steps"].items() if step["status"] == "ran"]
    assert ran == ["action", "memory", "references", "evaluate", "register"]
    assert {step["status"] for step in again["steps"].values()} == {"skipped"}
    assert again["model"] == result["model"]
    assert result["steps"]["footage"]["clips"] > 0
    assert storage.read_json(f"{result['model']}/panoworld.json")["stages"] == [
        "pretrain",
        "panorama",
        "action",
        "memory",
    ]
    assert b"data:image/webp" in storage.read_bytes(result["report"])


def test_mlflow_has_each_stage_once_and_the_registered_model(result, home):
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")

    runs = client.search_runs([client.get_experiment_by_name("smoke").experiment_id])

    assert sorted(run.info.run_name for run in runs) == sorted(result["steps"])
    assert {run.info.status for run in runs} == {"FINISHED"}
    memory = result["steps"]["memory"]["mlflow_run"]
    assert client.get_run(memory).data.params["pair_updates"] == "1"
    assert [point.step for point in client.get_metric_history(memory, "loss")] == [1, 2, 3]
    assert {item.path for item in client.list_artifacts(memory)} == {"bundle", "sample.mp4"}
    version = client.get_model_version_by_alias("panoworld-smoke", "candidate")
    assert result["steps"]["footage"]["dataset"] in version.tags["datasets"]


@pytest.fixture(scope="module")
def generated(result, home, workspace, photo):
    options = ["--image", photo, "--trajectory", "arc", "--frames", 20, "--seed", 5, "--prompt", "<b>hills</b>"]
    return panoworld_json("generate", MODEL, *options, "--out", "arc.mp4", "--workspace", workspace, cwd=home)["video"]


def test_generate_writes_a_tagged_panorama(generated):
    with av.open(generated) as container:
        assert "spherical" in container.streams.video[0].codec_context.coded_side_data
    assert read_clip(generated).shape == (20, 32, 64, 3)


def test_an_unknown_alias_is_refused(result, home, photo):
    finished = panoworld(
        "generate", "models:/panoworld-smoke@other", "--image", photo, "--out", "x.mp4", "--workspace", home
    )

    assert finished.returncode == 1
    assert finished.stderr.startswith("error: models:/panoworld-smoke@other: cannot be read from the registry")


def test_jobs_outlive_a_replica_and_the_server(generated, home, workspace, photo):
    serve = ["serve", MODEL, "--workspace", workspace, "--port", free_port(), "--set", "max_replicas=1"]
    arc = {"trajectory": "arc", "frames": 20, "seed": 5, "prompt": "<b>hills</b>"}

    def connect(server):
        line = server.stdout.readline()
        assert line, (home / "stderr.log").read_text()[-4000:]
        return httpx.Client(base_url=json.loads(line)["endpoint"], headers=TOKEN, timeout=60, trust_env=False)

    def submit(**fields):
        response = client.post("/v1/videos", files={"image": photo.read_bytes()}, data=fields)
        assert response.status_code == 202, response.text
        return f"/v1/videos/{response.json()['id']}"

    def wait_until(job, status):
        wait_for(lambda: client.get(job).json()["status"] == status, 300)

    with started(home, *serve, PANOWORLD_API_TOKEN="a-secret") as server:
        client = connect(server)
        assert client.get("/openapi.json", headers={"Authorization": ""}).status_code == 401
        assert addresses_in_use(server) == {"127.0.0.1"}
        cancelled, long = submit(frames=2001), submit(frames=1001)
        wait_until(cancelled, "in_progress")
        assert client.delete(cancelled).json()["status"] == "cancelled"
        wait_until(long, "in_progress")
        next(child for child in server.children(recursive=True) if "panoworld:generator" in child.cmdline()[0]).kill()
        wait_until(long, "completed")

        submit(frames=2001)
        left_over = submit(**arc)
        server.send_signal(signal.SIGTERM)
        assert server.wait(120) == 0
    assert not storage.exists(f"{workspace}/jobs/{left_over.rpartition('/')[2]}/outcome.json")

    with started(home, *serve, PANOWORLD_API_TOKEN="a-secret") as server:
        client = connect(server)
        wait_until(left_over, "completed")
        with av.open(io.BytesIO(client.get(f"{left_over}/content").content)) as served, av.open(generated) as direct:
            frames = [[frame.to_ndarray(format="rgb24") for frame in video.decode()] for video in (served, direct)]
        assert np.array_equal(*frames)
        assert client.get(f"{cancelled}/content").status_code == 409


def test_the_alias_is_put_back_without_a_second_version(result, home, workspace):
    client = MlflowClient(f"sqlite:///{home}/mlflow.db")
    client.delete_registered_model_alias("panoworld-smoke", "candidate")

    again = panoworld_json("run", "smoke", "--workspace", workspace, cwd=home)

    assert [name for name, step in again["steps"].items() if step["status"] == "ran"] == ["register"]
    assert again["registered"] == result["registered"] == "models:/panoworld-smoke/1"
    assert client.get_model_version_by_alias("panoworld-smoke", "candidate").version == 1


@pytest.fixture(scope="module")
def realtime_steps(undisturbed):
    process, log = undisturbed
    output, _ = process.communicate(timeout=RUN_SECONDS)
    assert process.returncode == 0, log.read_text()[-4000:]
    return json.loads(output)["steps"]


def weights_of(model):
    files = [file for file in storage.list_objects(model) if file.name.endswith(".safetensors")]
    loaded = {file.name: safetensors.numpy.load(storage.read_bytes(file.location)) for file in files}
    return {f"{name}:{key}": tensor for name in loaded for key, tensor in loaded[name].items()}


def test_a_killed_run_ends_with_the_weights_of_an_undisturbed_one(result, realtime_steps):
    resumed, expected = weights_of(result["model"]), weights_of(realtime_steps["memory"]["model"])

    assert resumed.keys() == expected.keys()
    assert any("lora" in key for key in expected)
    for key in expected:
        np.testing.assert_allclose(resumed[key], expected[key], rtol=0, atol=1e-5, err_msg=key)


def test_the_smallest_realtime_recipe_ends_in_a_model_that_streams(realtime_steps, photo):
    pipeline = PanoWorldPipeline.from_pretrained(realtime_steps["register"]["model"])

    assert pipeline.config.stages[-5:] == ("causal", "ode", "dmd", "rolling", "decoder")
    assert np.shape(list(pipeline.stream(photo, [np.tile([0.1, 0, 0], (50, 1))]))) == (51, 32, 64, 3)
    assert realtime_steps["evaluate"]["metrics"]["psnr"] > 0
