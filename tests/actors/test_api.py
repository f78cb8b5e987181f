"""Jobs through the routes, with a real generator in one process. Ray Serve is in test_serving_load."""

import dataclasses
import io
import itertools
import json
import re
import time
import types
from concurrent.futures import ThreadPoolExecutor

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from panoworld import InputError, storage
from panoworld.generation.flight_plan import plan_flight
from panoworld.media.pose_logs import parse_pose_log
from panoworld.settings import ClipShape
from panoworld_actors.serving import job_runner
from panoworld_actors.serving.application import from_arguments
from panoworld_actors.serving.generator import Generator
from panoworld_actors.serving.settings import ServingSettings
from tests.servers import Stalled, finished, local_client, metric
from tests.support import psnr, wait_for

POSES = "".join(f"{index} {0.15 * index} 0 0 0 0 0 1\n" for index in range(6))


@pytest.fixture(scope="module")
def client(trained, tmp_path_factory):
    with local_client(trained.folder, tmp_path_factory.mktemp("served"), max_upload_mib=8, max_frames=100) as client:
        yield client


@pytest.fixture
def client_for(trained, tmp_path):
    return lambda generator=Stalled, workspace=tmp_path, **options: local_client(
        trained.folder, workspace, generator, **options
    )


@pytest.fixture
def post(photo):
    def send(client, files=None, headers=None, **fields):
        files = {"image": ("photo.png", photo.read_bytes())} | (files or {})
        return client.post("/v1/videos", files=files, data=fields, headers=headers)

    return send


def content(client, job, variant="video"):
    return client.get(f"/v1/videos/{job['id']}/content", params={"variant": variant})


def decoded(response):
    with av.open(io.BytesIO(response.content)) as container:
        is_tagged = "spherical" in container.streams.video[0].codec_context.coded_side_data
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode()]), is_tagged


def encoded(image, kind):
    image.save(data := io.BytesIO(), kind)
    return data.getvalue()


@pytest.mark.parametrize("path", [{"trajectory": POSES}, {"files": {"trajectory": ("path.tum", POSES)}}, {"frames": 6}])
def test_a_job_becomes_a_video_that_can_be_deleted(client, post, trained, path):
    job = finished(client, post(client, **path))

    assert (job["status"], job["progress"]) == ("completed", 100)
    assert re.fullmatch(f"{trained.folder.name}-[0-9a-f]{{8}}", job["model"]), "and not where the server keeps it"
    frames, is_tagged = decoded(content(client, job))
    assert (frames.shape, is_tagged) == ((6, 32, 64, 3), True)
    poses = parse_pose_log(content(client, job, "poses").content, "poses").trajectory
    assert np.allclose(poses.positions, np.outer(np.arange(6), [0.15, 0, 0]))
    assert np.allclose(poses.times, np.arange(6) / 16)
    assert content(client, job, "flat").status_code == 404
    assert client.delete(f"/v1/videos/{job['id']}").status_code == 200
    assert client.get(f"/v1/videos/{job['id']}").status_code == content(client, job).status_code == 404
    assert not [item for item in storage.list_objects(client.app.state.service.jobs.root) if job["id"] in item.name]


def test_the_seed_decides_the_video(client, post):
    first, again, other = (content(client, finished(client, post(client, seed=seed))).content for seed in (1, 1, 2))

    assert first == again != other


def test_the_flat_view_turns_with_the_path(client, post):
    """Red is ahead, green to the left and blue to the right."""
    picture = np.full((128, 256, 3), 128, np.uint8)
    picture[:, 96:160], picture[:, 32:96], picture[:, 160:224] = np.eye(3) * 200
    turns = "0 0 0 0 0 0 0 1\n1 0 0 0 0 0 0.7071 0.7071\n2 0 0 0 0 0 -0.7071 0.7071"
    files = {"image": encoded(Image.fromarray(picture), "PNG")}

    job = finished(client, post(client, files, trajectory=turns, flat=True, layout="equirectangular"))

    frames, is_tagged = decoded(content(client, job, "flat"))
    assert (frames.shape, is_tagged) == ((3, 72, 128, 3), False)
    assert frames.mean(axis=(1, 2)).argmax(axis=1).tolist() == [0, 1, 2]


def test_waypoints_and_other_conventions_give_the_path_meant(client, post):
    matrices = [[[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, -12.5 * index], [0, 0, 0, 1]] for index in range(5)]
    cases = [
        ({"trajectory": "0,0,0\n0.9,0,0\n0.9,0.3,0", "pace": "steady"}, 9, [0.9, 0.3, 0]),
        ({"trajectory": json.dumps(matrices), "pace": "rescaled"}, 5, [0.6, 0, 0]),
        ({"trajectory": "0,0,0\n0,0,0.3", "log": '{"axes": "opencv"}'}, 2, [0.3, 0, 0]),
    ]
    for request, frames, end in cases:
        job = finished(client, post(client, **request))
        positions = parse_pose_log(content(client, job, "poses").content, "poses").trajectory.positions
        assert (job["frames"], len(positions)) == (frames, frames)
        assert np.allclose(positions[-1], end)
        assert np.allclose(np.linalg.norm(np.diff(positions, axis=0), axis=1), np.abs(end).sum() / (frames - 1))


@pytest.mark.parametrize("kind", ["alpha", "16-bit", "grey", "webp", "8k"])
def test_every_kind_of_panorama_works(client, post, photo, kind):
    image = Image.open(photo)
    data = {
        "alpha": lambda: encoded(image.convert("RGBA"), "PNG"),
        "16-bit": lambda: cv2.imencode(".png", np.array(image)[..., ::-1].astype(np.uint16) * 257)[1].tobytes(),
        "grey": lambda: encoded(image.convert("L"), "PNG"),
        "webp": lambda: encoded(image, "WEBP"),
        "8k": lambda: encoded(image.resize((8192, 4096)), "JPEG"),
    }[kind]()

    job = finished(client, post(client, {"image": data}, frames=1))

    expected = (image.convert("L").convert("RGB") if kind == "grey" else image).resize((64, 32), Image.Resampling.BOX)
    assert psnr(Image.open(io.BytesIO(content(client, job, "thumbnail").content)), expected) > 25
    assert decoded(content(client, job))[0].shape == (1, 32, 64, 3)


def test_bad_input_is_refused_by_name(client, post, photo, tmp_path):
    (tmp_path / "on-the-server.tum").write_text(POSES)
    accepted = metric(client, "panoworld_jobs_total", status="accepted")
    cases = [
        ({"trajectory": str(tmp_path / "on-the-server.tum")}, 422, "not a named path"),
        ({"trajectory": "s3://bucket/path.tum"}, 422, "not a named path"),
        ({"trajectory": "0 0 0 0 0 0 0 1\n1 900 0 0 0 0 0 1"}, 422, "in metres"),
        ({"trajectory": "0,0,0\n1e300,1e300,0", "pace": "steady"}, 422, "trajectory"),
        ({"trajectory": "0 0 0 0 0 0 0 1\n1 nan 0 0 0 0 0 1\n2 1 0 0 0 0 0 1"}, 422, "line 2"),
        ({"trajectory": "[[[1,0,0,NaN],[0,1,0,0],[0,0,1,0]]]"}, 422, "not a finite number"),
        ({"trajectory": POSES, "log": '{"axis": "ned"}'}, 422, "did you mean 'axes'"),
        ({"frames": 101}, 422, "between 1 and 100"),
        ({"frames": "nan"}, 422, "frames"),
        ({"seed": -1}, 422, "seed"),
        ({"sead": 1}, 422, "sead"),
        ({"prompt": "a" * 4001}, 422, "4000 characters"),
        ({"files": {"image": ("cut.png", photo.read_bytes()[:900])}}, 422, "cut.png: is damaged or cut short"),
        (
            {"files": {"image": ("square.png", encoded(Image.open(photo).crop((0, 0, 128, 128)), "PNG"))}},
            422,
            "not an equirectangular 360° panorama",
        ),
        ({"files": {"image": ("wide.png", encoded(Image.new("1", (17000, 8500)), "PNG"))}}, 422, "pixels"),
        ({"files": {"image": ("huge.png", bytes(9 << 20))}}, 413, "8 MiB"),
    ]
    for request, status, cause in cases:
        response = post(client, **request)
        assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    start = b'--x\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n'
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert client.post("/v1/videos", content=iter([start, bytes(9 << 20)]), headers=headers).status_code == 413
    assert metric(client, "panoworld_jobs_total", status="accepted") == accepted
    assert metric(client, "panoworld_http_requests_total", route="/v1/videos", status="422") >= len(cases) - 1


def test_a_full_queue_answers_429_until_a_job_is_cancelled(client_for, post):
    with client_for(max_jobs=2) as client:
        first, _, third = (post(client, headers={"Idempotency-Key": key}) for key in "abc")
        assert (third.status_code, metric(client, "panoworld_backlog_jobs")) == (429, 2)
        assert post(client, headers={"Idempotency-Key": "a"}).json() == first.json()

        assert client.delete(f"/v1/videos/{first.json()['id']}").json()["status"] == "cancelled"

        assert post(client).status_code == 202


@pytest.mark.parametrize("place", ["tmp_path", pytest.param("s3", marks=pytest.mark.slow)])
def test_a_key_makes_one_job_that_outlives_its_server(client_for, post, place, request):
    workspace, key = request.getfixturevalue(place), {"Idempotency-Key": "../a key"}
    with client_for(workspace=workspace) as client, ThreadPoolExecutor(6) as callers:
        answers = list(callers.map(lambda _: post(client, headers=key, seed=3), range(6)))
        assert len({answer.json()["id"] for answer in answers}) == 1
        assert post(client, headers=key, seed=4).status_code == 409

    with client_for(Generator, workspace) as client:
        job = finished(client, answers[0])
        assert job["status"] == "completed"
        assert post(client, headers=key, seed=3).json() == job
        assert client.get("/v1/videos").json() == {"data": [job], "has_more": False}


def test_a_repeated_request_revives_a_job_whose_server_died_while_storing_it(client_for, post, tmp_path):
    with client_for() as client:
        job, jobs = post(client, headers={"Idempotency-Key": "a"}).json(), client.app.state.service.jobs
        (mark,) = tmp_path.glob("jobs/pending-*/*")
        mark.unlink()

        post(client, headers={"Idempotency-Key": "a"})

        assert jobs.pending() == [job["id"]]


def test_jobs_are_listed_newest_first_in_pages(client_for, post):
    with client_for() as client:
        ids = [post(client).json()["id"] for _ in range(3)]

        first = client.get("/v1/videos", params={"limit": 2}).json()
        rest = client.get("/v1/videos", params={"before": first["data"][-1]["created_at"]}).json()

    assert [job["id"] for job in first["data"] + rest["data"]] == ids[::-1]
    assert (first["has_more"], rest["has_more"]) == (True, False)


def test_a_job_expires_only_once_it_has_ended(client_for, post, tmp_path):
    with client_for(keep_hours=0.5 / 3600) as client:
        waiting, cancelled = (f"/v1/videos/{post(client).json()['id']}" for _ in range(2))
        client.delete(cancelled)

        wait_for(lambda: client.get(cancelled).status_code == 404)

        assert client.get(waiting).json()["status"] == "queued"
        wait_for(lambda: not list(tmp_path.rglob(f"*{cancelled[-32:]}")))


def test_a_job_whose_model_is_no_longer_served_fails_after_a_week(client_for, post, tmp_path, monkeypatch):
    with client_for() as client:
        job_id = post(client).json()["id"]
    own = client.app.state.service.jobs
    other = dataclasses.replace(own, model="another", keep_seconds=0)

    def status_after(store):
        store.remove_expired()
        return own.get(job_id).status

    assert status_after(other) == "queued"
    monkeypatch.setattr(time, "time", lambda now=time.time(): now + 8 * 24 * 3600)  # noqa: B008
    assert [status_after(own), status_after(other)] == ["queued", "failed"]


def test_cancelling_stops_a_running_job_and_leaves_no_result(client_for, post, tmp_path):
    with client_for(Generator, max_frames=100_000) as client:
        job = f"/v1/videos/{post(client, frames=100_000).json()['id']}"
        wait_for(lambda: client.get(job).json()["status"] == "in_progress")

        assert client.delete(job).json()["status"] == "cancelled"

        assert finished(client, post(client))["status"] == "completed"
        assert client.get(f"{job}/content").status_code == 409
        assert not list((tmp_path / "jobs" / job[-32:]).glob("result-*"))


@pytest.mark.parametrize("steps", [0, 500])
def test_a_job_is_watched_between_its_frames_and_between_the_models_steps(steps, monkeypatch):
    def counted(items):
        for item in items:
            work.append(item)
            yield item

    monkeypatch.setattr(job_runner, "_REPORT_SECONDS", -1)
    work, job = [], types.SimpleNamespace(id="", frames=502 - steps)
    jobs = types.SimpleNamespace(is_wanted=lambda _: len(work) < 10, report_progress=lambda *_: None)
    plan = plan_flight(np.array([[0, 0, 0], [steps, 0, 0]]), job.frames, ClipShape(step=1))
    flown = counted(itertools.repeat(np.zeros((8, 16, 3), np.uint8)))

    with ThreadPoolExecutor(1) as thread, pytest.raises(job_runner._Cancelled):
        list(counted(job_runner.JobRunner(jobs, None, thread, None)._watched(job, plan, flown)))

    assert len(work) <= 11


def test_a_key_used_again_after_deletion_never_gets_the_old_video(client_for, post):
    key = {"Idempotency-Key": "again"}
    with client_for(Generator, max_frames=100_000) as client:
        job = f"/v1/videos/{post(client, headers=key, frames=100_000).json()['id']}"
        wait_for(lambda: client.get(job).json()["status"] == "in_progress")
        assert [client.delete(job).status_code for _ in range(2)] == [200, 200]

        again = finished(client, post(client, headers=key, frames=3))

        assert len(decoded(content(client, again))[0]) == 3


def test_two_attempts_at_one_job_leave_one_result(client_for, post, tmp_path):
    with client_for() as client:
        job, service = post(client, frames=40).json(), client.app.state.service
        storage.write_bytes(service.jobs.result_file(job["id"], "result-of-a-dead-replica", "video"), b"")
        replicas = [Generator(service.jobs, service.settings) for _ in range(2)]
        for replica in replicas:
            client.portal.call(replica.try_out, service.releases.current.release)

        for attempt in [client.portal.start_task_soon(replica.offer, job["id"]) for replica in replicas]:
            attempt.result()

        assert [path.read_bytes() for path in tmp_path.rglob("video.mp4")] == [content(client, job).content]


def test_a_job_that_always_fails_says_so(client_for, post):
    class Broken(Stalled):
        async def offer(self, job_id):
            raise MemoryError

    with client_for(Broken, retry_seconds=0.01) as client:
        job = finished(client, post(client))

    assert (job["status"], "5 times" in job["error"]) == ("failed", True)
    assert job["expires_at"] > time.time() + 6 * 24 * 3600


def test_the_token_covers_everything_but_health_and_the_explorer(client_for, post):
    with client_for(token="a-secret") as client:
        assert [client.get(path).status_code for path in ("/healthz", "/", "/explorer/main.js")] == [200] * 3
        assert {client.get(path).status_code for path in ("/openapi.json", "/metrics", "/v1/videos", "/v1/model")} == {
            401
        }
        assert post(client, headers={"Authorization": "Bearer other"}).status_code == 401
        assert post(client, headers={"Authorization": "Bearer a-secret"}).status_code == 202


def test_without_a_token_other_sites_are_refused(client_for, post):
    with client_for() as client:
        assert post(client, headers={"Origin": "https://other.test"}).status_code == 403
        assert post(client, headers={"Host": "other.test:8000"}).status_code == 403
        assert post(client, headers={"Origin": "http://127.0.0.1:8000"}).status_code == 202
        assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]
    with client_for(caller="192.0.2.1") as client:
        assert post(client).status_code == 403
    with pytest.raises(InputError, match="PANOWORLD_API_TOKEN"):
        ServingSettings(host="0.0.0.0").check_address(8000)
    with pytest.raises(InputError, match="PANOWORLD_API_TOKEN"):
        from_arguments({"model": "m", "workspace": "w", "settings": {"host": "0.0.0.0"}})
