"""The wire protocol: frames, flow control and checked values. No I/O happens here.

The host opens a channel with CALL, and the guest ends it with one DONE or FAIL. In between, either side may send
while it has credit, so a slow reader holds up its own channel only and unread data is bounded.
"""

from __future__ import annotations

from itertools import repeat
from struct import Struct
from struct import error as StructError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CALL = 1  # host: an operation's name and arguments, marshalled, since the guest trusts the host
CANCEL = 2  # host: stop this operation
CREDIT = 3  # either: this much of what you sent has been consumed
DONE = 4  # guest: the reply, or its last part
FAIL = 5  # guest: a FAILURE instead of a reply
DATA = 6  # either: input, standard output or a file's content
EOF = 7  # either: no more DATA from this side
STDERR = 8  # guest: standard error
OMITTED = 9  # guest: how many bytes of which stream were dropped at this point
ENTRY = 10  # either: the next entry of a folder
PART = 11  # guest: a leading part of a reply that is too long for one frame

GREETING = 0
"""The channel that is open from the start, on which the guest says that it is ready or why it is not."""

FAILURE = (str, str, str)
"""The name of an errno (empty for any other failure), a message and a path."""
NO_USER = "user"
"""Names a failure that has no errno: the operation cannot be done as the user that it asked for."""

# Why a call did not simply run to its end, as bits of its OUTCOME.
TIMED_OUT = 1
NEVER_RAN = 2  # the shell or the interpreter was busy for all of the call's time
DIED = 4  # the shell or the interpreter ended during this call
REPLACED = 8  # it had ended before this call
INTERRUPTED = 16
MOVED = 32  # its folder had been removed from outside, so it went back to the top one

OUTCOME = (int, int, int, str, [(int, bytes)], [str], [[(str, bytes)]])
"""The reply to a run of code. `hutch.stream.outcome` names its fields."""

MAX_PAYLOAD = 256 * 1024
MAX_REQUEST = 64 * 1024 * 1024
WINDOW = 2 * 1024 * 1024
"""The credit that each side of a channel starts with. The frame that uses up the last of it may overdraw."""
FRAME_COST = 128
"""Charged for each frame beside its payload, so that empty frames are bounded too."""
MARSHAL_VERSION = 4

_HEADER = Struct("!IIB")
_INTEGER = Struct("!q")
_LENGTH = Struct("!I")


class WireError(Exception):
    """The bytes received are not what the protocol allows."""


def frame(kind: int, channel: int, payload: bytes = b"") -> bytes:
    return _HEADER.pack(len(payload), channel, kind) + payload


def pieces(data: bytes) -> list[bytes]:
    """Cuts data into payloads."""
    if 0 < len(data) <= MAX_PAYLOAD:
        return [data]
    return [data[start : start + MAX_PAYLOAD] for start in range(0, len(data), MAX_PAYLOAD)]


class Decoder:
    """Turns a byte stream into frames, holding no more than one unfinished frame."""

    def __init__(self, max_payload: int = MAX_PAYLOAD) -> None:
        self._max_payload = max_payload
        self._held: list[bytes] = []
        self._missing = 0

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        """Returns the kind, channel and payload of each frame that `data` completes."""
        if self._held:
            self._held.append(data)
            self._missing -= len(data)
            if self._missing > 0:
                return []
            data = b"".join(self._held)
        frames = []
        start = 0
        while True:
            end = body = start + _HEADER.size
            if body > len(data):
                break
            size, channel, kind = _HEADER.unpack_from(data, start)
            if size > self._max_payload:
                raise WireError(f"a frame of {size} bytes, where the limit is {self._max_payload}")
            end += size
            if end > len(data):
                break
            frames.append((kind, channel, data[body:end]))
            start = end
        self._held = [data[start:]] if start < len(data) else []
        self._missing = end - len(data)
        return frames


def pack(value: Any) -> bytes:
    """Encodes integers, text, bytes, and tuples and lists of them. Types are not sent: the reader states them."""
    return b"".join(_pack_each(value if isinstance(value, tuple) else (value,), []))


def _pack_each(values: Any, parts: list[bytes]) -> list[bytes]:
    for value in values:
        if isinstance(value, int):
            parts.append(_INTEGER.pack(value))
        elif isinstance(value, tuple):
            _pack_each(value, parts)
        else:
            content = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
            parts.append(_LENGTH.pack(len(content)))
            if content:
                _pack_each(content, parts) if isinstance(content, list) else parts.append(content)
    return parts


def unpack(shape: Any, payload: bytes) -> Any:
    """Decodes exactly one value of `shape`: `int`, `str`, `bytes`, a tuple of shapes, or a list of one shape."""
    try:
        (value,), end = _unpack_each((shape,), payload, 0)
    except StructError:
        raise WireError("a message that ends too soon") from None
    if end != len(payload):
        raise WireError("a message of the wrong length")
    return value


def _unpack_each(shapes: Any, payload: bytes, at: int) -> tuple[list[Any], int]:
    values: list[Any] = []
    for shape in shapes:
        value: Any
        if shape is int:
            value, at = _INTEGER.unpack_from(payload, at)[0], at + _INTEGER.size
        elif isinstance(shape, tuple):
            fields, at = _unpack_each(shape, payload, at)
            value = tuple(fields)
        else:
            length, at = _LENGTH.unpack_from(payload, at)[0], at + _LENGTH.size
            if isinstance(shape, list):
                value, at = _unpack_each(repeat(shape[0], length), payload, at) if length else ([], at)
            else:
                value, at = payload[at : at + length], at + length
                value = value.decode("utf-8", "surrogateescape") if shape is str else value
        values.append(value)
    return values, at
