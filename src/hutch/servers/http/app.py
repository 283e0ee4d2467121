"""Putting the server together, and running it."""

import signal
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from sse_starlette.sse import AppStatus
from starlette.routing import Route
from starlette.types import ASGIApp

from hutch.errors import HutchError
from hutch.servers.fleet import Fleet
from hutch.servers.http import calls, computers, conversations, files, jobs, problems
from hutch.servers.http.guard import HEALTH, Guard
from hutch.servers.mcp.streamable import Endpoint

GRACE = 5
"""Seconds that a stopping server gives the calls that are running."""


def make_app(fleet: Fleet, token: str, names: Iterable[str], max_body: int) -> ASGIApp:
    mcp = Endpoint(fleet, max_body)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        async with mcp.manager.run():
            yield

    async def refuse_body(request: Request, error: Exception) -> Response:
        return problems.too_large(max_body)  # one whose length was not declared, which the guard lets by

    app = FastAPI(
        title="hutch",
        summary="Computers for language models.",
        version=version("hutch"),
        lifespan=lifespan,
        routes=[Route("/mcp", mcp), Route("/mcp/{name}", mcp)],
        exception_handlers={**dict.fromkeys(problems.EXPECTED, problems.handle), 413: refuse_body},
        generate_unique_id_function=lambda route: route.name,
        docs_url=None,  # those pages load their scripts from elsewhere
        redoc_url=None,
    )
    app.state.fleet, app.state.max_body = fleet, max_body
    errors: dict[int | str, dict[str, Any]] = {
        status: {"model": problems.Problem, "description": meaning} for status, meaning in problems.MEANINGS.items()
    }
    for routes in calls, conversations, computers, files, jobs:
        app.include_router(routes.router, responses=errors)

    @app.get(HEALTH, openapi_extra={"security": []})
    async def health() -> dict[str, str]:
        """Needs no token."""
        return {"status": "ok"}

    _declare_token(app)
    return Guard(app, token, names, max_body)


def _declare_token(app: FastAPI) -> None:
    describe = app.openapi

    def describe_with_token() -> dict[str, Any]:
        schema = describe()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return schema | {"security": [{"token": []}]}

    app.openapi = describe_with_token  # type: ignore[method-assign]


def listen(address: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    except OSError as error:
        raise HutchError(f"Cannot listen on port {port} of {address}: {error.strerror}.") from None
    # Connections inherit it. Without it, the end of every reply would wait for the client's delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: ASGIApp, listener: socket.socket) -> None:
    """Serves until SIGINT, SIGTERM or SIGHUP."""
    config = uvicorn.Config(
        app,
        loop="uvloop",
        http="h11",  # it caps the size of the headers, which come before the token can be checked
        ws="none",
        log_level="warning",
        proxy_headers=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=GRACE,
    )
    server = uvicorn.Server(config)
    # That would cut MCP's calls off at the signal, with no grace.
    AppStatus.disable_automatic_graceful_drain()  # type: ignore[no-untyped-call]
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, server.handle_exit)  # uvicorn raises the signal again once it has stopped
    server.run([listener])
