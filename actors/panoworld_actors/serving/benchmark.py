"""A flight through the server, beside the same flight in this process; and the transport with no model behind it."""

import contextlib
import functools
import io
import itertools
import json
import os
import socket
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image
from pydantic import Field, PositiveInt
from websockets.sync.client import connect

from panoworld import storage
from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError
from panoworld.generation.settings import CONFIG_FILE, BundleConfig, ModelSettings, Placement
from panoworld.media.images import read_panorama
from panoworld.media.jpeg import encode_jpeg
from panoworld.settings import Height
from panoworld_actors.bundles import read_config
from panoworld_actors.runtime import ray_session
from panoworld_actors.serving.application import build_application, serving
from panoworld_actors.serving.pipelines import Loader, load_and_fly
from panoworld_actors.serving.releases import Release
from panoworld_actors.serving.settings import TOKEN_VARIABLE, ServingSettings

_PHOTO = str(Path(__file__).with_name("explorer") / "samples" / "town.webp")
_WARM_UP_CHUNKS = 5
_FULL_SIZE_CHUNK = 16
_DEMO: dict[str, Any] = {
    "clip": {"height": 64, "frames": 17, "step": 0.15},
    "architecture": {"wrap": "harmonic", "highest_harmonic": 7, "branch_heads": 1, "text_tokens": 16},
    "sampling": {"steps": 2, "guidance": 1},
}
_DEMO_CHUNKING = {"latents": 1, "window": 2, "lora_rank": 16}


class ServeBenchSettings(Placement):
    model: str | None = Field(None, description="A streaming bundle's location. By default random weights.")
    chunks: PositiveInt = 100
    rounds: PositiveInt = 3
    transport_height: Height = 480


def bench_serve(settings: ServeBenchSettings) -> dict[str, Any]:
    """Rates are medians over the rounds, which alternate. The client decodes every frame, as a browser must."""
    served = ServingSettings(max_replicas=1, **settings.model_dump(include=set(Placement.model_fields)))
    with tempfile.TemporaryDirectory(prefix="panoworld-bench-") as folder, ray_session():
        model = storage.absolute(settings.model) if settings.model else _random_model(Path(folder, "model"))
        if not (config := read_config(model)).causal:
            raise InputError(model, "cannot stream", "Name a model that has had the causal stages")
        flight = _flight(model, config, folder, served, settings)
        return {"results": [flight, _transport(config, folder, served, settings)]}


def _random_model(folder: Path) -> str:
    """The demo's student, untrained."""
    from panoworld.generation.bundle import Bundle
    from panoworld.generation.settings import OWN_BASE
    from panoworld.models.settings import SmallBase
    from panoworld.models.small_base import write_small_base
    from panoworld.training.settings import TrainingSettings
    from panoworld.training.stages import load_stage

    photo = read_panorama(_PHOTO, _DEMO["clip"]["height"])
    clip = np.stack([np.roll(photo, shift, axis=1) for shift in range(_DEMO["clip"]["frames"])])
    size = SmallBase(layers=4, heads=2, head_size=64, ffn_size=384, latent_channels=40)
    write_small_base(folder / "untrained" / OWN_BASE, size, [clip])
    bundle = Bundle.create(folder / "untrained", ModelSettings.parse(_DEMO, "the demo"))
    for name in ("action", "memory", "causal", "dmd"):
        stage = load_stage(bundle, TrainingSettings.parse({"stage": name, "chunking": _DEMO_CHUNKING}, "the demo"))
        weights = {key: weight.detach() for key, weight in stage.trained_parameters().items()}
        bundle = bundle.save_trained(folder / name, name, weights, **stage.bundle_settings())
    return str(bundle.folder)


def _flight(
    model: str, config: BundleConfig, folder: str, served: ServingSettings, settings: ServeBenchSettings
) -> dict[str, Any]:
    import torch

    torch.set_num_threads(1)  # what Ray gives a replica with one CPU
    pipeline = load_and_fly(Release(version=model, location=model), served)
    photo = read_panorama(_PHOTO, config.default_height)
    moves = np.tile([config.clip.step, 0, 0], (config.chunk_frames, 1))

    def in_process() -> Iterator[int]:
        flight = pipeline.start_flight(photo)
        while True:
            yield len(flight.advance(moves))

    with _server(model, folder, served, load_and_fly) as url:
        return _compare("flight", in_process, lambda: _through(url, photo), settings) | {"height": len(photo)}


def _transport(
    config: BundleConfig, folder: str, served: ServingSettings, settings: ServeBenchSettings
) -> dict[str, Any]:
    """The baseline is JPEG encoding and decoding alone, in one thread."""
    stand_in, photo = f"{folder}/stand-in", read_panorama(_PHOTO, settings.transport_height)
    storage.write_json(f"{stand_in}/{CONFIG_FILE}", config.model_dump() | {"video_height": len(photo)})

    def in_process() -> Iterator[int]:
        frames = _Replay(photo).advance(np.zeros((_FULL_SIZE_CHUNK, 3)))
        while True:
            yield len([_decode(encode_jpeg(frame, served.jpeg_quality)) for frame in frames])

    with _server(stand_in, folder, served, lambda *_: _Replay) as url:  # type: ignore[arg-type]  # it need only fly
        through = functools.partial(_through, url, photo, _FULL_SIZE_CHUNK)
        return _compare("transport", in_process, through, settings) | {"height": len(photo)}


class _Replay:
    """In a model's place: every chunk is the photo at a few headings, and costs nothing."""

    position = np.zeros(3)

    def __init__(self, photo: Pixels) -> None:
        self._frames = np.stack([np.roll(photo, 7 * index, axis=1) for index in range(_FULL_SIZE_CHUNK)])

    @classmethod
    def start_flight(cls, photo: Pixels, *_: object) -> _Replay:
        return cls(photo)

    def advance(self, moves: Floats) -> Pixels:
        return self._frames[: len(moves)]


@contextlib.contextmanager
def _server(model: str, workspace: str, settings: ServingSettings, load: Loader) -> Iterator[str]:
    with serving(build_application(model, workspace, settings, load), _port(), settings) as url:
        yield url


@functools.cache
def _port() -> int:
    """One for the process, since Serve's proxy keeps the first that it is given."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


def _through(url: str, photo: Pixels, frames: int | None = None) -> Iterator[int]:
    headers = {"Authorization": f"Bearer {token}"} if (token := os.environ.get(TOKEN_VARIABLE)) else {}
    with connect(f"{url.replace('http', 'ws')}/v1/flights", additional_headers=headers, proxy=None) as flight:
        Image.fromarray(photo).save(image := io.BytesIO(), "PNG")
        flight.send("{}")
        flight.send(image.getvalue())
        ready = json.loads(flight.recv())
        moves = [[ready["step"], 0, 0]] * (frames or ready["chunk_frames"])
        for _ in range(ready["window"]):
            flight.send(json.dumps({"moves": moves}))
        while True:
            chunk = json.loads(flight.recv())
            jpegs = [flight.recv(decode=False) for _ in range(chunk["frames"])]
            flight.send(json.dumps({"moves": moves, "seen": chunk["number"]}))
            yield len([_decode(jpeg) for jpeg in jpegs])


def _decode(jpeg: bytes) -> object:
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)


def _compare(
    name: str, baseline: Callable[[], Iterator[int]], served: Callable[[], Iterator[int]], settings: ServeBenchSettings
) -> dict[str, Any]:
    def rate(chunks: Iterator[int]) -> float:
        sum(itertools.islice(chunks, _WARM_UP_CHUNKS))
        start = time.perf_counter()
        return sum(itertools.islice(chunks, settings.chunks)) / (time.perf_counter() - start)

    rounds = [(rate(baseline()), rate(served())) for _ in range(settings.rounds)]
    baseline_fps, fps = map(statistics.median, zip(*rounds, strict=True))
    return {"name": name, "speedup": fps / baseline_fps, "fps": fps, "baseline_fps": baseline_fps}
