"""The Ray connection: the cluster that `RAY_ADDRESS` names, or an embedded Ray that stays on this machine."""

import contextlib
import logging
import os
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ray
import ray.data
from ray._private import ray_constants
from ray.data._internal.execution.resource_manager import ResourceManager

from panoworld.errors import InputError
from panoworld.redaction import redact
from panoworld_actors.environment import environment

_WORKER_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # each checkpoint and each stage's end waits for the next check
    # Threads that spin while they wait starve the other workers on the machine.
    "OMP_WAIT_POLICY": "PASSIVE",
    # Otherwise glibc gives large arrays back to the kernel, and faults them in again at every update or frame.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
}
_EMBEDDED_ENVIRONMENT = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too, this keeps Ray on 127.0.0.1
    "GLOO_SOCKET_IFNAME": "lo",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a process for each stage, and no other node to move to
    "RAY_idle_worker_killing_time_threshold_ms": "300000",  # the next step would spend seconds importing again
    # No log is sent to the driver, so the search for new log files, ten times a second, has no reader.
    "RAY_LOG_MONITOR_MANY_FILES_THRESHOLD": "0",
    "LOG_NAME_UPDATE_INTERVAL_S": "86400",
}
_PROCESS_TOKEN = secrets.token_hex(32)  # Ray reads its token once in a process
_FILES_IN_HOME = {
    "HF_HOME": ".cache/huggingface",
    "PANOWORLD_CACHE": ".cache/panoworld",
    "AWS_CONFIG_FILE": ".aws/config",
    "AWS_SHARED_CREDENTIALS_FILE": ".aws/credentials",
}


@contextlib.contextmanager
def ray_session() -> Iterator[None]:
    """Be connected to Ray for the block. A connection that the caller made is used and left open."""
    if ray.is_initialized():
        yield
        return
    with contextlib.ExitStack() as cleanup:
        if os.environ.get("RAY_ADDRESS"):
            fix = "Check that the cluster is up and RAY_AUTH_TOKEN is its token, or unset it to run on this machine"
            _connect("RAY_ADDRESS", fix, runtime_env={"env_vars": _WORKER_ENVIRONMENT})
        else:
            home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="panoworld-ray-")))
            token = {"RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _PROCESS_TOKEN}
            cleanup.enter_context(environment(_WORKER_ENVIRONMENT | _EMBEDDED_ENVIRONMENT | token))
            ray_constants.ENABLE_RAY_CLUSTER = False  # read from the environment when ray was imported
            with environment(_scratch_home(home)):
                fix = "Run again when this machine has free cores and memory"
                _connect("the embedded Ray", fix, address="local", include_dashboard=False)
        cleanup.callback(ray.shutdown)
        configure_ray_data()
        yield


def _connect(subject: str, fix: str, **options: Any) -> None:
    try:
        ray.init(log_to_driver=False, logging_level=logging.ERROR, **options)
    except Exception as error:  # Ray raises a bare one when a node is slow to start
        reason = redact(str(error) or type(error).__name__).splitlines()[0].rstrip(".")
        raise InputError(subject, f"gave no connection ({reason})", fix) from None


def configure_ray_data() -> None:
    # A job's first look at its share of the cluster finds nothing, and until the next it runs one task at a time.
    ResourceManager.GLOBAL_LIMITS_UPDATE_INTERVAL_S = 0.02
    # Each job shows its own progress, in clips or updates rather than blocks.
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = False
    context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)


def cluster_cpus() -> int:
    return max(1, int(ray.cluster_resources().get("CPU", 1)))


def _scratch_home(home: Path) -> dict[str, str]:
    """Ray asks cloud metadata addresses where it is running, unless its home holds this file."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    kept = {name: os.environ.get(name, str(Path.home() / path)) for name, path in _FILES_IN_HOME.items()}
    user_packages = os.environ.get("PYTHONUSERBASE", str(Path.home() / ".local"))
    return {**kept, "PYTHONUSERBASE": user_packages, "HOME": str(home)}
