"""Making room in a sandbox that background processes have filled, as a fork bomb does after its call has returned."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
from collections import Counter
from time import monotonic

from . import loop, processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .channel import Channel

_PATIENCE = 10.0
_TIME_TO_REAP = 0.1


async def end(channel: Channel, size: int) -> int:
    """If nothing can start, kills the copies of a command that has more than `size`, and their makers. Counts them."""
    if _has_room():
        return 0
    copies = Counter(command for command, _ in _background().values())
    killed: set[int] = set()
    give_up = monotonic() + _PATIENCE
    # Nothing is reaped meanwhile, so the dead keep their places and the living cannot multiply.
    while monotonic() < give_up:
        found = _background()
        crowd = {pid: parent for pid, (command, parent) in found.items() if copies[command] > size}
        if not crowd:
            break
        for pid in [*(found.keys() & crowd.values()), *crowd]:
            processes.send_signal(pid, signal.SIGKILL)
            killed.add(pid)
    await loop.Wait(lambda: not killed, monotonic() + _TIME_TO_REAP)
    return len(killed)


def _has_room() -> bool:
    try:
        pid = os.fork()
    except BlockingIOError:
        return False
    if not pid:
        os._exit(0)
    os.waitpid(pid, 0)
    return True


def _background() -> dict[int, tuple[bytes, int]]:
    """The command line and the parent of each process that the guest did not start itself."""
    table = processes.table(but={os.getpid(), *processes.leaders})
    return {pid: (processes.read_proc(pid, "cmdline"), parent) for pid, (parent, _, _) in table.items()}
