"""Who may talk to the server."""

import asyncio
import hmac
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from urllib.parse import unquote_to_bytes

import anyio
from starlette.datastructures import Headers
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hutch.network.addresses import canonical_host, split_authority
from hutch.servers.http.problems import error_event, problem, too_large

HEALTH = "/health"
_LAST_WORD = 1.0
"""Seconds that a stopping server waits for a stream's client to take the last event."""


class Guard:
    """Checks Host, Origin, the token and the size before the body is read. `names` are more names of this server."""

    def __init__(self, app: ASGIApp, token: str, names: Iterable[str], max_body: int) -> None:
        self._app = app
        self._counting_app = RequestBodyLimitMiddleware(app, max_body)
        self._token = token.encode()
        self._max_body = max_body
        self._names = {"localhost", "127.0.0.1", "::1", *names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        latest: Message | None = None

        async def answer(message: Message) -> None:
            nonlocal latest
            latest = message
            await send(message)

        try:
            await self._route(scope)(scope, receive, answer)
        except asyncio.CancelledError:  # the time that a stopping server gives its calls is over
            stopping = problem(503, "The server is stopping, so this call was interrupted.")
            if latest is None:
                await stopping(scope, receive, send)
            elif latest["type"] == "http.response.start" or latest.get("more_body"):  # only events come in pieces
                with suppress(asyncio.CancelledError), anyio.move_on_after(_LAST_WORD):
                    await send({"type": "http.response.body", "body": error_event(stopping)})

    def _route(self, scope: Scope) -> ASGIApp:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        authority = headers.get("host", "").lower()
        # A web page that has pointed its own name at this machine still sends that name.
        if (host := host_of(authority)) not in self._names and host != scope["server"][0]:
            return problem(421, f"This server does not answer to {authority!r}. Its operator can add --server-name.")
        if "origin" in headers and any(
            origin.lower().partition("://")[2] != authority for origin in Headers(scope=scope).getlist("origin")
        ):
            return problem(403, "Requests from web pages of another origin are refused.")
        scheme, _, token = headers.get("authorization", "").partition(" ")
        is_known = scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode("latin-1"), self._token)
        if not is_known and scope["path"] != HEALTH:
            return problem(401, "Send the server's token in the header `Authorization: Bearer TOKEN`.")
        if int(headers.get("content-length", 0)) > self._max_body:
            return too_large(self._max_body)
        try:  # further in, such bytes would all become one character, and ids or paths that differ would be the same
            unquote_to_bytes(b"%s?%s" % (scope["raw_path"], scope["query_string"])).decode()
        except UnicodeDecodeError:
            return problem(400, "The address has percent escapes that are not UTF-8.")
        return self._counting_app if "transfer-encoding" in headers else self._app


@lru_cache(maxsize=16)
def host_of(authority: str) -> str | None:
    try:
        return canonical_host(split_authority(authority)[0])
    except ValueError:
        return None
