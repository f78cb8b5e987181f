"""Carries out a recorded run in this process, and keeps its record up to date."""

import _thread
import contextlib
import copy
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from panoworld import storage
from panoworld.errors import InputError
from panoworld.progress import current_progress
from panoworld.redaction import redact
from panoworld_actors.leases import hold, holder_of
from panoworld_workflows.plan import plan
from panoworld_workflows.recipe import parse_recipe
from panoworld_workflows.runner import Observer, run_steps
from panoworld_workflows.runs import RunRecord, cleaning_folder
from panoworld_workflows.source_code import code_version

_REPORT_SECONDS = 2


def execute(record: RunRecord, job_id: str | None = None) -> dict[str, dict[str, Any]]:
    """The steps' results. `job_id` is the cluster job that this process is."""
    request = record.request()
    if Path(request.folder).is_dir():
        os.chdir(request.folder)
    print(f"Run {record.id}", file=sys.stderr)
    journal = _Journal(record, job_id)
    with hold(record.folder, f"run {record.id}", journal.abort), journal.kept():
        if job_id:
            _use_tracking_server(record)
        while holder_of(cleaning_folder(record.workspace)):
            time.sleep(1)
        recipe = parse_recipe(request.recipe, f"run {record.id}")
        return run_steps(plan(recipe, record.workspace), recipe.profile, journal)


def _use_tracking_server(record: RunRecord) -> None:
    if (job := record.job()) and job.tracking_uri:
        os.environ.setdefault("MLFLOW_TRACKING_URI", job.tracking_uri)
    if record.workspace.startswith(storage.S3) and not os.environ.get("MLFLOW_TRACKING_URI"):
        cause = "is not set, so the model would be registered in a file on one node"
        raise InputError("MLFLOW_TRACKING_URI", cause, "Set it on the cluster's head, or where you submit")


class _Journal(Observer):
    """Stores the run's state from a thread of its own, which also looks out for a request to cancel."""

    def __init__(self, record: RunRecord, job_id: str | None) -> None:
        self._record = record
        self._state: dict[str, Any] = {"status": "running", "job": job_id, "code": code_version(), "steps": {}}
        self._changing, self._ended = threading.Lock(), threading.Event()
        self._stopped_by: InputError | None = None
        self._cancellation = InputError(f"run {record.id}", "was cancelled", f"`panoworld resume {record.id}` goes on")

    def step_changed(self, name: str, **values: Any) -> None:
        with self._changing:
            self._state["steps"].setdefault(name, {}).update(values)

    def abort(self, error: InputError) -> None:
        with self._changing:
            if self._stopped_by is None and not self._ended.is_set():
                self._stopped_by = error
                _thread.interrupt_main()

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        for number in (signal.SIGINT, signal.SIGTERM):  # a background process starts with SIGINT ignored
            signal.signal(number, signal.default_int_handler)
        self._record.save_state(self._state)
        reporter = threading.Thread(target=self._report, daemon=True)
        reporter.start()
        ending = {"status": "interrupted"}
        try:
            if self._record.is_cancelled():
                raise self._cancellation
            yield
            ending = {"status": "finished"}
        except BaseException as raised:
            # Libraries wrap an interrupt in errors of their own.
            error = self._stopped_by or raised
            if isinstance(error, Exception) and error is not self._cancellation:
                explained = isinstance(error, InputError | OSError)
                ending = {"status": "failed", "error": redact(str(error) if explained else repr(error))[:2000]}
            if error is raised:
                raise
            raise error from None
        finally:
            with self._changing:
                self._ended.set()
            reporter.join()
            with contextlib.suppress(OSError):  # then it shows as interrupted, and the first error is the one to see
                self._record.save_state(self._state | ending)

    def _report(self) -> None:
        stored = None
        while not self._ended.wait(_REPORT_SECONDS):
            with self._changing:
                state = copy.deepcopy(self._state) | {"progress": current_progress()}
            with contextlib.suppress(OSError):
                if self._record.is_cancelled():
                    self.abort(self._cancellation)
                if state != stored:
                    self._record.save_state(state)
                    stored = state
