"""The routes, the guard and the job store with a real generator, in one process. Ray Serve is in test_end_to_end."""

import asyncio
import io

import av
import pytest
from fastapi.testclient import TestClient
from PIL import Image

from panoworld import InputError
from panoworld_actors.serving.dispatcher import Dispatcher
from panoworld_actors.serving.generator import Generator
from panoworld_actors.serving.job_store import JobStore
from panoworld_actors.serving.routes import build_api
from panoworld_actors.serving.settings import ServingSettings
from tests.support import wait_for

SETTINGS = ServingSettings(max_upload_mib=1, max_frames=100, max_jobs=2)
POSES = "".join(f"{index} {0.15 * index} 0 0 0 0 0 1\n" for index in range(6))


@pytest.fixture
def jobs(trained, tmp_path):
    return JobStore(str(tmp_path), str(trained.folder))


@pytest.fixture
def client_for(trained, jobs):
    def make(generate=lambda _: asyncio.Event().wait(), token=None, caller="127.0.0.1"):
        api = build_api(jobs, Dispatcher(jobs, generate, SETTINGS.max_jobs), trained.config, SETTINGS, token)
        return TestClient(api, base_url="http://127.0.0.1:8000", client=(caller, 1))

    return make


@pytest.fixture
def post(photo):
    def send(client, files=None, headers=None, **fields):
        files = {"image": ("photo.png", photo.read_bytes())} | (files or {})
        return client.post("/v1/videos", files=files, data=fields, headers=headers)

    return send


@pytest.mark.parametrize("path", [{"trajectory": POSES}, {"files": {"trajectory": ("path.tum", POSES)}}, {"frames": 6}])
def test_a_job_becomes_a_video_that_can_be_deleted(client_for, post, jobs, path):
    with client_for(Generator(jobs, SETTINGS).generate) as client:
        accepted = post(client, **path)
        assert accepted.status_code == 202, accepted.text
        job = f"/v1/videos/{accepted.json()['id']}"
        wait_for(lambda: client.get(job).json()["status"] == "completed")

        assert client.get(job).json()["progress"] == 100
        assert av.open(io.BytesIO(client.get(f"{job}/content").content)).streams.video[0].frames == 6
        assert client.delete(job).status_code == 200
        assert client.get(job).status_code == client.get(f"{job}/content").status_code == 404
        wait_for(lambda: not jobs.pending())


def test_bad_input_is_refused_by_name(client_for, post, photo, jobs, tmp_path):
    (tmp_path / "on-the-server.tum").write_text(POSES)
    square = io.BytesIO()
    Image.open(photo).crop((0, 0, 128, 128)).save(square, "PNG")
    cases = [
        ({"trajectory": str(tmp_path / "on-the-server.tum")}, 422, "not a named path"),
        ({"trajectory": "0 0 0 0 0 0 0 1\n1 900 0 0 0 0 0 1"}, 422, "in metres"),
        ({"frames": 101}, 422, "between 1 and 100"),
        ({"seed": -1}, 422, "seed"),
        ({"files": {"image": ("cut.png", photo.read_bytes()[:900])}}, 422, "cut.png"),
        ({"files": {"image": ("square.png", square.getvalue())}}, 422, "square.png"),
        ({"files": {"image": ("huge.png", bytes(2 << 20))}}, 413, "1 MiB"),
    ]
    with client_for() as client:
        for request, status, cause in cases:
            response = post(client, **request)
            assert (response.status_code, cause in response.text) == (status, True), response.text
        start = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
        headers = {"Content-Type": "multipart/form-data; boundary=x"}
        assert client.post("/v1/videos", content=iter([start, bytes(2 << 20)]), headers=headers).status_code == 413
    assert not jobs.pending()


def test_a_full_queue_answers_429_until_a_job_is_cancelled(client_for, post):
    with client_for() as client:
        first, _, third = (post(client) for _ in range(3))
        assert third.status_code == 429

        assert client.delete(f"/v1/videos/{first.json()['id']}").json()["status"] == "cancelled"

        assert post(client).status_code == 202


def test_a_job_that_always_fails_says_so(client_for, post):
    async def broken(_):
        raise MemoryError

    with client_for(broken) as client:
        job = f"/v1/videos/{post(client).json()['id']}"

        assert "3 times" in wait_for(lambda: client.get(job).json()["error"])
        assert client.get(job).json()["status"] == "failed"


def test_the_token_covers_everything_but_health(client_for, post):
    with client_for(token="a-secret") as client:
        assert client.get("/healthz").status_code == 200
        assert client.get("/openapi.json").status_code == 401
        assert post(client, headers={"Authorization": "Bearer other"}).status_code == 401
        assert post(client, headers={"Authorization": "Bearer a-secret"}).status_code == 202


def test_without_a_token_other_sites_are_refused(client_for, post):
    with client_for() as client:
        assert post(client, headers={"Origin": "https://other.test"}).status_code == 403
        assert post(client, headers={"Host": "other.test:8000"}).status_code == 403
        assert post(client, headers={"Origin": "http://127.0.0.1:8000"}).status_code == 202
    with client_for(caller="192.0.2.1") as client:
        assert post(client).status_code == 403
    with pytest.raises(InputError, match="PANOWORLD_API_TOKEN"):
        ServingSettings(host="0.0.0.0").check_address(8000)
