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
from hutch.servers.http.problems import explain
from hutch.servers.ticking import ticking

OnOutput = Callable[[str, str], Awaitable[None]]

MEDIA_TYPE = "text/event-stream"
KEEP_ALIVE = 15.0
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
            await write(format_sse_event(event=stream, data_str=json.dumps({"text": text})))

        async def meanwhile() -> None:
            await insist_on_client(request)
            if monotonic() - sent_at > KEEP_ALIVE:
                await write(format_sse_event(comment="still running"))

        await send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        try:
            with ticking(meanwhile):
                result = await self._call(on_output)
            last = format_sse_event(event="result", data_str=result.model_dump_json())
        except (HutchError, OSError) as error:
            last = format_sse_event(event="error", data_str=bytes(explain(error).body).decode())
        await write(last, more=False)
