"""Video jobs in storage, where they outlive any replica.

JOBS/ID/inputs.safetensors    the picture and the flight plan
JOBS/ID/job.json              the job as it was accepted
JOBS/ID/progress.json         once a replica has begun
JOBS/ID/outcome.json          only the first writer wins, so a job ends once
JOBS/ID/video.mp4
JOBS/pending-MODEL/ID         until it has ended
"""

import json
import time
import uuid
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from safetensors.numpy import load, save
from scipy.spatial.transform import Rotation

from panoworld import storage
from panoworld.arrays import Pixels
from panoworld.generation.flight_plan import FlightPlan
from panoworld.settings import Settings, digest
from panoworld_actors.conditional import create_new

Ending = Literal["completed", "failed", "cancelled"]


class Job(Settings):
    id: str
    status: Literal["queued", "in_progress"] | Ending = "queued"
    progress: int = 0
    """Percent."""
    created_at: int
    frames: int
    seed: int
    prompt: str
    error: str | None = None


@dataclass(frozen=True)
class JobStore:
    root: str
    model: str

    def create(self, image: Pixels, plan: FlightPlan, prompt: str, seed: int) -> Job:
        job = Job(id=uuid.uuid4().hex, created_at=int(time.time()), frames=len(plan), seed=seed, prompt=prompt)
        arrays = {"image": image, "waypoints": plan.waypoints, "offsets": plan.offsets, "turns": plan.turns.as_quat()}
        data = save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
        storage.write_bytes(self._file(job.id, "inputs.safetensors"), data)
        storage.write_json(self._file(job.id, "job.json"), job.model_dump())
        storage.write_bytes(storage.join(self._pending, job.id), b"")
        return job

    def inputs(self, job_id: str) -> tuple[Pixels, FlightPlan]:
        arrays = load(storage.read_bytes(self._file(job_id, "inputs.safetensors")))
        return arrays["image"], FlightPlan(arrays["waypoints"], arrays["offsets"], Rotation.from_quat(arrays["turns"]))

    def get(self, job_id: str) -> Job | None:
        stored = {item.name: item.location for item in storage.list_objects(storage.join(self.root, job_id))}
        if "job.json" not in stored:
            return None
        values: dict[str, Any] = {}
        for name in ("job.json", "progress.json", "outcome.json"):
            values |= storage.read_json(stored[name]) if name in stored else {}
        return Job(**values)

    def video(self, job_id: str) -> str:
        return self._file(job_id, "video.mp4")

    def pending(self) -> list[str]:
        """This model's unfinished jobs, oldest first."""
        return [item.name for item in sorted(storage.list_objects(self._pending), key=lambda item: item.modified_ns)]

    def is_wanted(self, job_id: str) -> bool:
        return storage.exists(self._file(job_id, "job.json")) and not storage.exists(self._file(job_id, "outcome.json"))

    def report_progress(self, job_id: str, percent: int) -> None:
        storage.write_json(self._file(job_id, "progress.json"), {"status": "in_progress", "progress": percent})

    def end(self, job_id: str, status: Ending, error: str | None = None) -> None:
        """Has no effect on a job that has already ended."""
        outcome = {"status": status, "error": error} | ({"progress": 100} if status == "completed" else {})
        if self.is_wanted(job_id):
            create_new(self._file(job_id, "outcome.json"), json.dumps(outcome).encode())
        storage.delete(storage.join(self._pending, job_id))

    def delete(self, job_id: str) -> None:
        storage.delete(self._file(job_id, "job.json"))
        storage.delete_folder(storage.join(self.root, job_id))

    @property
    def _pending(self) -> str:
        return storage.join(self.root, f"pending-{digest(self.model)}")

    def _file(self, job_id: str, name: str) -> str:
        return storage.join(self.root, job_id, name)
