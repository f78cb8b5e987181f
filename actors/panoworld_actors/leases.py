"""One writer at a time, by a small object that only conditional writes change.

A holder renews its lease in the background. One that has not been renewed for its term is free to take.
"""

import contextlib
import os
import socket
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from pydantic import Field

from panoworld import storage
from panoworld.errors import InputError
from panoworld.settings import Settings
from panoworld_actors.conditional import Seen, create_new, look, replace

LEASE_FILE = "lease.json"
TERM_VARIABLE = "PANOWORLD_LEASE_SECONDS"
_RENEWALS_IN_A_TERM = 8
_POLL_SECONDS = 0.5


class LeaseLost(InputError):
    pass


class _Record(Settings):
    holder: str | None
    """None once it is released."""
    seconds: float = Field(40, ge=2, le=3600)
    writes: int = 0
    """Makes each write differ from the last."""
    publishing: tuple[str, str] | None = None
    """A file's name below the lease's folder, and its text."""


class Lease:
    """The right to write in a folder. Get one from `hold`."""

    def __init__(self, folder: str) -> None:
        self._folder, self._location = folder, storage.join(folder, LEASE_FILE)
        term = {"seconds": os.environ[TERM_VARIABLE]} if os.environ.get(TERM_VARIABLE) else {}
        name = f"process {os.getpid()} on {socket.gethostname()} ({uuid.uuid4().hex[:8]})"
        self._own = _Record.parse({"holder": name, **term}, TERM_VARIABLE)
        self._writing = threading.Lock()

    def confirm(self) -> None:
        """Renew the lease, or raise LeaseLost."""
        self._write()

    def publish(self, name: str, text: str) -> None:
        """Create the file `name`, which must not exist, unless the lease is lost.

        The file first goes into the lease, in a write that fails if someone else has taken over. From then on it
        counts as published: whoever takes the lease next stores it before doing anything else. So no pause between a
        check and a write can let a former holder publish behind its successor's back.
        """
        self._write(publishing=(name, text))
        with contextlib.suppress(LeaseLost):
            self._finish_publishing(name, text)

    def _finish_publishing(self, name: str, text: str) -> None:
        create_new(storage.join(self._folder, name), text.encode())
        self._write(publishing=None)

    def _take(self, subject: str) -> None:
        announced = False
        while True:
            seen = look(self._location)
            holder = _live_holder(seen)
            if seen and holder == self._own.holder:
                break
            if holder is None:
                carried = _record(seen).publishing if seen else None
                replace(self._location, seen, _encode(self._own, publishing=carried))
                continue
            if not announced:
                print(f"Waiting for {subject}, which {holder} holds.", file=sys.stderr)
                announced = True
            time.sleep(_POLL_SECONDS)
        if unfinished := _record(seen).publishing:
            self._finish_publishing(*unfinished)

    def _write(self, **changes: Any) -> None:
        with self._writing:
            while True:  # a write whose answer was lost is seen to have worked on the next turn
                seen = look(self._location)
                if seen is None or (record := _record(seen)).holder != self._own.holder:
                    cause = "was taken over by another run while this one was stalled or cut off"
                    raise LeaseLost(self._folder, cause, "Let that run finish, or run again")
                if replace(self._location, seen, _encode(record, writes=record.writes + 1, **changes)):
                    return

    def _renew_until(self, ended: threading.Event, on_lost: Callable[[LeaseLost], None] | None) -> None:
        while not ended.wait(self._own.seconds / _RENEWALS_IN_A_TERM):
            try:
                self.confirm()
            except OSError:
                continue  # the lease stays ours until someone takes it
            except LeaseLost as error:
                if on_lost and not ended.is_set():
                    on_lost(error)
                return


@contextlib.contextmanager
def hold(folder: str, subject: str, on_lost: Callable[[LeaseLost], None] | None = None) -> Iterator[Lease]:
    """Wait for the lease of `folder`, and keep it for the block. `on_lost` is called from another thread."""
    lease, ended = Lease(folder), threading.Event()
    lease._take(subject)
    threading.Thread(target=lease._renew_until, args=(ended, on_lost), daemon=True).start()
    try:
        yield lease
    finally:
        ended.set()
        with contextlib.suppress(LeaseLost, OSError):  # then it runs out by itself
            lease._write(holder=None)


def holder_of(folder: str) -> str | None:
    """Who is working there now."""
    return _live_holder(look(storage.join(folder, LEASE_FILE)))


def _live_holder(seen: Seen | None) -> str | None:
    return record.holder if seen and seen.age <= (record := _record(seen)).seconds else None


def _record(seen: Seen) -> _Record:
    # Some stores keep an empty object of a write that its holder died in.
    return _Record.model_validate_json(seen.data) if seen.data else _Record(holder=None)


def _encode(record: _Record, **changes: Any) -> bytes:
    return record.model_copy(update=changes).model_dump_json().encode()
