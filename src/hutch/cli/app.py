"""Running one command, and turning its errors into one line and a status."""

import os
import signal
import sys
from contextlib import suppress

from hutch.cli import root
from hutch.cli.syntax import HelpWanted, UsageError
from hutch.errors import HutchError


def run() -> int:
    """Gives the exit status."""
    _prepare_process()
    try:
        _dispatch(sys.argv[1:])
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except KeyboardInterrupt:
        return _fail("Interrupted.", 128 + signal.SIGINT)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (HutchError, OSError) as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    finally:
        with suppress(OSError, ValueError):  # Broken, or closed. Python's own flush would come too late.
            sys.stdout.flush()
    return 0


def _dispatch(line: list[str]) -> None:
    if "_HUTCH_COMPLETE" in os.environ:
        from hutch.cli.help import complete

        return complete()
    name = line.pop(0) if line and line[0] in root.COMMANDS else None
    command = root.load(name) if name else root.hutch
    try:
        arguments = command.parse(line)
    except HelpWanted:
        from hutch.cli.help import page

        print(page(name))
    else:
        command.function(**arguments)


def _prepare_process() -> None:
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # Closed, as by `>&-`. The next file to be opened must not take its place.
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
        getattr(sys, name).reconfigure(errors="replace")
    for number in signal.SIGTERM, signal.SIGHUP:
        if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
            # Leave by the usual way, so that the computer is closed and its changes are kept.
            signal.signal(number, lambda number, _: sys.exit(128 + number))


def _fail(message: str, status: int) -> int:
    from hutch.cli.screen import complain

    complain(message)
    return status
