"""The HTTP API. Bad input is refused here, before a job exists."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import FastAPI, Form, HTTPException, Path, Request, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse, StreamingResponse

from panoworld import storage
from panoworld.errors import InputError
from panoworld.generation.flight_plan import PathLike, plan_flight
from panoworld.generation.settings import BundleConfig
from panoworld.geometry.paths import PATH_NAMES
from panoworld.media.images import decode_panorama
from panoworld.media.layouts import Layout
from panoworld.media.pose_logs import parse_pose_log
from panoworld_actors.serving.dispatcher import Dispatcher
from panoworld_actors.serving.guard import Guard
from panoworld_actors.serving.job_store import Job, JobStore
from panoworld_actors.serving.settings import ServingSettings

_CHUNK_BYTES = 1 << 20
_LONGEST_PROMPT = 4000
JobId = Annotated[str, Path(description="The `id` that POST /v1/videos answered with.")]


def build_api(
    jobs: JobStore, dispatcher: Dispatcher, model: BundleConfig, settings: ServingSettings, token: str | None
) -> FastAPI:
    # FastAPI's documentation pages load scripts from other sites.
    api = FastAPI(title="PanoWorld", docs_url=None, redoc_url=None)
    api.add_middleware(Guard, token=token, host=str(settings.host), max_bytes=settings.max_upload_mib << 20)

    @api.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    def find(job_id: str) -> Job:
        if job_id.isascii() and job_id.isalnum() and len(job_id) == 32 and (job := jobs.get(job_id)):
            return job
        raise HTTPException(404, "There is no such job.")

    @api.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.post("/v1/videos", status_code=202)
    async def create_video(
        image: UploadFile,
        trajectory: Annotated[UploadFile | str, Form(description="A path's name, or poses.")] = "forward",
        frames: Annotated[int | None, Form()] = None,
        seed: Annotated[int, Form(ge=0, lt=2**63)] = 0,
        prompt: Annotated[str, Form(max_length=_LONGEST_PROMPT)] = "",
        layout: Annotated[Layout, Form()] = "auto",
    ) -> Job:
        def accept() -> Job:
            plan = plan_flight(_path(trajectory), frames, model.clip, settings.max_frames)
            return jobs.create(
                decode_panorama(image.file.read(), image.filename or "image", model.default_height, layout),
                plan,
                prompt,
                seed,
            )

        with dispatcher.place() as has_room:
            if not has_room:
                raise HTTPException(429, f"{settings.max_jobs} jobs are waiting. Try later.", {"Retry-After": "5"})
            job = await run_in_threadpool(accept)
            dispatcher.start(job.id)
        return job

    @api.get("/v1/videos/{job_id}")
    def get_video(job_id: JobId) -> Job:
        return find(job_id)

    @api.get("/v1/videos/{job_id}/content", response_class=StreamingResponse)
    def get_content(job_id: JobId) -> StreamingResponse:
        if (status := find(job_id).status) != "completed":
            raise HTTPException(409, f"The job is {status}, so it has no video.")
        size = storage.list_objects(jobs.video(job_id))[0].size
        return StreamingResponse(_chunks(jobs.video(job_id)), 200, {"Content-Length": str(size)}, "video/mp4")

    @api.delete("/v1/videos/{job_id}")
    async def delete_video(job_id: JobId) -> Job:
        """Cancel a job that has not ended. Remove one that has, with its video."""
        job = await run_in_threadpool(find, job_id)
        if job.status not in ("queued", "in_progress"):
            await run_in_threadpool(jobs.delete, job_id)
            return job
        await run_in_threadpool(jobs.end, job_id, "cancelled")
        dispatcher.drop(job_id)
        return await run_in_threadpool(find, job_id)

    return api


def _path(trajectory: UploadFile | str) -> PathLike:
    """Text is a name or the poses themselves, and never a location on the server."""
    if not isinstance(trajectory, str):
        return parse_pose_log(trajectory.file.read(), trajectory.filename or "trajectory").trajectory
    if trajectory.strip().lower() in PATH_NAMES:
        return trajectory.strip()
    if len(trajectory.split()) < 2:
        raise InputError("trajectory", "is not a named path", f"Use one of {', '.join(PATH_NAMES)}, or upload poses")
    return parse_pose_log(trajectory.encode(), "trajectory").trajectory


def _chunks(location: str) -> Iterator[bytes]:
    with storage.open_file(location) as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
