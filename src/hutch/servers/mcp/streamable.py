"""MCP over streamable HTTP, with no session kept in the server.

At `/mcp/NAME` the address names the computer. At `/mcp` the session id does: it is only a name that the client is
handed and sends back, so any replica can serve any request.
"""

import re
import secrets
from collections import deque
from contextlib import suppress
from functools import partial

import anyio
import mcp_types as types
from mcp.server.context import CallNext, HandlerResult
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hutch.computer import Computer
from hutch.servers.fleet import NAME, PREFIX, Fleet, NoSuchComputer
from hutch.servers.mcp.consent import Context
from hutch.servers.mcp.server import make_server
from hutch.stream.threads import in_thread

SESSION = "mcp-session-id"
_SESSION_ID = re.compile(r"mcp-[0-9a-f]{32}")
_CANCELLED = -32800


class Endpoint:
    """An ASGI application, which works inside `manager.run()`."""

    def __init__(self, fleet: Fleet, max_body: int) -> None:
        self._fleet = fleet
        self._calls: dict[tuple[str, str], anyio.CancelScope] = {}
        self._ended: deque[str] = deque(maxlen=256)
        server = make_server(self._computer_of, fleet.options, any_folder=bool(fleet.roots))
        server.middleware.append(self._allow_cancelling)
        self.manager = StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=max_body)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (await self._route(Request(scope)))(scope, receive, send)

    async def _route(self, request: Request) -> ASGIApp:
        name, session = request.path_params.get("name"), request.headers.get(SESSION)
        revision = request.headers.get("mcp-protocol-version")
        if name and not re.fullmatch(NAME, name):
            return _refusal(404, types.INVALID_REQUEST, f"A computer's name must match {NAME}.")
        if revision in MODERN_PROTOCOL_VERSIONS:
            if name:
                return self.manager.handle_request
            # Nothing in such a request tells one client from another. This makes a client fall back on the handshake.
            return _refusal(
                400,
                types.UNSUPPORTED_PROTOCOL_VERSION,
                f"Revision {revision} has no sessions, so the address must name a computer: /mcp/NAME.",
                data={"supported": list(HANDSHAKE_PROTOCOL_VERSIONS), "requested": revision},
            )
        if session is None:
            return self._begin_session
        if not _SESSION_ID.fullmatch(session) or session in self._ended:
            return _refusal(404, types.INVALID_REQUEST, "There is no such session.")
        if request.method == "DELETE":
            self._ended.append(session)
            await in_thread(partial(self._end_session, session))
            return Response()
        return self.manager.handle_request

    async def _begin_session(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_id(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] == 200:
                MutableHeaders(scope=message)[SESSION] = f"mcp-{secrets.token_hex(16)}"
            await send(message)

        await self.manager.handle_request(scope, receive, send_with_id)

    def _end_session(self, session: str) -> None:
        with suppress(NoSuchComputer):  # it made no call, or used a computer that its address named
            self._fleet.remove(PREFIX + session)

    async def _computer_of(self, ctx: Context) -> Computer:
        assert ctx.request
        chosen, fleet = ctx.request.path_params.get("name"), self._fleet
        if name := chosen or ctx.request.headers.get(SESSION):
            return fleet.at_hand(PREFIX + name) or await in_thread(partial(fleet.ensure, PREFIX + name, bool(chosen)))
        raise MCPError(types.INVALID_REQUEST, "Send the Mcp-Session-Id that initialize gave, or use /mcp/NAME.")

    async def _allow_cancelling(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        """Under the handshake revisions a cancellation comes as a request of its own, which the SDK cannot match."""
        if session := ctx.request and ctx.request.headers.get(SESSION):
            if ctx.method == "notifications/cancelled":
                if call := self._calls.get((session, repr((ctx.params or {}).get("requestId")))):
                    call.cancel()
            elif ctx.method == "tools/call":
                key = session, repr(ctx.request_id)
                try:
                    with anyio.CancelScope() as self._calls[key]:
                        return await call_next(ctx)
                finally:
                    self._calls.pop(key, None)
                raise MCPError(_CANCELLED, "The call was cancelled.")
        return await call_next(ctx)


def _refusal(status: int, code: int, message: str, **more: object) -> Response:
    return JSONResponse({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message, **more}}, status)
