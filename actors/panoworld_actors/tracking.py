"""MLflow: the server that `MLFLOW_TRACKING_URI` names, or SQLite in the workspace. Only the driver talks to it."""

import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from panoworld import storage
from panoworld.errors import InputError
from panoworld.redaction import redact

_FLUSH_SECONDS = 2
_SECONDS_BEFORE_RETRYING = 60
_LOCAL_DATABASE = "mlflow.db"
_SQLITE = "sqlite:///"
_log = logging.getLogger(__name__)

# Read when mlflow is imported.
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")  # it would print a password in the URL too
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "5")  # about a minute, where MLflow's own 7 take four


def tracking_uri(workspace: str) -> str:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    # SQLite needs a disk, so a workspace on S3 keeps it in the current folder.
    return f"{_SQLITE}{Path('.' if workspace.startswith(storage.S3) else workspace).resolve() / _LOCAL_DATABASE}"


def has_database(workspace: str) -> bool:
    """False where connecting would create an empty one."""
    uri = tracking_uri(workspace)
    return not uri.startswith(_SQLITE) or Path(uri.removeprefix(_SQLITE)).exists()


def connect(workspace: str) -> Any:
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)
    uri = tracking_uri(workspace)
    # Two processes that create SQLite's tables at once both crash.
    with FileLock(f"{uri.removeprefix(_SQLITE)}.lock") if uri.startswith(_SQLITE) else contextlib.nullcontext():
        return MlflowClient(uri, uri)


@contextlib.contextmanager
def explained_failures() -> Iterator[None]:
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        cause = f"cannot be used ({redact(error.message).splitlines()[0][:300]})"
        raise InputError("MLflow", cause, "Check MLFLOW_TRACKING_URI and its credentials, and run again") from None


class Run:
    """One step's MLflow run."""

    def __init__(self, client: Any, run_id: str) -> None:
        self._client, self.id = client, run_id
        stored = client.get_run(run_id)
        uri = redact(client.tracking_uri).rstrip("/")
        page = f"{uri}/#/experiments/{stored.info.experiment_id}/runs/{run_id}"
        self.link = page if uri.startswith("http") else None
        # A step that resumes from a checkpoint repeats some updates.
        self._logged = {key: {at.step for at in client.get_metric_history(run_id, key)} for key in stored.data.metrics}
        self._pending: list[Any] = []
        self._flushed_at = time.monotonic()

    def log_params(self, values: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        self._client.log_batch(self.id, params=[Param(key, str(value)) for key, value in _flatten(values)])

    def log_metrics(self, step: int, values: Mapping[str, float]) -> None:
        from mlflow.entities import Metric
        from mlflow.exceptions import MlflowException

        for key, value in values.items():
            if step not in self._logged.setdefault(key, set()):
                self._logged[key].add(step)
                self._pending.append(Metric(key, value, int(time.time() * 1000), step))
        if time.monotonic() - self._flushed_at > _FLUSH_SECONDS:
            try:
                self.flush()
            except MlflowException as error:  # hours of training must not end because the tracker blinked
                _log.warning("MLflow is away, so metrics are kept for later: %s", redact(str(error)))
                self._flushed_at = time.monotonic() + _SECONDS_BEFORE_RETRYING

    def log_files(self, location: str, folder: str | None = None) -> None:
        """Attach the file or folder at `location`."""
        with tempfile.TemporaryDirectory() as local:
            storage.copy_folder(location, local)
            self._client.log_artifacts(self.id, local, folder)

    def log_json(self, name: str, values: Mapping[str, Any]) -> None:
        self._client.log_dict(self.id, values, name)

    def flush(self) -> None:
        if self._pending:
            self._client.log_batch(self.id, metrics=self._pending)
        self._pending, self._flushed_at = [], time.monotonic()


@contextlib.contextmanager
def tracked_run(workspace: str, experiment: str, name: str, tags: Mapping[str, str]) -> Iterator[Run]:
    """A step that runs again, and so has the same `tags`, carries on in its earlier run."""
    from mlflow.exceptions import MlflowException

    with explained_failures():
        client = connect(workspace)
        experiment_id = _experiment_id(client, experiment, workspace)
        same_tags = " and ".join(f"tags.`{key}` = '{value}'" for key, value in tags.items())
        earlier = client.search_runs([experiment_id], same_tags, max_results=1)
        run = Run(client, (earlier[0] if earlier else client.create_run(experiment_id, None, tags, name)).info.run_id)
        client.update_run(run.id, "RUNNING")
        try:
            yield run
        except MlflowException:
            raise  # telling MLflow so would only fail again
        except BaseException as error:
            with contextlib.suppress(MlflowException):
                run.flush()
                client.set_terminated(run.id, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        run.flush()
        client.set_terminated(run.id, "FINISHED")


def _experiment_id(client: Any, name: str, workspace: str) -> str:
    from mlflow.exceptions import MlflowException

    if not (experiment := client.get_experiment_by_name(name)):
        # A server has its own artifact store. A bare database would put artifacts in the current folder.
        is_database = not tracking_uri(workspace).startswith(("http", "databricks"))
        try:
            return str(client.create_experiment(name, storage.join(workspace, "mlflow") if is_database else None))
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        experiment = client.get_experiment_by_name(name)
    return str(experiment.experiment_id)


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
