"""The record of each run of a recipe, from which it is shown, cancelled and resumed.

WORKSPACE/runs/ID/request.json    the recipe, with its changes applied; written once
WORKSPACE/runs/ID/state.json      its steps and progress, written by the driver
WORKSPACE/runs/ID/job.json        the cluster job that it was last submitted as
WORKSPACE/runs/ID/cancel          present once someone has asked it to stop
WORKSPACE/runs/ID/lease.json      held for as long as a driver is alive
"""

import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Self

from panoworld import storage
from panoworld.errors import InputError
from panoworld.settings import Settings
from panoworld_actors.leases import holder_of

ENDED = ("finished", "failed", "cancelled", "interrupted")
_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{6}")


class Request(Settings):
    recipe: dict[str, Any]
    folder: str
    """Where its relative locations start."""
    created: str


class Job(Settings):
    address: str
    id: str
    submitted: float
    tracking_uri: str | None = None
    """The submitter's, for a cluster that names none."""


@dataclass(frozen=True)
class RunRecord:
    workspace: str
    id: str

    @classmethod
    def create(cls, workspace: str, recipe: dict[str, Any]) -> Self:
        now = datetime.now(UTC)
        record = cls(storage.absolute(workspace), f"{now:%Y%m%d-%H%M%S}-{secrets.token_hex(3)}")
        request = Request(recipe=recipe, folder=storage.absolute("."), created=now.isoformat())
        storage.write_json(record._file("request.json"), request.model_dump(mode="json"))
        return record

    @classmethod
    def open(cls, workspace: str, run_id: str) -> Self:
        record = cls(storage.absolute(workspace), run_id)
        if not _ID.fullmatch(run_id) or not storage.exists(record._file("request.json")):
            fix = "Check the id with `panoworld status`, and that --workspace is one that this machine can reach"
            raise InputError(run_id, f"is not a run in {record.workspace}", fix)
        return record

    @classmethod
    def newest_first(cls, workspace: str) -> list[Self]:
        workspace = storage.absolute(workspace)
        files = storage.list_objects(storage.join(workspace, "runs"))
        requests = sorted((file for file in files if file.name.endswith("/request.json")), key=_start, reverse=True)
        return [cls(workspace, storage.parent(file.name)) for file in requests]

    @property
    def folder(self) -> str:
        return storage.join(self.workspace, "runs", self.id)

    @property
    def resuming(self) -> list[str]:
        """Python's arguments for a process that carries the run out."""
        return ["-P", "-m", "panoworld_workflows", "resume", self.id, f"--workspace={self.workspace}"]

    def request(self) -> Request:
        return Request(**storage.read_json(self._file("request.json")))

    def state(self) -> dict[str, Any]:
        return storage.read_record(self._file("state.json")) or {"steps": {}}

    def save_state(self, state: dict[str, Any]) -> None:
        storage.write_json(self._file("state.json"), state)

    def job(self) -> Job | None:
        return Job(**values) if (values := storage.read_record(self._file("job.json"))) else None

    def set_job(self, job: Job | None) -> None:
        if job:
            storage.write_json(self._file("job.json"), job.model_dump())
        else:
            storage.delete(self._file("job.json"))

    def is_live(self) -> bool:
        return holder_of(self.folder) is not None

    def is_cancelled(self) -> bool:
        return storage.exists(self._file("cancel"))

    def set_cancelled(self, cancelled: bool) -> None:
        if cancelled:
            storage.write_bytes(self._file("cancel"), b"")
        else:
            storage.delete(self._file("cancel"))

    def delete(self) -> None:
        storage.delete(self._file("request.json"))  # first, so that half a record is no record
        storage.delete_folder(self.folder)

    def _file(self, name: str) -> str:
        return storage.join(self.folder, name)


def cleaning_folder(workspace: str) -> str:
    """Its lease is held during a clean-up, and no run starts meanwhile."""
    return storage.join(workspace, "cleaning")


def _start(request: storage.StoredObject) -> tuple[str, int]:
    return request.name.rpartition("-")[0], request.modified_ns
