"""How much senders may make the server hold: each in one request, and all of them together."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_UPLOAD = 64 * 2**20
MAX_OTHER_BODY = 2 * 2**20
MOST_HELD = 160 * 2**20
"""The bytes of all the uploads that have not been answered."""
LONGEST_PAUSE = 30.0
"""Seconds for which a body may stop coming. A phone that has left the network never says so."""


class BodyLimitMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._held = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        is_upload = headers.get("content-type", "").startswith(("multipart/", "image/"))
        limit, announced = MAX_UPLOAD if is_upload else MAX_OTHER_BODY, int(headers.get("content-length", 0))
        received, is_coming = 0, _has_body(headers)

        def refusal(size: int) -> HTTPException | None:
            if size > limit:
                advice = f"The request is larger than the limit of {limit // 2**20} MB. Send less at a time."
                return HTTPException(413, advice)
            return too_busy() if is_upload and self._held - received + size > MOST_HELD else None

        async def receive_within_limits() -> Message:
            nonlocal received, is_coming
            try:
                message = await (asyncio.wait_for(receive(), LONGEST_PAUSE) if is_coming else receive())
            except asyncio.TimeoutError:
                raise HTTPException(408, "The rest of the request did not come. Send it again.") from None
            is_coming, size = message.get("more_body", False), len(message.get("body", b""))
            received, self._held = received + size, self._held + size
            if size and (refused := refusal(received)):
                raise refused
            return message

        try:
            app = answer_to(refused) if (refused := refusal(announced)) else self._app
            await app(scope, receive_within_limits, send)
        finally:
            self._held -= received


class LingeringMiddleware:
    """Reads a refused request to its end. Hanging up on a sender, as nginx asks, would lose the answer with it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        hangs_up = scope["http_version"] == "1.0" or "close" in headers.get("connection", "").lower()
        is_coming = hangs_up and _has_body(headers)

        async def receive_and_note() -> Message:
            nonlocal is_coming
            message = await receive()
            is_coming = is_coming and message.get("more_body", False)
            return message

        async def discard_the_rest() -> None:
            while is_coming:
                await receive_and_note()

        async def send_and_linger(message: Message) -> None:
            if is_coming and message["type"] == "http.response.body" and not message.get("more_body"):
                await send({**message, "more_body": True})
                with suppress(asyncio.TimeoutError):
                    await asyncio.wait_for(discard_the_rest(), LONGEST_PAUSE)
                message = {"type": "http.response.body"}
            await send(message)

        await self._app(scope, receive_and_note, send_and_linger)


def _has_body(headers: Headers) -> bool:
    return int(headers.get("content-length", 0)) > 0 or "transfer-encoding" in headers


def too_busy() -> HTTPException:
    advice = "Too many uploads are waiting, so nothing was done with this one. Try again in a moment."
    return HTTPException(503, advice, {"Retry-After": "1"})


def answer_to(refusal: HTTPException) -> Response:
    return JSONResponse({"error": refusal.detail}, refusal.status_code, refusal.headers)
