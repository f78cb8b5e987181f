"""What a profile asks of the cluster that we are connected to."""

import math
import time
from typing import Any

import ray

from panoworld.errors import InputError
from panoworld_actors.cluster import ClusterProfile
from panoworld_actors.runtime import cluster_cpus

_MOST_DEFAULT_CPUS = 8


def worker_resources(profile: ClusterProfile) -> dict[str, float]:
    # The other half is for the Ray Data tasks that feed the workers.
    share = min(cluster_cpus() / 2 / profile.workers, _MOST_DEFAULT_CPUS)
    cpus = profile.cpus_per_worker or (math.floor(share) if share >= 1 else round(share, 3))
    return {"CPU": cpus, "GPU": int(profile.gpu)}


def model_options(profile: ClusterProfile) -> dict[str, Any]:
    """Ray's options for a task or actor that runs a model."""
    resources = worker_resources(profile)
    return {"num_cpus": resources["CPU"], "num_gpus": resources["GPU"]}


def require_workers(profile: ClusterProfile) -> None:
    """Refuse a profile that does not fit, which Ray would wait on for ever."""
    asked = {name: amount for name, amount in worker_resources(profile).items() if amount}
    deadline = time.monotonic() + profile.wait_seconds
    if profile.wait_seconds:
        from ray.autoscaler.sdk import request_resources

        request_resources(bundles=[{name: math.ceil(amount) for name, amount in asked.items()}] * profile.workers)
    try:
        while (room := _room_for(asked)) < profile.workers and time.monotonic() < deadline:
            time.sleep(1)
    finally:
        if profile.wait_seconds:
            request_resources(bundles=[])
    if room < profile.workers:
        each = " and ".join(f"{amount:g} {name}" for name, amount in asked.items())
        raise InputError(
            "cluster profile",
            f"asks for {profile.workers} workers with {each} each, and the cluster has room for {room}",
            "Ask for less, add nodes, or set `wait_seconds` if an autoscaler will add them",
        )


def _room_for(asked: dict[str, float]) -> int:
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    return sum(min(int(node.get(name, 0) / amount) for name, amount in asked.items()) for node in nodes)
