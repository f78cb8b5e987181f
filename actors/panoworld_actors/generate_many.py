"""A manifest of videos as a Ray Data job. Running it again makes only what is missing or has changed."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import CONFIG_FILE
from panoworld.media.flight_files import declared_log_settings
from panoworld.settings import digest
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.generate import VideoMaker
from panoworld_actors.jobs import map_items_with_model
from panoworld_actors.resources import model_options, require
from panoworld_actors.runtime import ray_session
from panoworld_actors.video_requests import BatchSettings, VideoRequest

_RECEIPT_SUFFIX = ".panoworld.json"
_Item = tuple[int, VideoRequest]


def generate_many(model: str, requests: Mapping[int, VideoRequest], settings: BatchSettings) -> dict[str, Any]:
    """`requests` are by line. One with bad input is reported, and the others carry on."""
    profile = ClusterProfile(workers=settings.workers, gpu=settings.device == "cuda")
    with ray_session():
        options = model_options(profile)
        require("generate", {"CPU": options["num_cpus"], "GPU": options["num_gpus"]}, 1)
        load = functools.partial(_load, model, settings)
        done = map_items_with_model(load, list(requests.items()), "generate", "video", settings.workers, **options)
        videos = sorted(done, key=lambda video: video["line"])
    counts = {status: sum(video["status"] == status for video in videos) for status in ("made", "reused", "failed")}
    return {**counts, "videos": videos}


def _load(model: str, settings: BatchSettings) -> Callable[[_Item], dict[str, Any]]:
    maker = VideoMaker(model, settings)
    maker.pipeline  # noqa: B018  # a model that cannot be loaded fails the job, and not each request
    shared = _stamps(storage.join(model, CONFIG_FILE)), settings.model_dump(exclude={"workers"})

    def make(item: _Item) -> dict[str, Any]:
        line, request = item
        receipt = request.out + _RECEIPT_SUFFIX

        def state() -> str:
            axes = declared_log_settings(request.trajectory) if "trajectory" in request.inputs else None
            return digest(shared, request, axes, _stamps(*request.inputs.values(), *request.outputs.values()))

        try:
            if (earlier := storage.read_record(receipt)) and earlier["state"] == state():
                return {"line": line, "status": "reused", **earlier["result"]}
            result = maker.make(request, show_progress=False)
            storage.write_json(
                receipt, {"state": state(), "model": model, "request": request.model_dump(), "result": result}
            )
        except (InputError, OSError) as error:
            return {"line": line, "status": "failed", "error": str(error)}
        return {"line": line, "status": "made", **result}

    return make


def _stamps(*locations: str) -> list[tuple[str, int, int]]:
    return [(item.location, item.size, item.modified_ns) for place in locations for item in storage.list_objects(place)]
