"""The stacks under hutch's servers, with handlers that do nothing: `python -m benchmarks.empty_server http|stdio`."""

import sys
from typing import Any

import mcp_types as types
from fastapi import FastAPI
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPASGIApp, StreamableHTTPSessionManager
from starlette.routing import Route

from hutch.servers.http import app, calls, conversations
from hutch.servers.mcp import stdio


async def call_tool(ctx: object, params: types.CallToolRequestParams) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text="hi\n")])


def serve_http(server: Server[Any]) -> None:
    manager = StreamableHTTPSessionManager(server, stateless=True)
    api = FastAPI(routes=[Route("/mcp/{name}", StreamableHTTPASGIApp(manager))], lifespan=lambda _: manager.run())

    @api.post("/v1/computers/{name}/shell")
    async def shell(name: str, call: calls.Shell) -> conversations.Reply:
        return conversations.Reply(message="hi\n")

    @api.post("/v1/conversations/{id}/execute")
    async def execute(id: str, execution: conversations.Execution) -> conversations.Reply:
        return conversations.Reply(message="hi\n")

    listener = app.listen("127.0.0.1", 0)
    print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr)
    app.run(api, listener)


if __name__ == "__main__":
    server = Server("empty", on_call_tool=call_tool)
    serve_http(server) if sys.argv[1] == "http" else stdio.run(server)
