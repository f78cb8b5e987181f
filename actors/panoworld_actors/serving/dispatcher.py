"""Keeps a call to the generators open for each unfinished job, which is the backlog that they scale on."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Iterator

from panoworld_actors.serving.job_store import JobStore

_ATTEMPTS = 3
_log = logging.getLogger("ray.serve")


class Dispatcher:
    """Used from one event loop."""

    def __init__(self, jobs: JobStore, generate: Callable[[str], Awaitable[None]], capacity: int) -> None:
        self._jobs, self._generate, self._capacity = jobs, generate, capacity
        self._calls: dict[str, asyncio.Task[None]] = {}
        self._being_accepted = 0

    @contextlib.contextmanager
    def place(self) -> Iterator[bool]:
        """Hold a place in the queue while a request is checked. Says whether there was one."""
        self._being_accepted += 1
        try:
            yield len(self._calls) + self._being_accepted <= self._capacity
        finally:
            self._being_accepted -= 1

    def start(self, job_id: str) -> None:
        self._calls[job_id] = asyncio.create_task(self._see_through(job_id))
        self._calls[job_id].add_done_callback(lambda _: self._calls.pop(job_id))

    def drop(self, job_id: str) -> None:
        if call := self._calls.get(job_id):
            call.cancel()

    async def _see_through(self, job_id: str) -> None:
        for attempt in range(_ATTEMPTS):
            try:
                return await self._generate(job_id)
            except Exception:
                _log.exception("attempt %d at job %s failed", attempt + 1, job_id)
                await asyncio.sleep(2**attempt)
        error = f"The generator failed {_ATTEMPTS} times. The server's log has the cause."
        return await asyncio.to_thread(self._jobs.end, job_id, "failed", error)
