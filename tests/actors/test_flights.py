"""/v1/flights over a real socket, with a real generator in one process."""

import asyncio
import contextlib
import io
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import numpy as np
import pytest
from PIL import Image
from websockets.exceptions import ConnectionClosed, InvalidStatus

from panoworld import InputError, PanoWorldPipeline
from panoworld.media.images import read_panorama
from panoworld.media.jpeg import encode_jpeg
from panoworld_actors.serving.chunks import ChunkQueue
from panoworld_actors.serving.generator import Generator
from tests.servers import Stalled, finished, flight_socket, listening, local_api, metric, next_chunk, open_flight
from tests.support import psnr, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client(student, tmp_path_factory):
    api = local_api(student.folder, tmp_path_factory.mktemp("served"), max_flights=2, max_upload_mib=1)
    with listening(api) as url, httpx.Client(base_url=url, trust_env=False) as client:
        yield client


@pytest.fixture
def fly(client, photo):
    wait_for(lambda: not metric(client, "panoworld_open_flights"))
    return lambda **opening: open_flight(client.base_url, photo.read_bytes(), **opening)


@pytest.fixture
def forward(student):
    return [[student.config.clip.step, 0, 0]] * student.config.chunk_frames


def refusal(socket):
    while (message := json.loads(socket.recv(60)))["type"] != "error":
        pass
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(60)
    assert closed.value.rcvd.code == 4000 + message["status"]
    return message["status"], message["detail"]


def test_flights_give_the_pipelines_own_frames_beside_each_other_and_a_job(client, fly, student, photo, forward):
    pipeline = PanoWorldPipeline.from_pretrained(student.folder)
    controls = [forward, np.roll(forward, 1, axis=1).tolist(), (-0.5 * np.array(forward)).tolist()]
    job = client.post("/v1/videos", files={"image": photo.read_bytes()}, data={"frames": 200})

    with fly(seed=1, prompt="hills") as (first, ready), fly(seed=2) as (second, _):
        flown = {first: [], second: []}
        for number, moves in enumerate(controls):
            for socket, chunks in flown.items():
                socket.send(json.dumps({"moves": moves, "seen": number}))
                chunks.append(next_chunk(socket))

    assert finished(client, job)["status"] == "completed"
    assert (ready["model"], ready["chunk_frames"]) == (job.json()["model"], len(forward))
    for chunks, opening in zip(flown.values(), [("hills", 1), ("", 2)], strict=True):
        own = pipeline.start_flight(read_panorama(str(photo), ready["height"]), *opening)
        for moves, (chunk, jpegs) in zip(controls, chunks, strict=True):
            assert jpegs == [encode_jpeg(frame, 85) for frame in own.advance(np.array(moves))]
            assert np.allclose(chunk["position"], own.position)
    assert Image.open(io.BytesIO(jpegs[0])).size == (ready["width"], ready["height"])


def test_a_batch_keeps_each_flights_order_and_one_bad_move_fails_only_its_own(student, photo, forward):
    pipeline, picture = PanoWorldPipeline.from_pretrained(student.folder), read_panorama(str(photo), 32)
    first, second, bad = (pipeline.start_flight(picture, seed=seed) for seed in range(3))
    requests = [(first, forward), (first, forward), (bad, [[9, 0, 0]] * 4), (second, forward), (second, forward)]

    with ThreadPoolExecutor(1) as model_thread:
        queue, all_asked = ChunkQueue(model_thread, batches=True), threading.Event()
        model_thread.submit(all_asked.wait)
        answers = [queue.ask(flight, np.array(moves)) for flight, moves in requests]
        all_asked.set()

    assert isinstance(answers.pop(2).exception(), InputError)
    alone = [pipeline.start_flight(picture, seed=seed) for seed in range(2)]
    for answer, flight in zip(answers, [alone[0], alone[0], alone[1], alone[1]], strict=True):
        assert psnr(answer.result()[0], flight.advance(np.array(forward))) > 50
        assert np.allclose(answer.result()[1], flight.position)


def test_the_model_waits_for_a_slow_client(fly, forward):
    with fly() as (socket, ready):
        for _ in range(10):
            socket.send(json.dumps({"moves": forward}))
        assert [next_chunk(socket)[0]["number"] for _ in range(ready["window"])] == [1, 2, 3]
        with pytest.raises(TimeoutError):
            socket.recv(2)

        socket.send('{"seen": 1}')

        assert next_chunk(socket)[0]["number"] == 4


def test_a_flight_over_the_limit_is_refused_until_one_leaves(client, fly, forward):
    with fly():
        with fly() as (leaving, _):
            with flight_socket(client.base_url) as third:
                assert refusal(third)[0] == 429
            leaving.send(json.dumps({"moves": forward}))
        wait_for(lambda: metric(client, "panoworld_open_flights") == 1)
        with fly() as (_, ready):
            assert ready["type"] == "ready"


@pytest.mark.parametrize(
    ("control", "cause"),
    [
        ("forward", "not JSON"),
        (b"{}", "not JSON"),
        pytest.param("9" * 5000, "not JSON", id="a long number"),
        ('{"moves": [[NaN, 0, 0]]}', "finite"),
        ('{"moves": [[0, 0]]}', "moves"),
        ('{"moves": []}', "moves"),
        ('{"move": []}', "did you mean 'moves'"),
        ('{"seen": 1}', "0 chunks were sent"),
        (json.dumps({"moves": [[9, 0, 0]] * 4}), "moves"),
    ],
)
def test_a_bad_control_is_refused_by_name(fly, control, cause):
    with fly() as (socket, _):
        socket.send(control)
        status, detail = refusal(socket)

    assert (status, cause in detail) == (422, True), detail


def test_a_bad_photo_is_refused_by_name(client, fly, photo):
    for image, status, cause in [(photo.read_bytes()[:900], 422, "cut short"), (bytes(2 << 20), 413, "1 MiB")]:
        with open_flight(client.base_url, image) as (_, answer):
            assert (answer["status"], cause in answer["detail"]) == (status, True)


def test_a_silent_flight_is_closed(student, photo, tmp_path):
    api = local_api(student.folder, tmp_path, flight_idle_seconds=0.2)

    with listening(api) as url, flight_socket(url) as socket:
        socket.send("{}")
        socket.send(photo.read_bytes())
        assert refusal(socket)[0] == 408


def test_a_client_that_waits_for_the_model_is_not_idle(student, photo, forward, tmp_path):
    class Slow(Generator):
        async def fly(self, *arguments):
            async for chunk in super().fly(*arguments):
                await asyncio.sleep(2.5)
                yield chunk

    api = local_api(student.folder, tmp_path, Slow, flight_idle_seconds=2)

    with listening(api) as url, open_flight(url, photo.read_bytes()) as (socket, ready):
        assert ready["type"] == "ready"
        socket.send(json.dumps({"moves": forward}))
        assert next_chunk(socket)[0]["number"] == 1
        assert refusal(socket)[0] == 408


def test_the_token_covers_the_socket(trained, tmp_path):
    def status(**options):
        with contextlib.suppress(InvalidStatus), flight_socket(url, **options) as socket:
            return refusal(socket)[1]
        return "refused at the handshake"

    with listening(local_api(trained.folder, tmp_path, Stalled, token="a secret")) as url:
        assert "handshake" in status()
        assert "handshake" in status(subprotocols=["panoworld", f"bearer.{b'other'.hex()}"])
        assert "cannot stream" in status(subprotocols=["panoworld", f"bearer.{b'a secret'.hex()}"])
        assert "cannot stream" in status(additional_headers={"Authorization": "Bearer a secret"})


def test_another_sites_page_cannot_fly(client):
    with pytest.raises(InvalidStatus, match="403"):
        flight_socket(client.base_url, origin="https://other.test").__enter__()


def test_a_model_that_cannot_be_loaded_is_not_blamed_on_the_client(student, photo, tmp_path):
    folder = shutil.copytree(student.folder, tmp_path / "model")
    (folder / "dprc.safetensors").unlink()

    with listening(local_api(folder, tmp_path, Stalled)) as url, open_flight(url, photo.read_bytes()) as (_, answer):
        assert answer["status"] == 503
        assert str(tmp_path) not in answer["detail"]
