"""Recorded runs from the outside: submitted to a cluster, described, followed and cancelled."""

import asyncio
import os
import secrets
import sys
import time
from typing import TYPE_CHECKING, Any

from panoworld.errors import InputError
from panoworld.redaction import holds_secret
from panoworld_workflows.runs import ENDED, Job, RunRecord
from panoworld_workflows.source_code import PACKAGES

if TYPE_CHECKING:
    from panoworld_actors.cluster_jobs import JobServer

_POLL_SECONDS = 1
_SECONDS_TO_START = 120
_SILENCE_SECONDS = 3
_FOLLOWED_SILENCE_SECONDS = 60


def job_server(address: str) -> JobServer:
    from panoworld_actors.cluster_jobs import JobServer  # Ray takes a second to import, and most runs have no job

    return JobServer(address)


def submit(record: RunRecord, server: JobServer) -> None:
    """Have the cluster carry the run out, with this process's code."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    shareable = uri.startswith("http") and not holds_secret(uri)
    job_id = f"{record.id}-{secrets.token_hex(2)}"
    job = Job(address=server.address, id=job_id, submitted=time.time(), tracking_uri=uri if shareable else None)
    record.set_job(job)
    record.set_cancelled(False)
    labels = {"panoworld_run": record.id, "recipe": record.request().recipe["name"]}
    try:
        server.submit(job.id, ["python", *record.resuming, "--as-job", job.id], PACKAGES, labels)
    except InputError as error:
        record.save_state(record.state() | {"job": job.id, "status": "failed", "error": str(error)})
        raise


def describe(record: RunRecord, silence: float = _SILENCE_SECONDS) -> dict[str, Any]:
    """`status` is submitted, running, cancelling, finished, failed, cancelled or interrupted.

    A cluster counts as lost once it has not answered for `silence` seconds.
    """
    request, job = record.request(), record.job()
    # In this order, since a driver stores its last state and then lets go, and a job ends after both.
    waiting = job is not None and record.state().get("job") != job.id
    job_ending = _ending(job, silence) if job and waiting else None
    live, state = record.is_live(), record.state()
    status, error = state.get("status"), state.get("error")
    if job and state.get("job") != job.id:  # no driver of this job has started
        status, error = ("failed", job_ending) if job_ending else ("submitted", None)
    elif live or (status == "running" and job and _ending(job, silence) is None):
        status = "running"  # a driver that is cut off is not dead
    elif status in (None, "running"):
        status = "interrupted"
    if status != "finished" and record.is_cancelled():
        status, error = "cancelling" if status == "running" else "cancelled", None
    steps = {
        name: step | ({"status": status} if step["status"] in ("waiting", "running") and status in ENDED else {})
        for name, step in state["steps"].items()
    }
    return {
        "run": record.id,
        "recipe": request.recipe["name"],
        "created": request.created,
        "status": status,
        "error": error,
        "progress": state.get("progress") if status == "running" else None,
        "code": state.get("code"),
        "job": job and job.id,
        "dashboard": job and f"{job.address}/#/jobs/{job.id}",
        "steps": steps,
    }


def follow(record: RunRecord, logs: bool = True) -> dict[str, Any]:
    """Wait for the run's end. `logs` shows a job's log on standard error, or the steps of a run that has no job."""
    if (job := record.job()) and logs:
        server = job_server(job.address)
        if server.ending(job.id) != server.FORGOTTEN:
            asyncio.run(server.copy_log(job.id, sys.stderr))
    shown = None
    while (now := describe(record, _FOLLOWED_SILENCE_SECONDS))["status"] not in ENDED:
        if logs and not job and (line := current_work(now)) != shown:
            print(shown := line, file=sys.stderr)
        time.sleep(_POLL_SECONDS)
    return now


def wait_until_idle(record: RunRecord) -> None:
    """A driver that was killed seems alive until its lease runs out."""
    if (status := describe(record)["status"]) not in ENDED:
        print(f"Run {record.id} is {status}. Waiting for it to end, or for its lease to.", file=sys.stderr)
        follow(record, logs=False)


def cancel(record: RunRecord) -> dict[str, Any]:
    """Returns once the run has stopped."""
    status, job = describe(record)["status"], record.job()
    # A job that has not started only seems to have failed while its cluster does not answer.
    if status in ("finished", "failed") and (job is None or record.state().get("job") == job.id):
        raise InputError(f"run {record.id}", f"has already {status}", "There is nothing to cancel")
    record.set_cancelled(True)
    if job:
        try:
            job_server(job.address).stop(job.id)
        except InputError as error:
            print(f"{error} The run will stop by itself when it sees the request.", file=sys.stderr)
    while (now := describe(record))["status"] not in ENDED:
        time.sleep(_POLL_SECONDS)
    return now


def current_work(run: dict[str, Any]) -> str:
    """One line about a described run: the steps done, and the one in hand."""
    steps = run["steps"]
    done = sum(step["status"] in ("ran", "skipped", "unneeded") for step in steps.values())
    words = [f"{done}/{len(steps)} steps"] if steps else []
    words += [f"{step['status']} {name}" for name, step in steps.items() if step["status"] in ("waiting", "running")]
    if progress := run["progress"]:
        words.append(f"{progress['done']}/{progress['total'] or '?'} {progress['unit']}s")
    return ", ".join(words)


def _ending(job: Job, silence: float) -> str | None:
    """Of a job whose driver is silent."""
    patient = time.time() - job.submitted < _SECONDS_TO_START
    deadline = time.monotonic() + silence
    while True:
        try:
            server = job_server(job.address)
            ending = server.ending(job.id)
        except InputError as error:
            if patient or time.monotonic() > deadline:
                return None if patient else f"its driver is silent, and {error}"
            time.sleep(_POLL_SECONDS)
        else:
            return None if patient and ending == server.FORGOTTEN else ending  # the code may still be on its way
