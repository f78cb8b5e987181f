"""The Ray Serve application: a light ingress, and generator replicas that scale with its backlog."""

import contextlib
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

import ray
from ray import serve

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import BundleConfig
from panoworld_actors.bundles import read_config
from panoworld_actors.resources import require
from panoworld_actors.runtime import ray_session
from panoworld_actors.serving.dispatcher import Dispatcher
from panoworld_actors.serving.generator import Generator
from panoworld_actors.serving.job_store import JobStore
from panoworld_actors.serving.routes import build_api
from panoworld_actors.serving.settings import TOKEN_VARIABLE, ServingSettings

_APPLICATION = "panoworld"
_LONGEST_JOB_SECONDS = 24 * 3600


class _Ingress:
    async def __init__(  # type: ignore[misc]  # Serve awaits it in the loop that the routes run in
        self, generator: Any, jobs: JobStore, model: BundleConfig, settings: ServingSettings, token: str | None
    ) -> None:
        _listen_on_node_address()
        dispatcher = Dispatcher(jobs, generator.generate.remote, settings.max_jobs)
        for job_id in jobs.pending():
            dispatcher.start(job_id)
        self._api = build_api(jobs, dispatcher, model, settings, token)

    def __serve_build_asgi_app__(self) -> Any:
        return self._api


class _Replica(Generator):
    def __init__(self, jobs: JobStore, settings: ServingSettings) -> None:
        _listen_on_node_address()
        super().__init__(jobs, settings)


def build_application(model: str, workspace: str, settings: ServingSettings) -> Any:
    jobs = JobStore(storage.join(storage.absolute(workspace), "jobs"), model)
    generator = serve.deployment(
        _Replica,
        name="generator",
        max_ongoing_requests=1,
        graceful_shutdown_timeout_s=_LONGEST_JOB_SECONDS,
        ray_actor_options={"num_cpus": settings.cpus_per_replica, "num_gpus": int(settings.device == "cuda")},
        autoscaling_config={
            "min_replicas": settings.min_replicas,
            "max_replicas": settings.max_replicas,
            "target_ongoing_requests": 1,
            "upscale_delay_s": 5,
            "downscale_delay_s": settings.idle_seconds,
            "look_back_period_s": 12,
        },
    ).bind(jobs, settings)
    ingress = serve.deployment(
        serve.ingress()(_Ingress), name="api", max_ongoing_requests=100, ray_actor_options={"num_cpus": 0}
    )
    return ingress.bind(generator, jobs, read_config(model), settings, os.environ.get(TOKEN_VARIABLE))


def serve_until_stopped(
    model: str, workspace: str, port: int, settings: ServingSettings, on_ready: Callable[[str], None]
) -> None:
    """Jobs that are unfinished at Ctrl-C or SIGTERM carry on when this model is next served from `workspace`."""
    application = build_application(model, workspace, settings)
    with ray_session(), contextlib.suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        if not os.environ.get("RAY_ADDRESS"):  # a cluster may grow to fit
            require(
                "serve",
                {"CPU": settings.cpus_per_replica, "GPU": settings.device == "cuda"},
                max(settings.min_replicas, 1),
            )
        serve.start(http_options={"host": str(settings.host), "port": port})
        try:
            _deploy(application)
            on_ready(f"http://{settings.host if settings.host.version == 4 else f'[{settings.host}]'}:{port}")
            print("Serving until Ctrl-C.", file=sys.stderr)
            while True:
                time.sleep(3600)
        finally:
            serve.delete(_APPLICATION, _blocking=False)


def _deploy(application: Any) -> None:
    try:
        serve.run(application, name=_APPLICATION)
    except RuntimeError:  # Serve passes on a replica's failure only as text
        generator = serve.status().applications[_APPLICATION].deployments["generator"]
        if refusal := re.search(r"errors\.InputError: (.+?): (.+)\. (.+)\.$", generator.message, re.MULTILINE):
            raise InputError(refusal[1], refusal[2], refusal[3]) from None
        raise


def _listen_on_node_address() -> None:
    """After its constructor, a Serve replica opens a gRPC port on every interface, with no setting to change that."""
    from ray._common.network_utils import build_address
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _everywhere: add_port_to_grpc_server(server, address)
