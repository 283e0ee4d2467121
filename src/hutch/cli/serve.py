"""`hutch serve`."""

import os
import secrets
from contextlib import closing
from pathlib import Path
from typing import Any

from hutch.cli import start
from hutch.cli.flags import COMPUTER, folder
from hutch.cli.screen import err, note, warn
from hutch.cli.syntax import Flag, UsageError, command, whole_number


@command(
    Flag("--port", "By default 8420; 0 picks one.", "N", whole_number(0, 65535), default=8420),
    Flag("--bind", "The address to listen on; by default loopback.", "ADDRESS", default="127.0.0.1"),
    Flag("--server-name", "A name by which clients reach it.", "HOST", many=True),
    Flag("--root", "Let clients read and change what is under this folder.", "FOLDER", many=True, kind="folder"),
    Flag("--max-computers", "By default 128.", "N", whole_number(1), default=128),
    Flag("--max-body", "Of a request; by default 64.", "MIB", whole_number(1), default=64),
    *COMPUTER,
)
def serve(
    port: int,
    bind: str,
    server_name: tuple[str, ...],
    root: tuple[str, ...],
    max_computers: int,
    max_body: int,
    **flags: Any,
) -> None:
    """Serve computers over HTTP, and over MCP at /mcp, to clients that have the token in HUTCH_TOKEN.

    The flags for computers hold for every one. Each starts in an empty folder, unless you give --workdir.
    """
    from hutch.network.addresses import join_authority
    from hutch.servers.fleet import Fleet
    from hutch.servers.http import app
    from hutch.servers.http.guard import host_of

    if flags["name"]:
        raise UsageError("--name does not go with serve: clients name their computers.")
    if not bind:  # as from a variable that is not set. A socket would take it for every interface
        raise UsageError("--bind needs an address, such as 127.0.0.1 or 0.0.0.0.")
    names = {name: host_of(name) for name in server_name}
    if wrong := [name for name, host in names.items() if not host]:
        raise UsageError(f"--server-name {wrong[0]} is not a host's name, such as hutch.example.com.")
    roots = [Path(folder(each)) for each in root]
    options = start.computer_options(flags)
    if not flags["workdir"]:
        del options["workdir"]
    given_token = os.environ.pop("HUTCH_TOKEN", "").strip()  # no process that the server starts has a use for it
    token = given_token or secrets.token_urlsafe(32)

    with app.listen(bind, port) as listener, closing(Fleet(options, roots, max_computers, note)) as fleet:
        application = app.make_app(fleet, token, filter(None, names.values()), max_body << 20)
        if not fleet.info.isolated:
            warn("There is no sandbox: whoever has the token can do anything that you can on this machine.")
        if not given_token:
            err.line(f"HUTCH_TOKEN is not set, so this run's token is: {token}")
        err.line(f"Serving on http://{join_authority(*listener.getsockname()[:2])}")
        app.run(application, listener)
