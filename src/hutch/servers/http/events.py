"""A call's output as server-sent events."""

import json
from collections.abc import Awaitable, Callable
from time import monotonic

from fastapi import Request
from fastapi.sse import format_sse_event
from pydantic import BaseModel
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from hutch.errors import HutchError
from hutch.servers.http.common import insist_on_client
from hutch.servers.http.problems import error_event, explain
from hutch.servers.ticking import ticking

OnOutput = Callable[[str, str], Awaitable[None]]

MEDIA_TYPE = "text/event-stream"
KEEP_ALIVE = 15.0
PIECE = 16_000
"""The most characters of output in one field of an event. Some clients refuse a line of over 1 MiB."""
_HEADERS = [(b"content-type", MEDIA_TYPE.encode()), (b"cache-control", b"no-store"), (b"x-accel-buffering", b"no")]


class Events(Response):
    """Sends `stdout` and `stderr` events as the call makes them, and then one `result` or `error`.

    The call waits for each event to be sent, so a slow client slows the code down and nothing piles up here.
    """

    def __init__(self, call: Callable[[OnOutput], Awaitable[BaseModel]]) -> None:
        super().__init__()
        self._call = call

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, sent_at = Request(scope, receive), monotonic()

        async def write(event: bytes, more: bool = True) -> None:
            nonlocal sent_at
            sent_at = monotonic()
            await send({"type": "http.response.body", "body": event, "more_body": more})

        async def on_output(text: str, stream: str) -> None:
            for start in range(0, len(text), PIECE):
                await write(_event(stream, {"text": text[start : start + PIECE]}))

        async def meanwhile() -> None:
            await insist_on_client(request)
            if monotonic() - sent_at > KEEP_ALIVE:
                await write(format_sse_event(comment="still running"))

        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        try:
            with ticking(meanwhile):
                result = await self._call(on_output)
            last = _event("result", result.model_dump())
        except (HutchError, OSError) as error:
            last = error_event(explain(error))
        await write(last, more=False)


def _event(name: str, data: object) -> bytes:
    """In ASCII, since some clients take characters such as U+2028 for the end of a line."""
    return format_sse_event(event=name, data_str=json.dumps(data))
