"""The HTTP application: jobs, flights, the explorer, health and metrics."""

from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from panoworld.errors import InputError
from panoworld_actors.serving.flights import Flights
from panoworld_actors.serving.guard import EXPLORER_PATH, Guard
from panoworld_actors.serving.releases import Description
from panoworld_actors.serving.service import Service
from panoworld_actors.serving.telemetry import Measured, log_failure
from panoworld_actors.serving.video_routes import video_routes

_EXPLORER = Path(__file__).with_name("explorer")


class Offer(Description):
    limits: dict[str, int]


def build_api(service: Service, token: str | None) -> FastAPI:
    settings = service.settings
    # FastAPI's documentation pages load scripts from other sites.
    api = FastAPI(title="PanoWorld", version="1", docs_url=None, redoc_url=None, lifespan=lambda _: service.running())
    api.add_middleware(Guard, token=token, host=str(settings.host), max_bytes=settings.max_upload_mib << 20)
    api.add_middleware(Measured, metrics=service.metrics)
    api.include_router(video_routes(service))
    api.add_api_websocket_route("/v1/flights", Flights(service).serve)
    api.mount(EXPLORER_PATH, StaticFiles(directory=_EXPLORER))

    @api.exception_handler(InputError)
    def refuse(_: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @api.exception_handler(RequestValidationError)
    def refuse_field(_: Request, error: RequestValidationError) -> JSONResponse:
        problems = (f"{'.'.join(map(str, item['loc'][1:2])) or 'request'}: {item['msg']}." for item in error.errors())
        return JSONResponse({"detail": " ".join(problems)}, 422)

    @api.exception_handler(OSError)
    async def storage_is_away(request: Request, _: OSError) -> JSONResponse:
        log_failure("storage_failed", path=request.url.path)
        return JSONResponse({"detail": "The job store cannot be used now. Try later."}, 503, {"Retry-After": "5"})

    @api.get("/", include_in_schema=False)
    async def explorer() -> FileResponse:
        return FileResponse(_EXPLORER / "index.html")

    @api.get("/healthz")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @api.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    def metrics() -> Response:
        return Response(generate_latest(service.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @api.get("/v1/model")
    async def model() -> Offer:
        limits = settings.model_dump(include={"max_upload_mib", "max_frames", "max_jobs", "max_flights"})
        return Offer(**service.releases.current.description().model_dump(), limits=limits)

    return api
