"""The server on Ray Serve, under load and with faults. PANOWORLD_LOAD_JOBS=200 runs it at full size."""

import collections
import contextlib
import io
import itertools
import json
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import httpx
import psutil
import pytest
import ray
import yaml
from ray import serve
from websockets.exceptions import InvalidStatus

from panoworld import InputError
from panoworld_actors.serving.application import build_application, serving
from panoworld_actors.serving.settings import ServingSettings
from tests.servers import ALIAS, ended, flight_socket, metric, next_chunk, open_flight, release, spoiled
from tests.support import free_port, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_cluster")]
JOBS, CLIENTS, FRAMES = int(os.environ.get("PANOWORLD_LOAD_JOBS", "40")), 20, 17
PORT = free_port()
RAY_SERVICE = Path(__file__).parents[2] / "infra/kubernetes/ray-service.yaml"
SETTINGS = ServingSettings(min_replicas=0, idle_seconds=3, cpus_per_replica=0.5, follow_seconds=1)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("workspace")


@pytest.fixture(scope="module", autouse=True)
def _stop_serve(ray_cluster):
    yield
    serve.shutdown()


def test_a_broken_model_is_refused_at_the_start(trained, tmp_path):
    application = build_application(str(spoiled(trained, tmp_path / "model", "cut")), str(tmp_path), SETTINGS)

    with pytest.raises(InputError, match=r"dprc\.safetensors: is damaged"), serving(application, PORT, SETTINGS):
        pass


@pytest.fixture(scope="module")
def client(student, workspace):
    """The server, deployed from the RayService's own Serve config."""
    release(workspace, student.folder)
    config = yaml.safe_load(yaml.safe_load(RAY_SERVICE.read_text())["spec"]["serveConfigV2"])
    config["http_options"] = {"host": "127.0.0.1", "port": PORT}
    settings = SETTINGS.model_dump(exclude_unset=True)
    config["applications"][0]["args"] = {"model": ALIAS, "workspace": str(workspace), "settings": settings}
    (workspace / "serve.yaml").write_text(yaml.safe_dump(config))
    address = ray.get_runtime_context().gcs_address
    command = [Path(sys.executable).with_name("serve"), "run", "serve.yaml", "--non-blocking", "--address", address]
    subprocess.run(command, cwd=workspace, check=True, timeout=300)

    def deployed():
        application = serve.status().applications["panoworld"]
        assert application.status != "DEPLOY_FAILED", application.message
        return application.status == "RUNNING"

    wait_for(deployed, 300, interval=0.5)
    with httpx.Client(base_url=f"http://127.0.0.1:{PORT}", timeout=120, trust_env=False) as client:
        wait_for(lambda: client.get("/healthz").is_success)
        yield client


def replicas(client):
    return int(metric(client, "panoworld_replicas"))


def processes(deployment):
    found = []
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [child] * (f"panoworld:{deployment}" in " ".join(child.cmdline()))
    return found


def test_a_flight_brings_a_replica_up_and_keeps_it_until_it_leaves(client, photo):
    wait_for(lambda: not replicas(client), 300, interval=0.5)
    with pytest.raises(InvalidStatus, match="403"), flight_socket(client.base_url, origin="https://other.test"):
        pass

    with open_flight(client.base_url, photo.read_bytes()) as (flight, ready):
        moves = [[ready["step"], 0, 0]] * ready["chunk_frames"]
        time.sleep(4 * SETTINGS.idle_seconds)
        assert replicas(client) == 1
        flight.send(json.dumps({"moves": moves}))
        assert next_chunk(flight)[0]["position"] == pytest.approx([ready["step"] * len(moves), 0, 0])
        with open_flight(client.base_url, photo.read_bytes()) as (other, _):
            other.send(json.dumps({"moves": [[9, 0, 0]] * len(moves)}))
            assert json.loads(other.recv(120))["detail"].startswith("moves: one is 9 m long")

    wait_for(lambda: not metric(client, "panoworld_open_flights") and not processes("generator"), 300, interval=0.5)


def test_every_job_completes_once_through_a_dead_replica_and_a_new_version(client, workspace, student, photo):
    two_replicas, moved, counts = threading.Event(), threading.Event(), []

    def submit(key, frames=FRAMES):
        fields = {"files": {"image": photo.read_bytes()}, "data": {"frames": frames}}
        response = client.post("/v1/videos", headers={"Idempotency-Key": key}, **fields)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def status(job_id):
        return client.get(f"/v1/videos/{job_id}").raise_for_status().json()

    def outcomes(ids):
        return [ended(client, job_id, 900, interval=2) for job_id in ids]

    def caller(number):
        """Its jobs come in three waves, so that the faults fall among them however fast the machine is."""
        keys, ids = [f"job {index}" for index in range(number, JOBS, CLIENTS)], []
        for key in keys:
            wave = 3 * int(key.split()[1]) // JOBS
            assert not wave or (two_replicas, moved)[wave - 1].wait(600)
            ids.append(submit(key))
        assert submit(keys[0]) == ids[0]
        return outcomes(ids)

    def reaches(count):
        counts.append(replicas(client))
        return counts[-1] == count

    wait_for(lambda: reaches(0), 300, interval=0.5)
    counts, started = [0], time.monotonic()
    with ThreadPoolExecutor(CLIENTS) as pool:
        try:
            callers = pool.map(caller, range(CLIENTS))
            long_jobs = [submit(f"long {index}", 1001) for index in range(6)]
            wait_for(lambda: reaches(2), 300, interval=0.5)
            two_replicas.set()
            long_jobs += [submit(f"long {index}", 1001) for index in range(6, 8)]
            wait_for(lambda: [status(job_id)["status"] for job_id in long_jobs].count("in_progress") == 2, 600, 0.5)
            processes("generator")[0].kill()
            second = release(workspace, student.folder)
            wait_for(lambda: metric(client, "panoworld_model_info", model=second), 300, interval=0.5)
        finally:
            two_replicas.set()
            moved.set()
        jobs = [job for own in callers for job in own]
    jobs += outcomes(long_jobs)
    seconds = time.monotonic() - started
    wait_for(lambda: reaches(0) and not processes("generator"), 300, interval=0.5)

    assert len({job["id"] for job in jobs}) == JOBS + len(long_jobs)
    assert {job["status"] for job in jobs} == {"completed"}
    assert {job["model"] for job in jobs} == {"models:/flier/1", second}
    for job in jobs:
        video = client.get(f"/v1/videos/{job['id']}/content").content
        assert [path.read_bytes() for path in (workspace / "jobs" / job["id"]).rglob("video.mp4")] == [video]
        assert av.open(io.BytesIO(video)).streams.video[0].frames == job["frames"]
    logged = [json.loads(line) for log in (workspace / "logs").glob("*_api_*") for line in log.read_text().splitlines()]
    events = collections.Counter(entry["message"] for entry in logged if "job" in entry)
    assert events["job_accepted"] == events["job_completed"] == len(jobs)
    assert events["attempt_failed"] >= 1
    print(f"{len(jobs)} jobs in {seconds:.0f} s, {dict(events)}, replicas {[n for n, _ in itertools.groupby(counts)]}")


def test_a_flight_is_told_when_its_replica_dies(client, photo):
    with open_flight(client.base_url, photo.read_bytes()) as (flight, _):
        for replica in processes("generator"):
            replica.kill()

        assert json.loads(flight.recv(120))["status"] == 503


def test_a_new_ingress_finishes_the_jobs_of_one_that_died(client, photo):
    def completed():
        answer = client.get(f"/v1/videos/{job['id']}")
        return answer.is_success and answer.json()["status"] == "completed"

    served = client.get("/v1/model").json()
    job = client.post("/v1/videos", files={"image": photo.read_bytes()}).json()

    processes("api")[0].kill()

    wait_for(completed, 300, interval=1)
    assert client.get("/v1/model").json() == served
