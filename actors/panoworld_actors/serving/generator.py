"""A replica: it holds the model, turns one stored job at a time into videos, and flies any number of flights."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, TypeVar

import cv2

from panoworld import storage
from panoworld.arrays import Floats, Pixels
from panoworld.generation.outputs import write_outputs
from panoworld.geometry.sphere import resize_panorama
from panoworld_actors.serving.chunks import ChunkQueue, Flown
from panoworld_actors.serving.job_store import JobStore, StoredJob, Variant
from panoworld_actors.serving.pipelines import Loader, Pipelines, load_and_fly
from panoworld_actors.serving.releases import Release
from panoworld_actors.serving.settings import ServingSettings

if TYPE_CHECKING:
    from panoworld.generation.flight import Flight

Result = TypeVar("Result")
_REPORT_SECONDS = 0.5
_OFFER_SECONDS = 2
_THUMBNAIL_HEIGHT = 192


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

    def fly(self, departure: Departure, controls: AsyncIterable[Floats]) -> AsyncGenerator[Chunk, None]: ...


class _Cancelled(Exception):
    pass


class Generator:
    def __init__(self, jobs: JobStore, settings: ServingSettings, load: Loader = load_and_fly) -> None:
        self._jobs, self._settings, self._pipelines = jobs, settings, Pipelines(load, settings)
        # Everything that touches a model takes turns on one thread, while other threads encode and store.
        self._model_thread = ThreadPoolExecutor(1)
        self._chunks = ChunkQueue(self._model_thread, settings.batch_flights)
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
            await asyncio.to_thread(self._generate, job_id)
        finally:
            self._job_turn.release()
        return True

    async def fly(self, departure: Departure, controls: AsyncIterable[Floats]) -> AsyncGenerator[Chunk, None]:
        """An empty chunk once the flight is ready, then one for each set of moves."""

        def start() -> "Flight":
            pipeline = self._pipelines.get(departure.release)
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

    def _with_model(self, work: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        return asyncio.get_running_loop().run_in_executor(self._model_thread, work, *arguments)

    def _jpeg(self, frame: Pixels) -> bytes:
        return encode_jpeg(frame, self._settings.jpeg_quality)

    def _generate(self, job_id: str) -> None:
        job, result = self._jobs.get(job_id), f"result-{uuid.uuid4().hex}"
        if not job or job.has_ended:
            return
        try:
            self._write_result(job, result)
            if self._jobs.is_wanted(job):
                self._jobs.end(job_id, "completed", result=result)
        except Exception:
            if self._jobs.is_wanted(job):
                raise
        finally:
            self._jobs.tidy_after(job_id, result)

    def _write_result(self, job: StoredJob, result: str) -> None:
        def file(variant: Variant) -> str:
            return self._jobs.result_file(job.id, result, variant)

        def start() -> Iterator[Pixels]:
            pipeline = self._pipelines.get(Release(version=job.model, location=job.bundle))
            sampling = self._settings.applied_to(pipeline.config.sampling)
            return pipeline.fly(photo, plan, job.prompt, sampling=sampling, generator=job.seed)

        self._jobs.report_progress(job.id, 0)
        photo, plan = self._jobs.inputs(job)
        frames = self._watched(job, self._model_thread.submit(start).result())
        write_outputs(frames, plan, file("video"), file("poses"), file("flat") if job.flat else None)
        storage.write_bytes(file("thumbnail"), self._jpeg(resize_panorama(photo, min(len(photo), _THUMBNAIL_HEIGHT))))

    def _watched(self, job: StoredJob, frames: Iterator[Pixels]) -> Iterator[Pixels]:
        reported_at = time.monotonic()
        for made in range(job.frames):
            if time.monotonic() - reported_at > _REPORT_SECONDS:
                if not self._jobs.is_wanted(job):
                    raise _Cancelled
                self._jobs.report_progress(job.id, 100 * made // job.frames)
                reported_at = time.monotonic()
            yield self._model_thread.submit(next, frames).result()


def encode_jpeg(frame: Pixels, quality: int) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(frame, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[
        1
    ].tobytes()
