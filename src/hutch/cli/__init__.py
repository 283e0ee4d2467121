"""The `hutch` command."""

import atexit
import gc
import os


def main() -> None:
    """Runs the command line, and ends the process. Starting and ending are most of what a short command takes."""
    # The model libraries make objects by the million. Searching them for cycles took a third of a short request.
    gc.set_threshold(50_000)
    status = 1
    # This handler runs last. All that is left by then is to take the interpreter apart.
    atexit.register(lambda: os._exit(status))
    from hutch.cli import app

    status = app.run()
    raise SystemExit(status)
