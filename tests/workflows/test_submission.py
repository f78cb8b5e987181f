"""What is said of a job that waits in its cluster's queue, while the dashboard comes and goes."""

import os

import pytest

from panoworld import InputError
from panoworld_actors.cluster_jobs import JobServer
from panoworld_workflows import submission
from panoworld_workflows.runs import Job, RunRecord
from tests.support import free_port, panoworld_json


@pytest.fixture
def queued(tmp_path):
    record = RunRecord.create(str(tmp_path), {"name": "tiny"})
    record.set_job(Job(address=f"http://127.0.0.1:{free_port()}", id="job", submitted=0))
    return record


def test_one_missed_answer_does_not_fail_a_queued_job(queued, monkeypatch):
    missed = [InputError("the dashboard", "does not answer", "Check it")]

    def ending(*_):
        if missed:
            raise missed.pop()

    monkeypatch.setattr(JobServer, "__init__", lambda *_: None)
    monkeypatch.setattr(JobServer, "ending", ending)

    assert (submission.describe(queued)["status"], missed) == ("submitted", [])


def test_a_cluster_that_stays_silent_does(queued):
    environment = os.environ | {"RAY_AUTH_TOKEN": "a-token"}

    run = panoworld_json("status", queued.id, "--workspace", queued.workspace, env=environment)

    assert run["status"] == "failed"
    assert "does not answer as Ray's Jobs API" in run["error"]
