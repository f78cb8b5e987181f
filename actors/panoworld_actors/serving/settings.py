"""Where the endpoint listens, how it scales, and its limits."""

import ipaddress
import os
import socket
from typing import Annotated, Self

from pydantic import Field, IPvAnyAddress, PositiveInt, model_validator

from panoworld.errors import InputError
from panoworld.generation.settings import MAX_FRAMES, Placement, SamplingChanges

TOKEN_VARIABLE = "PANOWORLD_API_TOKEN"
Prompt = Annotated[str, Field(max_length=4000)]


class ServingSettings(Placement, SamplingChanges):
    host: IPvAnyAddress = ipaddress.IPv4Address("127.0.0.1")
    min_replicas: int = Field(1, ge=0)
    max_replicas: PositiveInt = 2
    idle_seconds: float = Field(300, ge=0, description="How long a spare replica is kept.")
    cpus_per_replica: float = Field(1, gt=0)
    follow_seconds: float = Field(10, gt=0, description="How often the registry is asked where an alias points.")
    retry_seconds: float = Field(1, gt=0, description="The wait after a job's first failure. It triples each time.")
    keep_hours: float = Field(7 * 24, gt=0, le=1e6, description="How long a job is kept after it has ended.")
    jpeg_quality: int = Field(85, ge=1, le=100, description="Of a flight's frames.")
    batch_flights: bool = Field(False, description="Fly the chunks that wait on one replica in one batch.")
    max_upload_mib: PositiveInt = 32
    max_frames: int = Field(2001, ge=1, le=MAX_FRAMES)
    max_jobs: PositiveInt = Field(256, description="Queued and running together.")
    max_flights: int = Field(4, ge=0, description="Open at once, over all replicas.")
    flight_idle_seconds: float = Field(300, gt=0, description="How long a flight's client may send nothing.")

    @model_validator(mode="after")
    def _range_is_in_order(self) -> Self:
        if self.min_replicas > self.max_replicas:
            raise ValueError(f"min_replicas ({self.min_replicas}) is above max_replicas ({self.max_replicas})")
        return self

    def check_token(self) -> None:
        if not self.host.is_loopback and not os.environ.get(TOKEN_VARIABLE):
            raise InputError(f"host {self.host}", "can be reached from other machines", f"Set {TOKEN_VARIABLE} first")

    def check_address(self, port: int) -> None:
        self.check_token()
        if os.environ.get("RAY_ADDRESS"):
            return  # the port is on the cluster's nodes
        family = socket.AF_INET6 if self.host.version == 6 else socket.AF_INET
        try:
            socket.create_server((str(self.host), port), family=family).close()
        except OSError as error:
            cause = f"cannot be opened on {self.host} ({os.strerror(error.errno or 0)})"
            raise InputError(f"port {port}", cause, "Choose another with --port") from None
