"""The ingress's Prometheus metrics, and events for Serve's JSON log."""

import logging
import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_log = logging.getLogger("ray.serve")
_METHODS = ("GET", "POST", "DELETE")
_JOB_SECONDS = (1, 3, 10, 30, 100, 300, 1000, 3000, 10000)


def log_event(event: str, **fields: object) -> None:
    _log.info(event, extra=fields)


def log_failure(event: str, **fields: object) -> None:
    """With the exception that is being handled."""
    _log.exception(event, extra=fields)


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        self.requests = Counter("panoworld_http_requests", "Answers.", ["method", "route", "status"], registry=own)
        self.request_seconds = Histogram("panoworld_http_request_seconds", "Time to answer.", ["route"], registry=own)
        self.jobs = Counter("panoworld_jobs", "Jobs that were accepted, and how they ended.", ["status"], registry=own)
        self.job_seconds = Histogram(
            "panoworld_job_seconds", "From acceptance to completion.", buckets=_JOB_SECONDS, registry=own
        )
        self.backlog = Gauge("panoworld_backlog_jobs", "Jobs that are queued or running.", registry=own)
        self.flights = Gauge("panoworld_open_flights", "Flights that are open.", registry=own)
        self.flight_frames = Counter("panoworld_flight_frames", "Frames sent to flights.", registry=own)
        self.chunk_seconds = Histogram("panoworld_flight_chunk_seconds", "The model's time a chunk.", registry=own)
        self.replicas = Gauge("panoworld_replicas", "Generator replicas that are running.", registry=own)
        self.model = Info("panoworld_model", "The version that new work gets.", registry=own)
        self.refusals = Counter("panoworld_model_refusals", "Failures to fetch or fly a new version.", registry=own)


class Measured:
    """Counts and times HTTP requests. Labels come from the routes, so no caller can add any."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app, self._metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.perf_counter(), 500

        async def watched(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, watched)
        finally:
            route = getattr(scope.get("route"), "path", "other")
            method = scope["method"] if scope["method"] in _METHODS else "other"
            self._metrics.requests.labels(method, route, status).inc()
            self._metrics.request_seconds.labels(route).observe(time.perf_counter() - started)
