"""What a call gives back."""

from collections.abc import Sequence
from typing import NamedTuple


class Result(NamedTuple):
    """The outcome of running code. Its text always encodes as strict UTF-8."""

    stdout: str = ""
    stderr: str = ""
    output: str = ""
    """Both streams, in order of arrival."""
    exit_code: int = 0
    duration: float = 0.0
    timed_out: bool = False
    truncated: bool = False
    """The middle of the output was left out; the text says how much."""
    restarted: bool = False
    """The shell, the interpreter or the whole computer was replaced; `notice` says what was lost."""
    notice: str = ""
    """What hutch has to say about the call, such as a timeout, a restart or a limit that was hit."""
    value: str | None = None
    """The repr of Python's last expression."""
    displays: Sequence[dict[str, bytes | str]] = ()
    """Figures and rich objects, each a mapping from media type to content."""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out
