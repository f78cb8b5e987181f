import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from panoworld import InputError, storage
from panoworld_actors import leases
from panoworld_actors.leases import hold, holder_of
from tests.support import background, wait_for

HOLDER = """
import sys
from panoworld_actors.leases import LeaseLost, hold
with hold(sys.argv[1], "it") as lease:
    print("held", flush=True)
    input()
    try:
        lease.publish("result", "from the first")
    except LeaseLost:
        print("lost", flush=True)
"""


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def folder(request, tmp_path):
    return str(tmp_path / "step") if request.param == "folder" else request.getfixturevalue("s3")


def holder(folder, tmp_path, **variables):
    env = {name: value for name, value in os.environ.items() if name != leases.TERM_VARIABLE} | variables
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return background([sys.executable, "-c", HOLDER, folder], tmp_path / "holder.log", env, **pipes)


def test_racing_holders_take_turns(folder, monkeypatch):
    monkeypatch.setenv(leases.TERM_VARIABLE, "60")

    def count(_):
        with hold(folder, "the counter"):
            seen = storage.read_json(f"{folder}/count")
            time.sleep(0.05)
            storage.write_json(f"{folder}/count", seen + 1)

    storage.write_json(f"{folder}/count", 0)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(count, range(6)))

    assert (storage.read_json(f"{folder}/count"), holder_of(folder)) == (6, None)


def test_a_live_holder_keeps_its_lease_past_the_term(folder, monkeypatch):
    monkeypatch.setenv(leases.TERM_VARIABLE, "3")
    with hold(folder, "it"):
        time.sleep(5)
        assert f"process {os.getpid()}" in holder_of(folder)


def test_a_stalled_holder_loses_its_lease_and_cannot_publish(folder, tmp_path):
    with holder(folder, tmp_path, PANOWORLD_LEASE_SECONDS="2") as first:
        assert first.stdout.readline() == b"held\n"
        first.send_signal(signal.SIGSTOP)
        with hold(folder, "it") as lease:
            first.send_signal(signal.SIGCONT)
            assert first.communicate(b"\n", 60)[0] == b"lost\n"
            assert not storage.exists(f"{folder}/result")
            lease.publish("result", "from the second")

    assert storage.read_bytes(f"{folder}/result") == b"from the second"


def test_a_holder_is_told_that_it_has_lost(tmp_path, monkeypatch):
    monkeypatch.setenv(leases.TERM_VARIABLE, "2")
    told = threading.Event()
    with hold(str(tmp_path), "it", lambda _: told.set()):
        wait_for(lambda: (tmp_path / leases.LEASE_FILE).write_text('{"holder": "another"}') and told.wait(1), 60)
    assert holder_of(str(tmp_path)) == "another"


def test_what_a_holder_had_begun_to_publish_is_finished_by_the_next(folder, monkeypatch):
    def fail(*_):
        raise OSError("the disk is full")

    with monkeypatch.context() as patch, hold(folder, "it") as lease:
        patch.setattr(leases, "create_new", fail)
        with pytest.raises(OSError, match="full"):
            lease.publish("versions/1", "whole")

    with hold(folder, "it"):
        assert storage.read_bytes(f"{folder}/versions/1") == b"whole"


@pytest.mark.slow
def test_a_killed_holders_lease_is_taken_over_within_a_minute(s3, tmp_path):
    with holder(s3, tmp_path) as first:
        assert first.stdout.readline() == b"held\n"
    killed = time.monotonic()

    with hold(s3, "it"):
        assert 20 < time.monotonic() - killed < 60


def test_a_wrong_term_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv(leases.TERM_VARIABLE, "soon")
    with pytest.raises(InputError, match=leases.TERM_VARIABLE), hold(str(tmp_path), "it"):
        pass


def test_an_empty_lease_is_free(tmp_path):
    (tmp_path / "lease.json").touch()

    with hold(str(tmp_path), "the folder"):
        assert holder_of(str(tmp_path))
