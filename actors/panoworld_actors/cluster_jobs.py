"""Ray's Jobs API, with its failures put in the user's terms."""

import contextlib
import logging
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from panoworld.errors import InputError
from panoworld.redaction import holds_secret, redact
from panoworld_actors.environment import environment

_SECONDS_TO_STOP = "30"  # before Ray kills a job, which is long enough to release its leases


def checked_address(address: str) -> str:
    if holds_secret(address):
        raise InputError(redact(address), "holds credentials", "Put the cluster's token in RAY_AUTH_TOKEN")
    if not address.startswith(("http://", "https://")):
        raise InputError(address, "is not a Jobs API address", "Give the dashboard's, such as http://HOST:8265")
    return address.rstrip("/")


class JobServer:
    """A cluster's dashboard address, such as http://head:8265."""

    FORGOTTEN = "the cluster no longer knows its job"

    def __init__(self, address: str) -> None:
        self.address = checked_address(address)
        from ray.job_submission import JobSubmissionClient

        for name in ("ray", "ray.dashboard.modules.dashboard_sdk", "ray.dashboard.modules.job.sdk"):
            logging.getLogger(name).setLevel(logging.WARNING)
        # Ray prefers RAY_ADDRESS to its argument, and this variable to both.
        with self._explained(), environment({"RAY_API_SERVER_ADDRESS": self.address}):
            self._client = JobSubmissionClient(self.address)

    def submit(self, job_id: str, command: Sequence[str], packages: Sequence[Path], labels: Mapping[str, str]) -> None:
        """Nothing of this process's environment goes with the job: Ray shows a job's variables to every user."""
        runtime = {
            "py_modules": list(map(str, packages)),
            "excludes": ["__pycache__"],
            "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": _SECONDS_TO_STOP},
        }
        with self._explained():
            entrypoint = f"exec {shlex.join(command)}"
            self._client.submit_job(entrypoint=entrypoint, submission_id=job_id, runtime_env=runtime, metadata=labels)

    def ending(self, job_id: str) -> str | None:
        """Ray's account of how a job ended. None while it waits or runs."""
        with self._explained():
            try:
                job: Any = self._client.get_job_info(job_id)
            except RuntimeError as error:
                if "status code 404" not in str(error):
                    raise
                return self.FORGOTTEN
        return redact(job.message or str(job.status)) if job.status.is_terminal() else None

    def stop(self, job_id: str) -> None:
        if self.ending(job_id) is None:
            with self._explained():
                self._client.stop_job(job_id)

    async def copy_log(self, job_id: str, stream: Any) -> None:
        """From its start, until the job ends."""
        with self._explained():
            async for text in self._client.tail_job_logs(job_id):
                print(redact(text), end="", file=stream, flush=True)

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        from aiohttp import ClientError
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            fix = "Set RAY_AUTH_TOKEN to the cluster's, or RAY_AUTH_MODE=disabled if it has none"
            raise InputError(self.address, "was given no token, or a wrong one", fix) from None
        except (OSError, RuntimeError, ClientError) as error:
            cause = f"does not answer as Ray's Jobs API ({redact(str(error))[:300].rstrip('.')})"
            raise InputError(self.address, cause, "Check the address, and that the cluster is up") from None
