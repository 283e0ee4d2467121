"""`hutch mcp`."""

import signal
from pathlib import Path
from typing import Any

from hutch.cli import start
from hutch.cli.flags import COMPUTER
from hutch.cli.screen import note
from hutch.cli.syntax import command


@command(*COMPUTER)
def mcp(**flags: Any) -> None:
    """Give another agent a computer on the current folder, over MCP on stdin and stdout.

    The model's changes wait until you apply them, in the agent or with `hutch apply`.
    """
    from hutch.servers.mcp.stdio import serve

    options = start.computer_options(flags)
    # Some clients start their servers in / or in the home folder, which nobody meant to show to a model.
    if not flags["workdir"] and "workdir" in options and Path.home().resolve().is_relative_to(options["workdir"]):
        note(f"Working in an empty folder, not in {options.pop('workdir')}. Name yours with --workdir.")
    # Nothing can interrupt the thread that reads stdin, and the computer's keeper does the cleaning up.
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.SIG_DFL)
    serve(options | {"on_progress": note})
