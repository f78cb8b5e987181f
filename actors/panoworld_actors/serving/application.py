"""The Ray Serve application: a light ingress, and generator replicas that scale with its backlog."""

import contextlib
import os
import re
import signal
import sys
import time
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ray import serve

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.settings import REGISTRY_SCHEME
from panoworld.settings import Settings
from panoworld_actors.bundles import read_config
from panoworld_actors.resources import require
from panoworld_actors.runtime import ray_session
from panoworld_actors.serving.deployments import GENERATOR, INGRESS, Ingress, Launch, Replica
from panoworld_actors.serving.job_store import JobStore
from panoworld_actors.serving.pipelines import Loader, load_and_fly
from panoworld_actors.serving.releases import ModelSource
from panoworld_actors.serving.settings import TOKEN_VARIABLE, ServingSettings
from panoworld_actors.tracking import tracking_uri

_APPLICATION = "panoworld"
_LONGEST_WORK_SECONDS = 24 * 3600
_REQUESTS_AT_ONCE = 200


class _Arguments(Settings):
    model: str
    workspace: str
    settings: ServingSettings = ServingSettings()


def from_arguments(arguments: Mapping[str, Any]) -> Any:
    """The `import_path` for a Serve config or a RayService, whose `args` are `model`, `workspace` and `settings`."""
    parsed = _Arguments.parse(arguments, "args")
    parsed.settings.check_token()
    return build_application(parsed.model, parsed.workspace, parsed.settings)


def build_application(model: str, workspace: str, settings: ServingSettings, load: Loader = load_and_fly) -> Any:
    workspace = storage.absolute(workspace)
    model = model if model.startswith(REGISTRY_SCHEME) else storage.absolute(model)
    source = ModelSource(model, workspace, uuid.uuid4().hex)
    version = source.version()
    try:
        first = source.fetch(version)
    except InputError:
        if not (source.can_move and (earlier := source.last_good(of_this_launch=False))):
            raise
        first = earlier
    if not source.can_move:
        read_config(first.location)  # what is no bundle is refused before Ray starts
    launch = Launch(
        source, first, JobStore(storage.join(workspace, "jobs"), model, settings.keep_hours * 3600), settings
    )
    logging = {"encoding": "JSON", "logs_dir": _log_folder(workspace)}
    # metrics_interval_s is deprecated for an environment variable, which we cannot set on somebody's cluster.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        generator = serve.deployment(
            Replica,
            name=GENERATOR,
            max_ongoing_requests=settings.max_replicas + settings.max_flights + 1,  # all that the ingress ever sends
            graceful_shutdown_timeout_s=_LONGEST_WORK_SECONDS,
            ray_actor_options={"num_cpus": settings.cpus_per_replica, "num_gpus": int(settings.device == "cuda")},
            logging_config=logging,
            autoscaling_config={
                "min_replicas": settings.min_replicas,
                "max_replicas": settings.max_replicas,
                "target_ongoing_requests": 1,
                "upscale_delay_s": 3,
                "downscale_delay_s": settings.idle_seconds,
                "metrics_interval_s": 2,
                "look_back_period_s": 4,
            },
        ).bind(launch, load)
    ingress = serve.deployment(
        serve.ingress()(Ingress),
        name=INGRESS,
        max_ongoing_requests=_REQUESTS_AT_ONCE + 2 * settings.max_flights,
        max_constructor_retry_count=1,
        ray_actor_options={"num_cpus": 0},
        logging_config=logging,
    )
    return ingress.bind(generator, launch, os.environ.get(TOKEN_VARIABLE), tracking_uri(workspace))


@contextlib.contextmanager
def serving(application: Any, port: int, settings: ServingSettings) -> Iterator[str]:
    """Gives the server's URL."""
    with ray_session():
        if not os.environ.get("RAY_ADDRESS"):  # a cluster may grow to fit
            each = {"CPU": settings.cpus_per_replica, "GPU": settings.device == "cuda"}
            require("serve", each, max(settings.min_replicas, 1))
        serve.start(http_options={"host": str(settings.host), "port": port})
        try:
            _deploy(application)
            yield f"http://{settings.host if settings.host.version == 4 else f'[{settings.host}]'}:{port}"
        finally:
            serve.delete(_APPLICATION, _blocking=False)


def serve_until_stopped(
    model: str, workspace: str, port: int, settings: ServingSettings, on_ready: Callable[[str], None]
) -> None:
    """Jobs that are unfinished at Ctrl-C or SIGTERM carry on when this model is next served from `workspace`."""
    application = build_application(model, workspace, settings)
    print("Starting the server and loading the model.", file=sys.stderr)
    with ray_session(), contextlib.suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with serving(application, port, settings) as url:
            on_ready(url)
            logs = _log_folder(storage.absolute(workspace)) or "Ray's log folder, under serve/"
            print(f"The explorer is at {url}/ and the logs are in {logs}. Serving until Ctrl-C.", file=sys.stderr)
            while True:
                time.sleep(3600)


def _log_folder(workspace: str) -> str | None:
    """None leaves the logs with Ray's own, which is where a cluster collects them."""
    is_here = not workspace.startswith(storage.S3) and not os.environ.get("RAY_ADDRESS")
    return storage.join(workspace, "logs") if is_here else None


def _deploy(application: Any) -> None:
    try:
        serve.run(application, name=_APPLICATION)
    except RuntimeError:  # Serve passes on a replica's failure only as text
        ingress = serve.status().applications[_APPLICATION].deployments[INGRESS]
        if refusal := re.search(r"errors\.InputError: (.+?): (.+)\. (.+)\.$", ingress.message, re.MULTILINE):
            raise InputError(refusal[1], refusal[2], refusal[3]) from None
        raise
