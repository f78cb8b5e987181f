"""The serving code with a real generator in one process, and a registry to serve from."""

import asyncio
import contextlib
import json
import shutil
import threading
import uuid

import uvicorn
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect as connect_socket

from panoworld_actors.registry import BUNDLE_ARTIFACT
from panoworld_actors.serving.api import build_api
from panoworld_actors.serving.generator import Generator
from panoworld_actors.serving.job_store import JobStore
from panoworld_actors.serving.releases import ModelSource
from panoworld_actors.serving.service import Service
from panoworld_actors.serving.settings import ServingSettings
from panoworld_actors.tracking import connect, tracked_run
from tests.support import free_port, wait_for


class Stalled(Generator):
    """Never gets to its jobs."""

    async def try_out(self, release):
        pass

    async def offer(self, job_id):
        await asyncio.Event().wait()


def local_api(model, workspace, generator=Generator, token=None, **changes):
    settings, source = ServingSettings(**changes), ModelSource(str(model), str(workspace), uuid.uuid4().hex)
    jobs = JobStore(f"{workspace}/jobs", source.model, settings.keep_hours * 3600)
    service = Service(source, jobs, generator(jobs, settings), settings)
    asyncio.run(service.releases.start(source.fetch(source.version())))
    api = build_api(service, token)
    api.state.service = service
    return api


def local_client(*arguments, caller="127.0.0.1", **options):
    return TestClient(local_api(*arguments, **options), base_url="http://127.0.0.1:8000", client=(caller, 1))


@contextlib.contextmanager
def listening(api):
    """Gives the URL."""
    server = uvicorn.Server(uvicorn.Config(api, port=free_port(), log_level="warning"))
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        wait_for(lambda: server.started)
        yield f"http://127.0.0.1:{server.config.port}"
    finally:
        server.should_exit = True
        thread.join()


def finished(client, accepted, seconds=120):
    """The job that a POST made, once it has ended."""
    assert accepted.status_code == 202, accepted.text
    return ended(client, accepted.json()["id"], seconds)


def ended(client, job_id, seconds, **polling):
    def if_ended():
        job = client.get(f"/v1/videos/{job_id}").raise_for_status().json()
        return job["status"] not in ("queued", "in_progress") and job

    return wait_for(if_ended, seconds, **polling)


def flight_socket(url, **options):
    return connect_socket(f"{str(url).replace('http', 'ws').rstrip('/')}/v1/flights", proxy=None, **options)


@contextlib.contextmanager
def open_flight(url, image, **opening):
    """Gives the socket and the server's first message."""
    with flight_socket(url) as socket:
        socket.send(json.dumps(opening))
        socket.send(image)
        yield socket, json.loads(socket.recv(300))


def next_chunk(socket):
    chunk = json.loads(socket.recv(120))
    assert chunk["type"] == "chunk", chunk
    return chunk, [socket.recv(120) for _ in range(chunk["frames"])]


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


ALIAS = "models:/flier@live"


def release(workspace, folder):
    """Register a bundle as the next version, and point ALIAS at it."""
    with tracked_run(str(workspace), "releases", "release", {"attempt": uuid.uuid4().hex}) as run:
        run.log_files(str(folder), BUNDLE_ARTIFACT)
    registry = connect(str(workspace))
    if not registry.search_registered_models():
        registry.create_registered_model("flier")
    source = f"{registry.get_run(run.id).info.artifact_uri}/{BUNDLE_ARTIFACT}"
    version = registry.create_model_version("flier", source, run.id).version
    registry.set_registered_model_alias("flier", "live", version)
    return f"models:/flier/{version}"


def spoiled(bundle, folder, how):
    """A copy of a bundle whose steering weights are `cut` short or `nan`."""
    from safetensors.torch import load_file, save_file

    weights = shutil.copytree(bundle.folder, folder) / "dprc.safetensors"
    if how == "cut":
        weights.write_bytes(weights.read_bytes()[:100])
    else:
        save_file({name: value * float("nan") for name, value in load_file(weights).items()}, weights)
    return folder
