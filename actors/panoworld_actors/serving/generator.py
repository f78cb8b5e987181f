"""A replica that holds the model and turns stored jobs into videos."""

import asyncio
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from panoworld.arrays import Pixels
from panoworld.media.video import write_video
from panoworld_actors.serving.job_store import Job, JobStore
from panoworld_actors.serving.settings import ServingSettings

_REPORT_SECONDS = 0.5


class _Cancelled(Exception):
    pass


class Generator:
    def __init__(self, jobs: JobStore, settings: ServingSettings) -> None:
        from panoworld.generation.pipeline import PanoWorldPipeline

        self._jobs = jobs
        self._pipeline = PanoWorldPipeline.from_pretrained(
            jobs.model, settings.base, settings.device, settings.precision
        )
        self._sampling = settings.applied_to(self._pipeline.config.sampling)
        # One thread, so that a cancelled job has let go of the device before the next one starts.
        self._thread = ThreadPoolExecutor(1)

    async def generate(self, job_id: str) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self._generate, job_id)

    def _generate(self, job_id: str) -> None:
        job = self._jobs.get(job_id)
        if job and self._jobs.is_wanted(job_id):
            self._jobs.report_progress(job_id, 0)
            flown = self._pipeline.fly(
                *self._jobs.inputs(job_id), job.prompt, sampling=self._sampling, generator=job.seed
            )
            try:
                write_video(self._jobs.video(job_id), self._watched(job, flown))
            except _Cancelled:
                return
        self._jobs.end(job_id, "completed")

    def _watched(self, job: Job, frames: Iterator[Pixels]) -> Iterator[Pixels]:
        reported_at = time.monotonic()
        for made, frame in enumerate(frames):
            if time.monotonic() - reported_at > _REPORT_SECONDS:
                if not self._jobs.is_wanted(job.id):
                    raise _Cancelled
                self._jobs.report_progress(job.id, 100 * made // job.frames)
                reported_at = time.monotonic()
            yield frame
