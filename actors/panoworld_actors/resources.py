"""What a profile asks of the cluster that we are connected to."""

import contextlib
import math
import os
import time
from collections.abc import Mapping
from typing import Any

import ray
from ray._private.accelerators import NvidiaGPUAcceleratorManager
from ray._private.utils import get_num_cpus

from panoworld.errors import InputError
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.runtime import cluster_cpus, ray_session

_MOST_DEFAULT_CPUS = 8


def worker_resources(profile: ClusterProfile) -> dict[str, float]:
    # The other half is for the Ray Data tasks that feed the workers.
    beside_gpus = [node.get("CPU", 0) / node["GPU"] / 2 for node in _nodes() if profile.gpu and node.get("GPU")]
    share = min(cluster_cpus() / 2 / profile.workers, _MOST_DEFAULT_CPUS, *beside_gpus)
    cpus = profile.cpus_per_worker or (math.floor(share) if share >= 1 else round(share, 3))
    return {"CPU": cpus, "GPU": int(profile.gpu)}


def model_options(profile: ClusterProfile) -> dict[str, Any]:
    """Ray's options for a task or actor that runs a model."""
    resources = worker_resources(profile)
    return {"num_cpus": resources["CPU"], "num_gpus": resources["GPU"]}


def require_workers(profile: ClusterProfile) -> None:
    require("cluster profile", worker_resources(profile), profile.workers, profile.wait_seconds)


def require(subject: str, each: Mapping[str, float], count: int, wait_seconds: float = 0) -> None:
    """Refuse `count` workers that do not fit, which Ray would wait on for ever."""
    asked = {name: amount for name, amount in each.items() if amount}
    if wait_seconds and _room_for(asked) < count:
        _wait_for_autoscaler(asked, count, time.monotonic() + wait_seconds)
    if (room := _room_for(asked)) < count:
        resources = " and ".join(f"{amount:g} {name}" for name, amount in asked.items())
        cause = f"asks for {count} × {resources}, and the cluster has room for {room}"
        raise InputError(
            subject, cause, "Ask for less, set RAY_ADDRESS, or let an autoscaler add nodes in `wait_seconds`"
        )


def check_profile(profile: ClusterProfile) -> None:
    """As `require_workers`, without starting an embedded Ray or making a cluster grow."""
    if not profile.wait_seconds:
        with ray_session() if os.environ.get("RAY_ADDRESS") else contextlib.nullcontext():
            require("cluster profile", {"CPU": profile.cpus_per_worker or 0.01, "GPU": profile.gpu}, profile.workers)


def _wait_for_autoscaler(asked: Mapping[str, float], count: int, deadline: float) -> None:
    from ray.autoscaler.sdk import request_resources

    request_resources(bundles=[{name: math.ceil(amount) for name, amount in asked.items()}] * count)
    try:
        while _room_for(asked) < count and time.monotonic() < deadline:
            time.sleep(1)
    finally:
        request_resources(bundles=[])


def _room_for(asked: Mapping[str, float]) -> int:
    return sum(min(int(node.get(name, 0) / amount) for name, amount in asked.items()) for node in _nodes())


def _nodes() -> list[dict[str, float]]:
    """Without a connection, what an embedded Ray would find."""
    if ray.is_initialized():
        return [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return [{"CPU": get_num_cpus(), "GPU": NvidiaGPUAcceleratorManager.get_current_node_num_accelerators()}]
