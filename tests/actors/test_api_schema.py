"""Schemathesis against the API's own OpenAPI document."""

import os
import subprocess
import sys

import httpx
import pytest

from tests.servers import finished, listening, local_api, metric

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
EXAMPLES = os.environ.get("PANOWORLD_SCHEMA_EXAMPLES", "30")
# Random bytes are never a panorama, and random ids never a job's, so some cases are given real ones.
HOOKS = """
import pathlib, random, schemathesis

@schemathesis.hook
def before_call(context, case, kwargs):
    if random.random() < 0.7:
        if isinstance(case.body, dict) and "image" in case.body:
            case.body["image"] = pathlib.Path({photo!r}).read_bytes()
        if case.method == "GET" and "job_id" in (case.path_parameters or ()):
            case.path_parameters["job_id"] = {job!r}
"""


@pytest.mark.slow
def test_no_request_gets_a_server_error(trained, photo, tmp_path):
    api = local_api(trained.folder, tmp_path, max_frames=20)
    with listening(api) as url, httpx.Client(base_url=url, trust_env=False) as client:
        job = finished(client, client.post("/v1/videos", files={"image": photo.read_bytes()}))
        (tmp_path / "hooks.py").write_text(HOOKS.format(photo=str(photo), job=job["id"]))
        options = ["--checks", CHECKS, "--max-examples", EXAMPLES, "--seed", "1", "--suppress-health-check", "all"]

        run = subprocess.run(
            [
                sys.executable,
                "-m",
                "schemathesis.cli",
                "run",
                f"{url}/openapi.json",
                "--request-timeout",
                "120",
                *options,
            ],
            cwd=tmp_path,
            env=os.environ | {"SCHEMATHESIS_HOOKS": str(tmp_path / "hooks.py")},
            capture_output=True,
            text=True,
        )

        print(run.stdout[-6000:])
        assert run.returncode == 0, run.stderr[-2000:]
        assert metric(client, "panoworld_jobs_total", status="accepted") > 3
        assert not any(metric(client, "panoworld_http_requests_total", status=status) for status in ("500", "503"))
