"""`/v1/flights`: moves in, frames out.

Serve's proxy buffers without limit, so a slow client cannot be felt through its socket. It says how many chunks it has
seen instead, and the model stays at most a few chunks ahead of that.
"""

import asyncio
import collections
import contextlib
import json
import math
import time
from collections.abc import AsyncIterator

import numpy as np
from fastapi import WebSocket, WebSocketDisconnect
from pydantic import Field
from starlette.exceptions import HTTPException

from panoworld.arrays import Floats
from panoworld.errors import InputError
from panoworld.media.images import decode_panorama
from panoworld.media.layout_names import Layout
from panoworld.settings import Seed, Settings
from panoworld_actors.serving.generator import Departure
from panoworld_actors.serving.guard import SUBPROTOCOL
from panoworld_actors.serving.releases import Served
from panoworld_actors.serving.service import Service
from panoworld_actors.serving.settings import Prompt
from panoworld_actors.serving.telemetry import log_event, log_failure

WINDOW = 3
"""Chunks that may be begun and not yet seen."""
_MOST_WAITING = 256
_LONGEST_TEXT = 1 << 16
_OPENING_SECONDS = 60
_LONGEST_REASON = 123
"""Bytes that fit in a WebSocket's closing frame."""


class Opening(Settings):
    prompt: Prompt = ""
    seed: Seed = 0
    layout: Layout = "auto"


class Control(Settings):
    moves: list[tuple[float, float, float]] | None = None
    seen: int = Field(0, ge=0)


class _Controls:
    """The moves that a client has asked for, released as it keeps up."""

    def __init__(self) -> None:
        self._waiting: collections.deque[Floats] = collections.deque()
        self._begun = self._seen = self.sent = 0
        self._changed, self._closed = asyncio.Event(), False
        self.active_at = math.inf
        """When either side last sent something, once the flight is ready."""

    def add(self, control: Control) -> None:
        if control.seen > self.sent:
            raise InputError("seen", f"is {control.seen}, and {self.sent} chunks were sent", "Count those received")
        self._seen = max(self._seen, control.seen)
        if control.moves is not None:
            if len(self._waiting) >= _MOST_WAITING:
                raise HTTPException(429, f"{_MOST_WAITING} chunks are waiting. Send `seen` as chunks arrive.")
            self._waiting.append(np.array(control.moves))
        self.active_at = max(self.active_at, time.monotonic())
        self._changed.set()

    async def expire_after(self, seconds: float) -> None:
        """A client that waits for the server is not idle."""
        while (left := self.active_at + seconds - time.monotonic()) > 0 or self._begun > self.sent:
            await asyncio.sleep(left if 0 < left < seconds else seconds)
        raise _silent(seconds)

    def close(self) -> None:
        self._closed = True
        self._changed.set()

    async def __aiter__(self) -> AsyncIterator[Floats]:
        while not self._closed:
            if self._waiting and self._begun - self._seen < WINDOW:
                self._begun += 1
                yield self._waiting.popleft()
            else:
                self._changed.clear()
                await self._changed.wait()


class Flights:
    def __init__(self, service: Service) -> None:
        self._service, self._open = service, 0
        service.metrics.flights.set_function(lambda: self._open)

    async def serve(self, socket: WebSocket) -> None:
        """A refusal is a message, since a browser cannot read the answer to a failed handshake."""
        await socket.accept(SUBPROTOCOL if SUBPROTOCOL in socket.scope.get("subprotocols", ()) else None)
        try:
            await self._fly(socket)
        except WebSocketDisconnect:
            return
        except InputError as error:
            status, detail = 422, str(error)
        except HTTPException as error:
            status, detail = error.status_code, error.detail
        except Exception:
            log_failure("flight_failed")
            status, detail = 503, "The generator was lost. Start another flight."
        with contextlib.suppress(WebSocketDisconnect):
            await socket.send_json({"type": "error", "status": status, "detail": detail})
            await socket.close(4000 + status, detail.encode()[:_LONGEST_REASON].decode(errors="ignore"))

    async def _fly(self, socket: WebSocket) -> None:
        served, limit = self._service.releases.current, self._service.settings.max_flights
        if not served.config.causal:
            raise InputError(served.release.version, "cannot stream", "Serve a model that has had the causal stages")
        if self._open >= limit:
            raise HTTPException(429, f"The server is at its limit of {limit} flights. Try later.")
        self._open += 1
        controls = _Controls()
        try:
            departure = await self._departure(socket, served)
            log_event("flight_opened", model=served.release.version)
            async with asyncio.TaskGroup() as both:
                both.create_task(self._listen(socket, controls))
                both.create_task(controls.expire_after(self._service.settings.flight_idle_seconds))
                both.create_task(self._send(socket, served, departure, controls))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        finally:
            controls.close()
            self._open -= 1
            log_event("flight_closed", chunks=controls.sent)

    async def _departure(self, socket: WebSocket, served: Served) -> Departure:
        try:
            async with asyncio.timeout(_OPENING_SECONDS):
                opening = _parse(Opening, await _receive(socket), "the first message")
                image = await _receive(socket)
        except TimeoutError:
            raise _silent(_OPENING_SECONDS) from None
        if not isinstance(image, bytes):
            raise InputError("the second message", "is text", "Send the image's bytes")
        height = served.config.default_height
        photo = await self._service.read_upload(lambda: decode_panorama(image, "image", height, opening.layout))
        return Departure(served.release, photo, opening.prompt, opening.seed)

    async def _listen(self, socket: WebSocket, controls: _Controls) -> None:
        while True:
            controls.add(_parse(Control, await _receive(socket), "control"))

    async def _send(self, socket: WebSocket, served: Served, departure: Departure, controls: _Controls) -> None:
        metrics = self._service.metrics
        async with contextlib.aclosing(self._service.generators.fly(departure, controls)) as chunks:
            await anext(chunks)
            await socket.send_json({"type": "ready", "window": WINDOW, **served.description().model_dump()})
            controls.active_at = time.monotonic()
            async for chunk in chunks:
                controls.sent, controls.active_at = controls.sent + 1, time.monotonic()
                about = {"frames": len(chunk.jpegs), "position": chunk.position, "seconds": chunk.seconds}
                await socket.send_json({"type": "chunk", "number": controls.sent, **about})
                for jpeg in chunk.jpegs:
                    await socket.send_bytes(jpeg)
                metrics.flight_frames.inc(len(chunk.jpegs))
                metrics.chunk_seconds.observe(chunk.seconds)
        raise ConnectionError("the generator ended the flight")


def _silent(seconds: float) -> HTTPException:
    return HTTPException(408, f"Nothing came for {seconds:g} s, so the flight has ended.")


async def _receive(socket: WebSocket) -> str | bytes:
    message = await socket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    content: str | bytes = message["text"] if message.get("text") is not None else message["bytes"]
    return content


def _parse[Kind: Settings](kind: type[Kind], message: str | bytes, subject: str) -> Kind:
    try:
        values = json.loads(message if isinstance(message, str) and len(message) <= _LONGEST_TEXT else "")
    except ValueError, RecursionError:
        fix = f"Send an object with any of {', '.join(kind.model_fields)}"
        raise InputError(subject, f"is not JSON text of at most {_LONGEST_TEXT} characters", fix) from None
    return kind.parse(values, subject)
