"""One attempt at a stored job: from its inputs to its files."""

import time
import uuid
from collections.abc import Iterator
from concurrent.futures import Executor

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.generation.flight_plan import FlightPlan
from panoworld.generation.outputs import write_outputs
from panoworld.geometry.sphere import resize_panorama
from panoworld.media.jpeg import encode_jpeg
from panoworld_actors.serving.job_store import JobStore, StoredJob, Variant
from panoworld_actors.serving.pipelines import Pipelines
from panoworld_actors.serving.releases import Release
from panoworld_actors.serving.settings import ServingSettings

_REPORT_SECONDS = 0.5
_THUMBNAIL_HEIGHT = 192


class _Cancelled(Exception):
    pass


class JobRunner:
    """Takes the model's thread for one step of the path at a time, and encodes and stores on the caller's."""

    def __init__(self, jobs: JobStore, pipelines: Pipelines, model_thread: Executor, settings: ServingSettings) -> None:
        self._jobs, self._pipelines, self._model_thread, self._settings = jobs, pipelines, model_thread, settings

    def run(self, job_id: str) -> None:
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
            return pipeline.fly(
                photo, FlightPlan.through(plan.waypoints), job.prompt, sampling=sampling, generator=job.seed
            )

        self._jobs.report_progress(job.id, 0)
        photo, plan = self._jobs.inputs(job)
        frames = self._watched(job, plan, self._model_thread.submit(start).result())
        write_outputs(frames, plan, file("video"), file("poses"), file("flat") if job.flat else None)
        thumbnail = resize_panorama(photo, min(len(photo), _THUMBNAIL_HEIGHT))
        storage.write_bytes(file("thumbnail"), encode_jpeg(thumbnail, self._settings.jpeg_quality))

    def _watched(self, job: StoredJob, plan: FlightPlan, flown: Iterator[Pixels]) -> Iterator[Pixels]:
        """The output frames. One may take many of the model's steps, and one step may give many."""
        made, reported_at = 0, time.monotonic()

        def report() -> None:
            nonlocal reported_at
            if time.monotonic() - reported_at > _REPORT_SECONDS:
                if not self._jobs.is_wanted(job):
                    raise _Cancelled
                self._jobs.report_progress(job.id, 100 * made // job.frames)
                reported_at = time.monotonic()

        def steps() -> Iterator[Pixels]:
            for _ in plan.waypoints:
                report()
                yield self._model_thread.submit(next, flown).result()

        for frame in plan.render(steps()):
            report()
            yield frame
            made += 1
