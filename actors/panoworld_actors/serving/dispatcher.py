"""The queue of unfinished jobs.

As many calls to the generators are kept open as there may be replicas. Serve scales on those and on open flights, and
neither a flight nor a new version's trial waits behind the rest of the queue.
"""

import asyncio
import contextlib
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

from panoworld_actors.serving.job_store import JobStore
from panoworld_actors.serving.settings import ServingSettings
from panoworld_actors.serving.telemetry import Metrics, log_event, log_failure

_ATTEMPTS = 5
_SWEEP_SECONDS = 60


@dataclass(order=True)
class _Ticket:
    number: int
    job_id: str = field(compare=False)
    failures: int = field(default=0, compare=False)


class Dispatcher:
    """Used from one event loop. `offer` answers False if it reached a replica that is busy with another job."""

    def __init__(
        self, jobs: JobStore, offer: Callable[[str], Awaitable[bool]], settings: ServingSettings, metrics: Metrics
    ) -> None:
        self._jobs, self._offer, self._settings, self._metrics = jobs, offer, settings, metrics
        self._backlog: dict[str, _Ticket] = {}
        self._queue: asyncio.PriorityQueue[_Ticket] = asyncio.PriorityQueue()
        self._numbers = itertools.count()
        self._being_accepted = 0
        metrics.backlog.set_function(lambda: len(self._backlog))

    async def run(self) -> None:
        await asyncio.gather(self._sweep(), *(self._work() for _ in range(self._settings.max_replicas)))

    @contextlib.contextmanager
    def place(self) -> Iterator[bool]:
        """Hold a place in the queue while a request is checked. Says whether there was one."""
        self._being_accepted += 1
        try:
            yield len(self._backlog) + self._being_accepted <= self._settings.max_jobs
        finally:
            self._being_accepted -= 1

    def add(self, job_id: str) -> None:
        if job_id not in self._backlog:
            self._backlog[job_id] = _Ticket(next(self._numbers), job_id)
            self._queue.put_nowait(self._backlog[job_id])

    async def cancel(self, job_id: str) -> None:
        """A replica that has begun it keeps its call open until it has noticed, and so is not scaled away."""
        if await asyncio.to_thread(self._jobs.end, job_id, "cancelled"):
            self._count_ending(job_id, "cancelled")
        self._backlog.pop(job_id, None)

    async def _sweep(self) -> None:
        """Take up what an earlier server or a storage outage left unfinished, and remove what has expired."""
        while True:
            try:
                for job_id in await asyncio.to_thread(self._jobs.pending):
                    self.add(job_id)
                await asyncio.to_thread(self._jobs.remove_expired)
            except Exception:
                log_failure("sweep_failed")
            await asyncio.sleep(min(_SWEEP_SECONDS, self._jobs.keep_seconds))

    async def _work(self) -> None:
        while True:
            ticket = await self._queue.get()
            try:
                while self._backlog.get(ticket.job_id) is ticket:
                    if await self._attempt(ticket) and self._backlog.get(ticket.job_id) is ticket:
                        del self._backlog[ticket.job_id]
            except Exception:
                ticket.failures += 1
                log_failure("attempt_failed", job=ticket.job_id, attempt=ticket.failures)
                # After the last attempt, all that is left to try is to record the failure.
                wait = self._settings.retry_seconds * (3 ** (ticket.failures - 1) if ticket.failures < _ATTEMPTS else 1)
                asyncio.get_running_loop().call_later(wait, self._queue.put_nowait, ticket)

    async def _attempt(self, ticket: _Ticket) -> bool:
        """Says whether the job has ended."""
        try:
            job = await asyncio.to_thread(self._jobs.get, ticket.job_id)
        except OSError:  # an outage of storage is no fault of the job's, however long it lasts
            log_failure("storage_failed", job=ticket.job_id)
            await asyncio.sleep(self._settings.retry_seconds)
            return False
        if not job or job.has_ended or ticket.failures >= _ATTEMPTS:
            error = f"The generator failed {_ATTEMPTS} times. The server's log has the cause."
            if await asyncio.to_thread(self._jobs.end, ticket.job_id, "failed", error):
                self._count_ending(ticket.job_id, "failed")
            return True
        if not await self._offer(job.id):
            return False
        if self._backlog.get(job.id) is ticket:
            self._metrics.job_seconds.observe(time.time() - job.created_at)
            self._count_ending(job.id, "completed")
        return True

    def _count_ending(self, job_id: str, status: str) -> None:
        self._metrics.jobs.labels(status).inc()
        log_event(f"job_{status}", job=job_id)
