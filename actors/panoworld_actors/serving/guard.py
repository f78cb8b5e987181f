"""Who may call the API, and how much they may send. This runs before any of a body is parsed."""

import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

SUBPROTOCOL = "panoworld"
EXPLORER_PATH = "/explorer"
_SAFETY_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' blob:; media-src blob:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, host: str, max_bytes: int) -> None:
        self._app, self._token, self._max_bytes = app, token, max_bytes
        self._own_names = ("localhost", host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and (refusal := self._refusal(scope)):
            await JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)(scope, receive, send)
            return
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if max(received, len(message.get("bytes") or b"")) > self._max_bytes:
                raise self._too_large()
            return message

        async def with_safety_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SAFETY_HEADERS)
            await send(message)

        await self._app(scope, counted, with_safety_headers)

    def _refusal(self, scope: Scope) -> HTTPException | None:
        headers, path = Headers(scope=scope), scope["path"]
        if path == "/healthz":
            return None
        if self._token:
            # The explorer holds no data, and asks for the token.
            is_explorer = path == "/" or path.startswith(f"{EXPLORER_PATH}/")
            if not is_explorer and not _has_token(scope, headers, self._token.encode()):
                return HTTPException(401, "Send the token as `Authorization: Bearer`.", {"WWW-Authenticate": "Bearer"})
        elif not self._is_local(scope["client"][0], headers):
            return HTTPException(403, "Without a token, this server answers only its own machine and pages.")
        return self._too_large() if int(headers.get("content-length", 0)) > self._max_bytes else None

    def _is_local(self, client: str, headers: Headers) -> bool:
        """Another site's page shows in `Origin`, or in `Host` if it has pointed its own name at this machine."""
        own_origin = f"http://{headers.get('host', '')}"
        try:
            addressed_here = (
                ipaddress.ip_address(client).is_loopback and urlsplit(own_origin).hostname in self._own_names
            )
            return addressed_here and headers.get("origin", own_origin) == own_origin
        except ValueError:
            return False

    def _too_large(self) -> HTTPException:
        return HTTPException(
            413, f"The request is over the limit of {self._max_bytes >> 20} MiB. Send a smaller image."
        )


def _has_token(scope: Scope, headers: Headers, token: bytes) -> bool:
    """A browser can put no header on a WebSocket, and a URL would be logged, so it sends a subprotocol."""
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return hmac.compare_digest(given.encode("latin-1"), token)
    expected = f"bearer.{token.hex()}".encode()
    return any(hmac.compare_digest(offered.encode(), expected) for offered in scope.get("subprotocols", ()))
