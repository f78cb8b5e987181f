"""Helpers that several test files use."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public sample files are absent")
PANOWORLD = str(Path(sys.executable).with_name("panoworld"))


def panoworld(*arguments, **options):
    """Run the installed command as a user would."""
    return subprocess.run([PANOWORLD, *map(str, arguments)], capture_output=True, text=True, timeout=900, **options)


def panoworld_json(*arguments, **options):
    finished = panoworld(*arguments, "--json", **options)
    assert finished.returncode == 0, finished.stderr[-4000:]
    return json.loads(finished.stdout)


def psnr(first, second):
    return 10 * np.log10(255**2 / max(np.mean((np.asarray(first, float) - np.asarray(second, float)) ** 2), 1e-10))


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def wait_for(condition, seconds=120, interval=0.1):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(interval)
    return value
