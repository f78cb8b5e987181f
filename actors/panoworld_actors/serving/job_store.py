"""Video jobs in storage, where they outlive any replica.

JOBS/ID/inputs-X.safetensors  the picture and the flight plan
JOBS/ID/job.json              the job as it was accepted; only the first writer wins, so a key makes one job
JOBS/ID/progress.json         once a replica has begun
JOBS/ID/result-X/             the files of one attempt
JOBS/ID/outcome.json          only the first writer wins, so a job ends once and with one attempt's files
JOBS/pending-MODEL/ID         until it has ended
JOBS/index/TIME-ID            until it is removed
"""

import json
import time
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, Field
from safetensors.numpy import load, save
from scipy.spatial.transform import Rotation

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.generation.flight_plan import FlightPlan
from panoworld.settings import digest
from panoworld_actors.conditional import create_new

Ending = Literal["completed", "failed", "cancelled"]
Variant = Literal["video", "poses", "flat", "thumbnail"]
FILES: dict[Variant, str] = {
    "video": "video.mp4",
    "poses": "poses.tum",
    "flat": "flat.mp4",
    "thumbnail": "thumbnail.jpg",
}
_ABANDONED_SECONDS = 7 * 24 * 3600
"""Another model's server may share the workspace, and may come back."""


class Job(BaseModel, frozen=True):
    """What a caller sees."""

    id: str
    status: Literal["queued", "in_progress"] | Ending = "queued"
    progress: int = Field(0, description="Percent.")
    model: str = Field(description="The version that makes it: the one being served when it was accepted.")
    created_at: float = Field(description="Unix time.")
    expires_at: float | None = Field(None, description="Set when it ends.")
    name: str = Field(description="The image's file name.")
    frames: int
    seed: int
    prompt: str
    flat: bool
    error: str | None = None

    @property
    def has_ended(self) -> bool:
        return self.status not in ("queued", "in_progress")


class StoredJob(Job, frozen=True):
    bundle: str
    request: str
    """A digest of what was asked, to tell a repeated request from another with the same key."""
    inputs: str = Field(default_factory=lambda: f"inputs-{uuid.uuid4().hex}.safetensors")
    result: str | None = None


@dataclass(frozen=True)
class JobStore:
    root: str
    model: str
    keep_seconds: float

    def new_id(self, key: str | None) -> str:
        return uuid.uuid4().hex if key is None else uuid.uuid5(uuid.NAMESPACE_URL, f"{self.model} {key}").hex

    def create(self, job: StoredJob, image: Pixels, plan: FlightPlan) -> StoredJob:
        """Returns the job that has this id, which is another if a request with the same key came first."""
        arrays = {"image": image, "waypoints": plan.waypoints, "offsets": plan.offsets, "turns": plan.turns.as_quat()}
        storage.write_bytes(self._index_entry(job), b"")  # first, so that what a crash leaves behind still expires
        data = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        storage.write_bytes(self._file(job.id, job.inputs), data)
        if create_new(self._file(job.id, "job.json"), job.model_dump_json().encode()):
            self._mark_pending(job.id)  # here, since a request whose client has gone gets no further
            return job
        storage.delete(self._file(job.id, job.inputs))
        return self.asked_again(job.id) or self.create(job, image, plan)

    def asked_again(self, job_id: str) -> StoredJob | None:
        """The job that a key has made. The server that stored it may have died before it marked it as pending."""
        if (job := self.get(job_id)) and not job.has_ended:
            self._mark_pending(job_id)
        return job

    def inputs(self, job: StoredJob) -> tuple[Pixels, FlightPlan]:
        arrays = load(storage.read_bytes(self._file(job.id, job.inputs)))
        return arrays["image"], FlightPlan(arrays["waypoints"], arrays["offsets"], Rotation.from_quat(arrays["turns"]))

    def get(self, job_id: str) -> StoredJob | None:
        values: dict[str, Any] = {}
        for name in ("outcome.json", "progress.json", "job.json"):
            values = storage.read_record(self._file(job_id, name)) | values
        return StoredJob(**values) if "id" in values else None

    def newest(self, before: float) -> Iterator[StoredJob]:
        for entry, created_at, job_id in reversed(self._index()):
            if created_at < before and (job := self.get(job_id)) and entry == self._index_entry(job):
                yield job

    def pending(self) -> list[str]:
        """This model's unfinished jobs, oldest first."""
        return [item.name for item in sorted(storage.list_objects(self._pending), key=lambda item: item.modified_ns)]

    def is_wanted(self, job: StoredJob) -> bool:
        """Not once it has ended or been removed, even if its key has since made another job with its id."""
        stored = self.get(job.id)
        return stored is not None and stored.inputs == job.inputs and not stored.has_ended

    def report_progress(self, job_id: str, percent: int) -> None:
        storage.write_json(self._file(job_id, "progress.json"), {"status": "in_progress", "progress": percent})

    def result_file(self, job_id: str, result: str, variant: Variant) -> str:
        return self._file(job_id, result, FILES[variant])

    def tidy_after(self, job_id: str, attempt: str) -> None:
        """Remove an attempt's files unless they are the result, and once there is a result, those of dead attempts."""
        if not (job := self.get(job_id)):
            return storage.delete_folder(self._file(job_id))
        stored = storage.list_objects(self._file(job_id)) if job.result else []
        for folder in {attempt, *(storage.parent(item.name) for item in stored)} - {job.result, ""}:
            storage.delete_folder(self._file(job_id, folder))
        return None

    def end(self, job_id: str, status: Ending, error: str | None = None, result: str | None = None) -> bool:
        """Says whether this is what ended the job."""
        outcome = {"status": status, "error": error, "result": result, "expires_at": time.time() + self.keep_seconds}
        data = json.dumps(outcome | ({"progress": 100} if status == "completed" else {})).encode()
        ended = storage.exists(self._file(job_id, "job.json")) and create_new(self._file(job_id, "outcome.json"), data)
        storage.delete(storage.join(self._pending, job_id))
        return ended

    def delete(self, job: Job) -> None:
        storage.delete(self._file(job.id, "job.json"))
        storage.delete_folder(self._file(job.id))
        storage.delete(self._index_entry(job))

    def remove_expired(self) -> None:
        now = time.time()
        for entry, created_at, job_id in self._index():
            if created_at + self.keep_seconds > now:
                return
            job = self.get(job_id)
            if job and job.expires_at and job.expires_at < now:
                self.delete(job)
            elif job and not job.has_ended and created_at + _ABANDONED_SECONDS < now:
                if not storage.exists(storage.join(self._pending, job_id)):
                    self.end(job_id, "failed", "Its model is no longer served. Submit it again.")
            elif not job and created_at + 3600 < now:  # long past the moment at which it was being created
                storage.delete_folder(self._file(job_id))
                storage.delete(entry)

    def _mark_pending(self, job_id: str) -> None:
        storage.write_bytes(storage.join(self._pending, job_id), b"")

    def _index(self) -> list[tuple[str, float, str]]:
        """Each entry's location, time and job, oldest first."""
        entries = [(item.location, *item.name.split("-")) for item in storage.list_objects(self._file("index"))]
        return [(location, float(created_at), job_id) for location, created_at, job_id in entries]

    def _index_entry(self, job: Job) -> str:
        return self._file("index", f"{job.created_at:.6f}-{job.id}")

    @property
    def _pending(self) -> str:
        return self._file(f"pending-{digest(self.model)}")

    def _file(self, *names: str) -> str:
        return storage.join(self.root, *names)
