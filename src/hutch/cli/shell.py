"""`hutch shell`: the user's terminal, joined to a terminal in the computer."""

import os
import select
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from hutch.cli import start
from hutch.cli.flags import COMPUTER, NAME
from hutch.cli.review import settle
from hutch.cli.screen import note, out
from hutch.cli.syntax import UsageError, command
from hutch.computer import Job
from hutch.errors import HutchError

_SHELL = """PS1='[hutch] \\w \\$ ' TERM={term} exec "${{BASH:-sh}}" ${{BASH:+--norc}} -i"""
_RESET = "\x1b[0m\x1b[?25h\x1b[?2004l\x1b[?1000l"  # Plain text, a visible cursor, plain pastes and no mouse.


@command(*COMPUTER, words=NAME._replace(parameter="computer"))
def shell(computer: str | None, **flags: Any) -> None:
    """Open an interactive terminal in the computer NAME, or in a new one on the current folder."""
    if not (os.isatty(0) and os.isatty(1)):
        raise UsageError("hutch shell needs a terminal. In a script, use hutch run.")
    with start.computer(start.computer_options(flags | {"name": computer or flags["name"]})) as pc:
        start.tell_notes(pc)
        note(f"{start.describe(pc)}. Ctrl-D leaves.")
        # The user's own terminal type may have no description in the sandbox.
        job = pc.spawn(_SHELL.format(term="dumb" if os.environ.get("TERM") == "dumb" else "xterm-256color"), pty=True)
        try:
            with _raw_keyboard():
                _relay(job)
        finally:
            job.kill()
        settle(pc)
    sys.exit(job.exit_code)


def _relay(job: Job) -> None:
    over = threading.Event()
    typing = threading.Thread(target=_send_keys, args=[job, over], daemon=True)
    typing.start()
    size = None
    try:
        while True:
            if size != (size := os.get_terminal_size(1)):
                job.resize(size.lines, size.columns)
            ended = job.exit_code is not None
            output = job.read_bytes(0.1)
            if ended and not output:
                return
            sys.stdout.buffer.write(output)
            sys.stdout.buffer.flush()
    finally:
        over.set()
        typing.join(1)


def _send_keys(job: Job, over: threading.Event) -> None:
    with suppress(HutchError, OSError):  # The shell has ended, which the other thread finds out too.
        while not over.is_set():
            if select.select([0], [], [], 0.05)[0]:
                if not (keys := os.read(0, 65536)):
                    return
                job.write(keys)


@contextmanager
def _raw_keyboard() -> Iterator[None]:
    """Every key, Ctrl-C too, goes to the computer."""
    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        if out.is_capable:
            out.write(_RESET)
        # Flushing drops the terminal's late replies to the sandbox, which the user's own shell would take as typed.
        termios.tcsetattr(0, termios.TCSAFLUSH, before)
