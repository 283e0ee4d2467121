"""The guest's reply to a run of code. With the last output in it, one frame is the whole answer to most calls."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from hutch.guest import wire
from hutch.stream.link import Channel


class Outcome(NamedTuple):
    status: int
    flags: int = 0
    """Bits such as `wire.TIMED_OUT`."""
    number: int = 0
    """Names the call, for ending what it left running."""
    folder: str = ""
    """Where the shell or the interpreter now stands, if that is news."""
    last_output: Sequence[tuple[int, bytes]] = ()
    values: Sequence[str] = ()
    """The repr of Python's last expression, if there is one."""
    displays: Sequence[list[tuple[str, bytes]]] = ()

    @classmethod
    def read(cls, channel: Channel, payload: bytes) -> Self:
        return cls._make(channel.decode(wire.OUTCOME, payload))
