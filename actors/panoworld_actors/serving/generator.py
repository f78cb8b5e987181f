"""A replica: it holds the model, turns one stored job at a time into videos, and flies any number of flights."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from panoworld.arrays import Floats, Pixels
from panoworld.errors import InputError
from panoworld.media.jpeg import encode_jpeg
from panoworld_actors.serving.chunks import ChunkQueue, Flown
from panoworld_actors.serving.job_runner import JobRunner
from panoworld_actors.serving.job_store import JobStore
from panoworld_actors.serving.pipelines import Loader, Pipelines, load_and_fly
from panoworld_actors.serving.releases import Release
from panoworld_actors.serving.settings import ServingSettings

if TYPE_CHECKING:
    from panoworld.generation.flight import Flight

_OFFER_SECONDS = 2


@dataclass(frozen=True)
class Departure:
    release: Release
    photo: Pixels
    prompt: str
    seed: int


@dataclass(frozen=True)
class Chunk:
    jpegs: list[bytes]
    position: list[float]
    seconds: float
    """The model's."""


class Generators(Protocol):
    """What the ingress asks of the replicas."""

    async def try_out(self, release: Release) -> None: ...

    async def offer(self, job_id: str) -> bool: ...

    def fly(self, departure: Departure, controls: AsyncIterable[Floats]) -> AsyncGenerator[Chunk]: ...


class Generator:
    def __init__(self, jobs: JobStore, settings: ServingSettings, load: Loader = load_and_fly) -> None:
        self._settings, self._pipelines = settings, Pipelines(load, settings)
        # Everything that touches a model takes turns on one thread, while other threads encode and store.
        self._model_thread = ThreadPoolExecutor(1)
        self._chunks = ChunkQueue(self._model_thread, settings.batch_flights)
        self._runner = JobRunner(jobs, self._pipelines, self._model_thread, settings)
        self._job_turn = asyncio.Lock()

    async def try_out(self, release: Release) -> None:
        await self._with_model(self._pipelines.get, release)

    async def offer(self, job_id: str) -> bool:
        """See a job to its end, or say False after a while if another has the turn, so that it can go elsewhere."""
        try:
            await asyncio.wait_for(self._job_turn.acquire(), _OFFER_SECONDS)
        except TimeoutError:
            return False
        try:
            await asyncio.to_thread(self._runner.run, job_id)
        finally:
            self._job_turn.release()
        return True

    async def fly(self, departure: Departure, controls: AsyncIterable[Floats]) -> AsyncGenerator[Chunk]:
        """An empty chunk once the flight is ready, then one for each set of moves."""

        def start() -> Flight:
            try:
                pipeline = self._pipelines.get(departure.release)
            except InputError as error:  # it is not the client's to mend, and names the server's files
                raise RuntimeError("the model cannot be loaded") from error
            return pipeline.start_flight(departure.photo, departure.prompt, departure.seed)

        async def steer() -> None:
            """Keeps the model busy with the next chunk while the last is encoded and sent."""
            try:
                async for moves in controls:
                    flown.put_nowait(asyncio.wrap_future(self._chunks.ask(flight, moves)))
            finally:
                flown.put_nowait(None)

        flight = await self._with_model(start)
        flown: asyncio.Queue[asyncio.Future[Flown] | None] = asyncio.Queue()
        steering = asyncio.create_task(steer())
        try:
            yield Chunk([], [0.0, 0.0, 0.0], 0)
            while (next_chunk := await flown.get()) is not None:
                frames, position, seconds = await next_chunk
                yield Chunk(await asyncio.to_thread(list, map(self._jpeg, frames)), position, seconds)
            await steering
        finally:
            steering.cancel()
            while not flown.empty():
                if unwanted := flown.get_nowait():
                    unwanted.cancel()

    def _with_model[Result](self, work: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(self._model_thread, work, *arguments)

    def _jpeg(self, frame: Pixels) -> bytes:
        return encode_jpeg(frame, self._settings.jpeg_quality)
