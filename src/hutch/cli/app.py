"""The process: it runs one command, and turns errors into one line."""

import atexit
import gc
import os
import signal
import sys
from typing import NoReturn

from hutch.cli import root
from hutch.cli.syntax import HelpWanted, UsageError
from hutch.errors import HutchError


def main() -> NoReturn:
    _prepare_process()
    try:
        _run(sys.argv[1:])
    except KeyboardInterrupt:
        _fail("Interrupted.", 128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python would complain as it flushes on the way out.
        sys.exit(128 + signal.SIGPIPE)
    except (HutchError, OSError) as error:
        _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    sys.exit(0)


def _run(line: list[str]) -> None:
    if "_HUTCH_COMPLETE" in os.environ:
        from hutch.cli.help import complete

        return complete()
    name = line.pop(0) if line and line[0] in root.COMMANDS else None
    command = root.load(name) if name else root.hutch
    try:
        arguments = command.parse(line)
    except HelpWanted:
        from hutch.cli.help import page

        print(page(name), flush=True)
    else:
        command.function(**arguments)


def _prepare_process() -> None:
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # Closed, as by `>&-`. The next file to be opened must not take its place.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        getattr(sys, name).reconfigure(errors="replace")
    # The model libraries make objects by the million. Searching them for cycles took a third of a short request.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            # Leave by the usual way, so that the computer is closed and its changes are kept.
            signal.signal(number, lambda number, _: sys.exit(128 + number))


def _fail(message: str, status: int) -> NoReturn:
    from hutch.cli.screen import complain

    complain(message)
    sys.exit(status)
