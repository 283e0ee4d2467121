"""MCP on stdin and stdout: one client, and one computer."""

import hashlib
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import anyio
from mcp.server.lowlevel import NotificationOptions, Server
from mcp.server.stdio import stdio_server

from hutch.computer import Computer
from hutch.core import named
from hutch.home import state_dir
from hutch.servers.mcp.requests import Grants
from hutch.servers.mcp.server import make_server


def serve(options: dict[str, Any]) -> None:
    """Serves until the client closes stdin. The computer starts at the first call, which gets any error."""
    # The user's answers are kept in this process, so they cannot hold for a computer that others share.
    grants = None if "name" in options or options.get("backend") == "host" else Grants()
    with _computer(options | {"on_new_host": grants and grants.cover}) as computer:

        async def the_computer(_: object) -> Computer:
            return computer

        run(make_server(the_computer, computer.options, grants))


def run(server: Server[Any]) -> None:
    anyio.run(_converse, server, backend_options={"use_uvloop": True})


async def _converse(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(
            incoming, outgoing, server.create_initialization_options(NotificationOptions(tools_changed=True))
        )


@contextmanager
def _computer(options: dict[str, Any]) -> Iterator[Computer]:
    if "name" in options:
        with Computer(**options) as computer:  # attaching tells which options it has
            yield computer
        return
    # With a name, `hutch apply` reaches it while the client is open.
    computer = Computer(**options, name=_claim_name(options), lasting=False)
    computer.destroy()  # what an earlier client left under this name is no concern of this one
    try:
        yield computer
    finally:
        computer.destroy()


def _claim_name(options: dict[str, Any]) -> str:
    """The folder's first name that no other client has, so that a client's next start finds its waiting changes."""
    place = options.get("workdir", "")
    if options.get("backend") == "kubernetes":  # other machines share its names, and may have a folder at this path
        from hutch.backends.kubernetes.record import this_machine

        place += this_machine()
    digest = hashlib.sha256(os.fsencode(place)).hexdigest()[:8]
    names = (f"mcp-{digest}-{number}" for number in itertools.count(1))
    return next(name for name in names if named.try_lock(state_dir("mcp") / name) is not None)  # held until exit
