"""`/v1/videos`. Bad input is refused here, before a job exists."""

import asyncio
import hashlib
import itertools
import math
import re
import time
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Form, Header, HTTPException, Path, Query, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.errors import InputError
from panoworld.generation.flight_plan import FlightPlan, PathLike, plan_flight
from panoworld.generation.settings import Pace
from panoworld.geometry.paths import PATH_NAMES
from panoworld.media.images import decode_panorama
from panoworld.media.layout_names import Layout
from panoworld.media.pose_logs import LogSettings, parse_pose_log
from panoworld.settings import Seed, digest
from panoworld.yaml_files import parse_mapping
from panoworld_actors.serving.job_store import FILES, Job, StoredJob, Variant
from panoworld_actors.serving.releases import Served
from panoworld_actors.serving.service import Service
from panoworld_actors.serving.settings import Prompt
from panoworld_actors.serving.telemetry import log_event

_CHUNK_BYTES = 1 << 20
_LONGEST_NAME = 200
_MEDIA_TYPES: dict[Variant, str] = {
    "video": "video/mp4",
    "flat": "video/mp4",
    "poses": "text/plain",
    "thumbnail": "image/jpeg",
}
JobId = Annotated[str, Path(description="The `id` that POST /v1/videos answered with.")]


class Refusal(BaseModel):
    detail: str


class VideoRequest(BaseModel, extra="forbid"):
    image: UploadFile
    trajectory: UploadFile | str = Field("forward", description="A path's name, a pose file, or the text of one.")
    pace: Pace = "poses"
    log: str = Field("", max_length=2000, description='How to read the pose file, such as {"axes": "ned"}.')
    frames: int | None = None
    seed: Seed = 0
    prompt: Prompt = ""
    layout: Layout = "auto"
    flat: bool = Field(False, description="Also make an ordinary video of what the camera faces.")


class JobList(BaseModel):
    data: list[Job]
    has_more: bool


def video_routes(service: Service) -> APIRouter:
    routes = APIRouter(prefix="/v1/videos", responses=_refusals(400, 401, 403, 422))
    jobs, dispatcher = service.jobs, service.dispatcher

    def find(job_id: str) -> StoredJob:
        if re.fullmatch("[0-9a-f]{32}", job_id) and (job := jobs.get(job_id)):
            return job
        raise HTTPException(404, "There is no such job. It may have expired.")

    async def accept(job_id: str, request: VideoRequest, fingerprint: str) -> StoredJob:
        served = service.releases.current
        photo, plan = await service.read_upload(lambda: _read(request, served, service.settings.max_frames))
        job = StoredJob(
            id=job_id,
            model=served.release.version,
            bundle=served.release.location,
            request=fingerprint,
            created_at=round(time.time(), 6),
            name=_name(request.image, "image"),
            frames=len(plan),
            **request.model_dump(include={"seed", "prompt", "flat"}),
        )
        stored = await asyncio.to_thread(jobs.create, job, photo, plan)
        if stored is job:
            service.metrics.jobs.labels("accepted").inc()
            log_event("job_accepted", job=job.id, model=job.model, frames=job.frames)
        return stored

    @routes.post("", status_code=202, response_model=Job, responses=_refusals(409, 413, 429))
    async def create_video(
        request: Annotated[VideoRequest, Form(media_type="multipart/form-data")],
        idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
    ) -> StoredJob:
        """A request that is repeated with its `Idempotency-Key` gets the job that it made the first time."""
        job_id, fingerprint = jobs.new_id(idempotency_key), await asyncio.to_thread(_fingerprint, request)
        job = await asyncio.to_thread(jobs.asked_again, job_id) if idempotency_key else None
        with dispatcher.place() as has_room:
            if not (job or has_room):
                cause = f"The queue is at its limit of {service.settings.max_jobs} jobs. Try later."
                raise HTTPException(429, cause, {"Retry-After": "5"})
            job = job or await accept(job_id, request, fingerprint)
            if job.request != fingerprint:
                raise HTTPException(409, "This Idempotency-Key was used for a different request. Use a new key.")
            if not job.has_ended:
                dispatcher.add(job.id)
        return job

    @routes.get("", response_model=JobList)
    def list_videos(
        limit: Annotated[int, Query(ge=1, le=100)] = 20,
        before: Annotated[float | None, Query(description="The `created_at` of the last job seen.")] = None,
    ) -> dict[str, Any]:
        """Newest first."""
        found = list(itertools.islice(jobs.newest(math.inf if before is None else before), limit + 1))
        return {"data": found[:limit], "has_more": len(found) > limit}

    @routes.get("/{job_id}", response_model=Job, responses=_refusals(404))
    def get_video(job_id: JobId) -> StoredJob:
        return find(job_id)

    @routes.get(
        "/{job_id}/content",
        response_class=StreamingResponse,
        responses={200: {"content": {kind: {} for kind in _MEDIA_TYPES.values()}}, **_refusals(404, 409)},
    )
    def get_content(job_id: JobId, variant: Variant = "video") -> StreamingResponse:
        job = find(job_id)
        if not job.result:
            raise HTTPException(409, f"The job is {job.status}, so it has no video.")
        if not (files := storage.list_objects(jobs.result_file(job.id, job.result, variant))):
            raise HTTPException(404, f"The job has no {variant} file. A flat view is made only with flat=true.")
        headers = {
            "Content-Length": str(files[0].size),
            "Content-Disposition": f'inline; filename="{job.id}-{FILES[variant]}"',
        }
        return StreamingResponse(_chunks(files[0].location), 200, headers, _MEDIA_TYPES[variant])

    @routes.delete("/{job_id}", response_model=Job, responses=_refusals(404))
    async def delete_video(job_id: JobId) -> StoredJob:
        """Cancel a job that has not ended. Remove one that has, with its files."""
        job = await asyncio.to_thread(find, job_id)
        if job.has_ended:
            await asyncio.to_thread(jobs.delete, job)
            return job
        await dispatcher.cancel(job_id)
        return await asyncio.to_thread(find, job_id)

    return routes


def _refusals(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"content": {"application/json": {"schema": Refusal.model_json_schema()}}} for status in statuses}


def _fingerprint(request: VideoRequest) -> str:
    def content(value: Any) -> Any:
        if not hasattr(value, "file"):
            return value
        value.file.seek(0)
        return hashlib.file_digest(value.file, "sha256").hexdigest()

    return digest({name: content(value) for name, value in request})


def _read(request: VideoRequest, served: Served, max_frames: int) -> tuple[Pixels, FlightPlan]:
    plan = plan_flight(_path(request), request.frames, served.config.clip, max_frames, pace=request.pace)
    name, height = _name(request.image, "image"), served.config.default_height
    return decode_panorama(_bytes(request.image), name, height, request.layout), plan


def _path(request: VideoRequest) -> PathLike:
    """Text is a name or the poses themselves, and never a location on the server."""
    trajectory, log = request.trajectory, LogSettings.parse(parse_mapping(request.log.encode(), "log"), "log")
    if not isinstance(trajectory, str):
        return parse_pose_log(_bytes(trajectory), _name(trajectory, "trajectory"), log).trajectory
    if trajectory.strip().lower() in PATH_NAMES:
        return trajectory.strip()
    if not re.search(r"[\s,]", trajectory.strip()):
        raise InputError("trajectory", "is not a named path", f"Use one of {', '.join(PATH_NAMES)}, or upload poses")
    return parse_pose_log(trajectory.encode(), "trajectory", log).trajectory


def _name(upload: UploadFile, otherwise: str) -> str:
    return (upload.filename or otherwise)[-_LONGEST_NAME:]


def _bytes(upload: UploadFile) -> bytes:
    upload.file.seek(0)
    return upload.file.read()


def _chunks(location: str) -> Iterator[bytes]:
    with storage.open_file(location) as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
