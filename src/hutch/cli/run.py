"""`hutch run`: code in a computer, behaving in a pipe as it would without one."""

import codecs
import io
import os
import shlex
import sys
from typing import Any

from hutch.cli import start
from hutch.cli.flags import COMPUTER
from hutch.cli.screen import Screen, err, note, out, warn
from hutch.cli.syntax import Words, command, switch
from hutch.cli.text import Lines


@command(
    switch("--python", "CODE is Python, not bash."),
    *COMPUTER,
    words=Words("code", "CODE", required=True),
    hint="Put the code in quotes, as in: hutch run 'ls -l'",
)
def run(code: str, python: bool, **flags: Any) -> None:
    """Run CODE on the current folder, with no model. Its changes wait for `hutch apply`.

    Input, output and exit status are the code's own.
    """
    if not (python or flags["name"]):
        code = f"(eval {shlex.quote(code)})"  # No later call needs its state, so `exit` is no loss to report.
    streams = {"stdout": Passage(out), "stderr": Passage(err)}
    with start.computer(start.computer_options(flags)) as pc:
        start.tell_notes(pc)
        result = (pc.python if python else pc.shell)(
            code,
            stdin=None if os.isatty(0) else io.FileIO(0, closefd=False),
            on_bytes=lambda data, stream: streams[stream].write(data),
        )
        if result.value is not None:
            streams["stdout"].write(f"{result.value}\n".encode())
        for passage in streams.values():
            passage.close()
        if result.displays:
            note("Figures and rich output are not shown here. To keep one, save it to a file.")
        if result.notice:
            warn(result.notice)
    sys.exit(result.exit_code)


class Passage:
    """Bytes go unchanged to a file or a pipe. A terminal gets them as text, which it cannot take for commands."""

    def __init__(self, screen: Screen) -> None:
        self._screen = screen
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace") if screen.is_terminal else None
        self._lines = Lines()

    def write(self, data: bytes) -> None:
        if self._decoder:
            self._screen.write(self._lines.feed(self._decoder.decode(data)))
            return
        rest = memoryview(data)
        while rest:
            rest = rest[os.write(self._screen.stream.fileno(), rest) :]
        self._screen.mid_line = not data.endswith(b"\n")

    def close(self) -> None:
        if self._decoder:
            self._screen.write(self._decoder.decode(b"", final=True))
            self._screen.end_line()
