"""MLflow: the server that `MLFLOW_TRACKING_URI` names, or SQLite in the workspace. Only the driver talks to it."""

import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from panoworld import storage
from panoworld.errors import InputError

_FLUSH_SECONDS = 10
_LOCAL_DATABASE = "mlflow.db"
_log = logging.getLogger(__name__)

# Read when mlflow is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


def tracking_uri(workspace: str) -> str:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    # SQLite needs a disk, so a workspace on S3 keeps it in the current folder.
    return f"sqlite:///{Path('.' if workspace.startswith(storage.S3) else workspace).resolve() / _LOCAL_DATABASE}"


def connect(workspace: str) -> Any:
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    return MlflowClient(tracking_uri(workspace), tracking_uri(workspace))


class Run:
    """One step's MLflow run."""

    def __init__(self, client: Any, run_id: str) -> None:
        self._client, self.id = client, run_id
        self._pending: list[Any] = []
        self._flushed_at = time.monotonic()

    def log_params(self, values: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        self._client.log_batch(self.id, params=[Param(key, str(value)) for key, value in _flatten(values)])

    def log_metrics(self, step: int, values: Mapping[str, float]) -> None:
        from mlflow.entities import Metric
        from mlflow.exceptions import MlflowException

        self._pending += [Metric(key, value, int(time.time() * 1000), step) for key, value in values.items()]
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            try:
                self.flush()
            except MlflowException as error:  # hours of training must not end because the tracker blinked
                _log.warning("MLflow is away, so metrics are kept for later: %s", error)
                self._flushed_at = time.monotonic()

    def log_files(self, location: str, folder: str | None = None) -> None:
        """Attach the file or folder at `location`."""
        with tempfile.TemporaryDirectory() as local:
            storage.copy_folder(location, local)
            self._client.log_artifacts(self.id, local, folder)

    def flush(self) -> None:
        if self._pending:
            self._client.log_batch(self.id, metrics=self._pending)
        self._pending, self._flushed_at = [], time.monotonic()


@contextlib.contextmanager
def tracked_run(workspace: str, experiment: str, name: str, tags: Mapping[str, str]) -> Iterator[Run]:
    """A step that was interrupted, and so has the same `tags`, carries on in its earlier run."""
    from mlflow.exceptions import MlflowException

    try:
        client = connect(workspace)
        experiment_id = _experiment_id(client, experiment, workspace)
    except MlflowException as error:
        cause = f"cannot be used ({error.message.splitlines()[0][:300]})"
        raise InputError("MLflow", cause, "Check MLFLOW_TRACKING_URI and its credentials, and run again") from None
    same_tags = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
    earlier = client.search_runs([experiment_id], f"{same_tags} and status != 'FINISHED'", max_results=1)
    run = Run(client, (earlier[0] if earlier else client.create_run(experiment_id, None, tags, name)).info.run_id)
    client.update_run(run.id, "RUNNING")
    status = "FAILED"
    try:
        yield run
        status = "FINISHED"
    finally:
        run.flush()
        client.set_terminated(run.id, status)


def _experiment_id(client: Any, name: str, workspace: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        return str(experiment.experiment_id)
    # A server has its own artifact store. A bare database would put artifacts in the current folder.
    is_database = not tracking_uri(workspace).startswith(("http", "databricks"))
    return str(client.create_experiment(name, storage.join(workspace, "mlflow") if is_database else None))


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
