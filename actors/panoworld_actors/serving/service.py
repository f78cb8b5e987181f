"""What the routes work with."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable

from panoworld_actors.serving.dispatcher import Dispatcher
from panoworld_actors.serving.generator import Generators
from panoworld_actors.serving.job_store import JobStore
from panoworld_actors.serving.releases import ModelSource, Releases
from panoworld_actors.serving.settings import ServingSettings
from panoworld_actors.serving.telemetry import Metrics

_UPLOADS_AT_ONCE = 2


class Service:
    def __init__(self, source: ModelSource, jobs: JobStore, generators: Generators, settings: ServingSettings) -> None:
        self.jobs, self.generators, self.settings, self.metrics = jobs, generators, settings, Metrics()
        self.releases = Releases(source, generators.try_out, self.metrics)
        self.dispatcher = Dispatcher(jobs, generators.offer, settings, self.metrics)
        self._reading = asyncio.Semaphore(_UPLOADS_AT_ONCE)

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        background = asyncio.gather(self.dispatcher.run(), self.releases.follow(self.settings.follow_seconds))
        try:
            yield
        finally:
            background.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await background

    async def read_upload[Result](self, read: Callable[[], Result]) -> Result:
        """A few at a time, since the largest picture takes half a gigabyte to decode."""
        async with self._reading:
            return await asyncio.to_thread(read)
