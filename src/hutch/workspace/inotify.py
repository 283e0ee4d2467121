"""Linux's inotify, read without blocking: asking whether anything happened costs one system call."""

import ctypes
import os
import select
import struct
import threading
from collections.abc import Iterator

MODIFY, ATTRIB, MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x2, 0x4, 0x40, 0x80, 0x100, 0x200
NAMES = MOVED_FROM | MOVED_TO | CREATE | DELETE
ANY_CHANGE = NAMES | MODIFY | ATTRIB
DONT_FOLLOW = 0x2000000
OVERFLOW = -1  # in place of a watch: events were lost

_EVENT = struct.Struct("iIII")
_libc = ctypes.CDLL(None, use_errno=True)


class Inotify:
    def __init__(self) -> None:
        self._descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._poll = select.poll()
        self._poll.register(self._descriptor, select.POLLIN)

    def watch(self, path: str, events: int) -> int:
        return _checked(_libc.inotify_add_watch(self._descriptor, os.fsencode(path), events))

    def has_events(self) -> bool:
        return bool(self._poll.poll(0))

    def events(self) -> Iterator[tuple[int, str]]:
        """The watch and the name of each event so far."""
        for _ in range(64):  # a busy job must not keep the reader here
            if not self.has_events():
                return
            data, at = os.read(self._descriptor, 1 << 16), 0
            while at < len(data):
                watch, _, _, length = _EVENT.unpack_from(data, at)
                at += _EVENT.size + length
                yield watch, os.fsdecode(data[at - length : at].rstrip(b"\0"))
        yield OVERFLOW, ""

    def close(self) -> None:
        # The kernel takes several milliseconds to let go of the watches.
        threading.Thread(target=os.close, args=[self._descriptor], daemon=True).start()


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
