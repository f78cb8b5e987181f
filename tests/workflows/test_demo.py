"""`panoworld demo`, cut down to one stage, from an empty folder to a flight from its endpoint."""

import json
import subprocess

import httpx
import pytest

from panoworld import storage
from tests.servers import finished
from tests.support import PANOWORLD, background, free_port

pytestmark = pytest.mark.slow
LEFT_OUT = ("pretrain", "panorama", "paced", "memory", "causal", "pairs", "ode", "dmd", "long", "rolling")
STEPS = dict.fromkeys(LEFT_OUT) | {
    "scenes": {"clips": 4},
    "test_scenes": {"clips": 2},
    "action": {"model": "base", "updates": 2},
    "evaluate": {"model": "action"},
    "register": {"model": "action"},
}


def test_the_demo_names_what_it_made_and_serves_it(tmp_path, photo):
    command = [PANOWORLD, "demo", "demo", "--port", free_port(), "--set", f"steps={json.dumps(STEPS)}", "--json"]

    with background(command, log := tmp_path / "demo.log", cwd=tmp_path, stdout=subprocess.PIPE) as demo:
        line = demo.stdout.readline()
        assert line, log.read_text()[-4000:]
        made = json.loads(line)
        with httpx.Client(base_url=made["endpoint"], timeout=120, trust_env=False) as client:
            job = finished(client, client.post("/v1/videos", files={"image": photo.read_bytes()}), 300)

    assert (job["status"], job["model"]) == ("completed", made["registered"])
    assert all(storage.exists(made[key]) for key in ("model", "dataset", "test_dataset", "video", "report"))
