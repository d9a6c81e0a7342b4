"""What a call must pass before Flower reads any of it."""

from base64 import b64decode
from collections.abc import Callable
from http import HTTPStatus
from typing import Literal

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fedflock.federation.flower.internals import CHUNK_BYTES, KEY_HEADER, NODE_PATHS

Standing = Literal["admitted", "revoked", "unknown"]

_LARGEST_CALL = CHUNK_BYTES + 2**16


class Gate:
    """Flower then checks that the caller holds the key that it names."""

    def __init__(self, app: ASGIApp, standing_of: Callable[[bytes], Standing]) -> None:
        self._app, self._standing_of = app, standing_of

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope)
        app = JSONResponse({"refused": refusal[1]}, refusal[0]) if refusal else self._app
        await app(scope, receive, send)

    def _refusal(self, scope: Scope) -> tuple[HTTPStatus, str] | None:
        if scope["method"] != "POST" or scope["path"] not in NODE_PATHS:
            return HTTPStatus.NOT_FOUND, "path"
        headers = Headers(scope=scope)
        try:
            standing = self._standing_of(b64decode(headers.get(KEY_HEADER, "")))
        except ValueError:
            standing = "unknown"
        if standing != "admitted":
            return HTTPStatus.FORBIDDEN, standing
        length = headers.get("content-length", "")
        if not length.isdecimal() or int(length) > _LARGEST_CALL or "transfer-encoding" in headers:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "size"
        return None
