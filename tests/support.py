"""Helpers that several test files use."""

import contextlib
import json
import os
import random
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the public sample files are absent")
_PORTS = iter(random.SystemRandom().sample(range(20_000, 32_000), 1000))
PANOWORLD = str(Path(sys.executable).with_name("panoworld"))
RUN_SECONDS = 1800  # only a command that hangs takes this long


def panoworld(*arguments, **options):
    """Run the installed command as a user would."""
    command = [PANOWORLD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=RUN_SECONDS, **options)


def panoworld_json(*arguments, **options):
    finished = panoworld(*arguments, "--json", **options)
    assert finished.returncode == 0, finished.stderr[-4000:]
    return json.loads(finished.stdout)


@contextlib.contextmanager
def background(command, log, env=None, **options):
    """A process whose standard error goes to the file `log`. Nothing that it started outlives the block."""
    with Path(log).open("w") as stderr:
        options = {"stdout": stderr, "stderr": stderr, "env": env or os.environ, **options}
        process = psutil.Popen(list(map(str, command)), **options)
    try:
        yield process
    finally:
        kill_family(process)


def kill_family(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


def psnr(first, second):
    return 10 * np.log10(255**2 / max(np.mean((np.asarray(first, float) - np.asarray(second, float)) ** 2), 1e-10))


def free_port():
    """Below the range that the kernel hands out, so that no other socket takes it before it is used."""
    for port in _PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("no port is free")


def wait_for(condition, seconds=120, interval=0.1):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(interval)
    return value
