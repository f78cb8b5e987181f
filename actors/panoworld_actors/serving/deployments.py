"""The ingress and the generator as Serve replicas, and the calls between them."""

import contextlib
import os
import uuid
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayTaskError

from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld_actors.serving.api import build_api
from panoworld_actors.serving.generator import Chunk, Departure, Generator
from panoworld_actors.serving.job_store import JobStore
from panoworld_actors.serving.pipelines import Loader
from panoworld_actors.serving.releases import ModelSource, Release
from panoworld_actors.serving.service import Service
from panoworld_actors.serving.settings import ServingSettings
from panoworld_actors.serving.telemetry import log_failure

INGRESS, GENERATOR = "api", "generator"


@dataclass(frozen=True)
class Launch:
    """What every replica of one server starts from."""

    source: ModelSource
    first: Release
    jobs: JobStore
    settings: ServingSettings


class Ingress:
    async def __init__(  # type: ignore[misc]  # Serve awaits it in the loop that the routes run in
        self, generator: Any, launch: Launch, token: str | None, tracking_uri: str
    ) -> None:
        _listen_on_node_address()
        os.environ.setdefault("MLFLOW_TRACKING_URI", tracking_uri)
        self._generators = _RemoteGenerators(generator)
        service = Service(launch.source, launch.jobs, self._generators, launch.settings)
        application = serve.get_replica_context().app_name
        service.metrics.replicas.set_function(lambda: _running_replicas(application))
        await service.releases.start(launch.first)
        self._api = build_api(service, token)

    def __serve_build_asgi_app__(self) -> Any:
        return self._api

    async def controls(self, flight_id: str) -> AsyncIterator[Floats]:
        """Serve cannot send a second call to the replica that took a flight, so it calls here for its moves."""
        if controls := self._generators.controls.get(flight_id):
            async for moves in controls:
                yield moves


class Replica(Generator):
    async def __init__(self, launch: Launch, load: Loader) -> None:  # type: ignore[misc]  # as for Ingress
        _listen_on_node_address()
        super().__init__(launch.jobs, launch.settings, load)
        try:
            await self.try_out(launch.source.last_good(of_this_launch=True) or launch.first)
        except Exception:  # it must start all the same, to try the version that will mend this
            log_failure("warm_up_failed")

    async def fly_steered(self, departure: Departure, flight_id: str) -> AsyncIterator[Chunk]:
        ingress = serve.get_deployment_handle(INGRESS, serve.get_replica_context().app_name, _check_exists=False)
        controls = ingress.options(stream=True).controls.remote(flight_id)
        async with contextlib.aclosing(self.fly(departure, controls)) as chunks:
            async for chunk in chunks:
                yield chunk


class _RemoteGenerators:
    def __init__(self, handle: Any) -> None:
        self._handle = handle
        self.controls: dict[str, AsyncIterable[Floats]] = {}

    async def try_out(self, release: Release) -> None:
        with _plain_refusals():
            await self._handle.try_out.remote(release)

    async def offer(self, job_id: str) -> bool:
        return bool(await self._handle.offer.remote(job_id))

    async def fly(self, departure: Departure, controls: AsyncIterable[Floats]) -> AsyncGenerator[Chunk]:
        self.controls[flight_id := uuid.uuid4().hex] = controls
        chunks = self._handle.options(stream=True).fly_steered.remote(departure, flight_id)
        try:
            with _plain_refusals():
                async for chunk in chunks:
                    yield chunk
        finally:
            del self.controls[flight_id]
            chunks.cancel()


@contextlib.contextmanager
def _plain_refusals() -> Iterator[None]:
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, InputError):
            raise error.cause from None
        raise


def _running_replicas(application: str) -> int:
    return int(serve.status().applications[application].deployments[GENERATOR].replica_states.get("RUNNING", 0))


def _listen_on_node_address() -> None:
    """After its constructor, a Serve replica opens a gRPC port on every interface, with no setting to change that."""
    from ray._common.network_utils import build_address
    from ray._common.tls_utils import add_port_to_grpc_server
    from ray.serve._private import replica

    address = build_address(ray.util.get_node_ip_address(), 0)
    replica.add_port_to_grpc_server = lambda server, _everywhere: add_port_to_grpc_server(server, address)
