"""One run of code: its input, its output, its deadline, and stopping it."""

from __future__ import annotations

import fcntl
import os
from time import monotonic

from . import loop, processes, wire
from .channel import Cancelled
from .output import Output

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Awaitable, Callable
    from typing import Any

    from .channel import Channel
    from .users import Account

    Shown = tuple[list[str], list[list[tuple[str, bytes]]]]

_PIPE_SIZE = 64 * 1024
_F_SETPIPE_SZ = 1031
_QUICK_CALL = 0.002
_STRAY_PAUSE = 0.005
_FIFO_RETRY = 0.001
_REMEMBERED = 64

_recent: dict[int, tuple[processes.Family, processes.Child]] = {}


class Call:
    def __init__(self, channel: Channel, timeout: float, keep: int, has_stdin: bool) -> None:
        self.deadline = monotonic() + timeout
        self.flags = self._number = 0
        self._output = Output(channel, keep)
        self._has_stdin = has_stdin
        self._channel = channel
        self._pipes: dict[int, int] = {}
        self._fifos: dict[int, str] = {}
        self._own_ends: list[int] = []

    def open_pipes(self) -> list[int | None]:
        """Returns standard input, output and error for a new process. The caller closes them."""
        ends: list[int | None] = [None]
        for kind in (wire.DATA, wire.STDERR):
            reader, writer = os.pipe()
            os.set_blocking(reader, False)
            self._listen(reader, kind)
            ends.append(writer)
        if self._has_stdin:
            ends[0], writer = os.pipe()
            os.set_blocking(writer, False)
            loop.start(self._feed(writer))
        return ends

    def open_fifos(self, prefix: str) -> tuple[str, str, str]:
        """Returns paths of standard input, output and error for a process that is already running."""
        stdin, stdout, stderr = os.devnull, f"{prefix}.out", f"{prefix}.err"
        for kind, path in ((wire.DATA, stdout), (wire.STDERR, stderr)):
            reader = open_fifo(path)
            # The first writer's coming would count as an arrival. And under gVisor, until then a FIFO reads as ended.
            self._own_ends.append(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
            self._listen(reader, kind)
            self._fifos[reader] = path
        if self._has_stdin:
            stdin = f"{prefix}.in"
            remove(stdin)
            os.mkfifo(stdin, 0o600)
            loop.start(self._feed_fifo(stdin))
        return stdin, stdout, stderr

    def _listen(self, reader: int, kind: int) -> None:
        self._pipes[reader] = kind
        loop.note_arrivals(reader)

    async def _feed_fifo(self, path: str) -> None:
        # Opening fails until the reader is there, and an end of input sent before that would never reach it.
        # After the end, it is sent again and again: a program that opens /dev/stdin anew waits for a writer.
        fed = False
        while True:
            await loop.Wait(self._channel.is_closed, monotonic() + (10 * _FIFO_RETRY if fed else _FIFO_RETRY))
            if self._channel.closed:
                return
            try:
                fd = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
            except OSError:
                continue
            os.close(fd) if fed else await self._feed(fd)
            fed = True

    async def _feed(self, fd: int) -> None:
        try:
            await self._channel.pour_into(fd)
        except (Cancelled, BrokenPipeError):
            pass
        finally:
            os.close(fd)

    async def run(
        self,
        family: processes.Family,
        root: processes.Child,
        finished: Callable[[], object],
        stop: Callable[[], Awaitable[None]],
        linger: float = 0,
    ) -> None:
        """Forwards output until the code in `root` has `finished`, or else until `stop` has ended it.

        Processes that it leaves behind then have up to `linger` seconds to finish writing.
        """
        channel = self._channel

        def over() -> object:
            return finished() or channel.closed

        # Most calls are over at once. Sleeping through their stdout lets it go to the host with the reply.
        _, stderr = self._pipes
        await loop.Wait(over, monotonic() + _QUICK_CALL, read=[stderr])
        for fd in loop.arrivals(self._pipes):
            self._read(fd, wire.MAX_PAYLOAD)
        if not finished():
            await self._relay(over, self.deadline)
            if not finished():
                await self._stop(stop)
        for fd in self._own_ends:
            os.close(fd)
        if linger:
            await self._relay(lambda: channel.closed or not self._pipes, monotonic() + linger)
        self._drain()
        _recent[family.number] = family, root
        _recent.pop(family.number - _REMEMBERED, None)
        self._number = family.number

    async def outcome(self, status: int | None, folder: str = "", shown: Shown = ([], [])) -> object:
        """The call's reply, a `wire.OUTCOME`. It may wait for the host to read."""
        return (status, self.flags, self._number, folder, await self._output.finish(), *shown)

    async def _stop(self, stop: Callable[[], Awaitable[None]]) -> None:
        self.flags |= wire.INTERRUPTED if self._channel.closed else wire.TIMED_OUT
        stopped = False

        async def stopping() -> None:
            nonlocal stopped
            await stop()
            stopped = True

        loop.start(stopping())
        await self._relay(lambda: stopped, loop.NEVER)

    async def _relay(self, over: Callable[[], object], deadline: float) -> None:
        while not over() and monotonic() < deadline:
            if self._output.flush():
                for fd in await loop.Wait(over, deadline, read=self._pipes):
                    self._read(fd, wire.MAX_PAYLOAD)
            else:
                await loop.Wait(lambda: over() or self._channel.has_room(), deadline)

    def _read(self, fd: int, size: int) -> None:
        data = loop.read_now(fd, size)
        if data:
            self._output.add(self._pipes[fd], data)
            if len(data) == _PIPE_SIZE:
                _widen(fd)
        elif data is not None:
            del self._pipes[fd]
            os.close(fd)

    def _drain(self) -> None:
        """Takes what the finished code has written, and none of what the processes that it left write later."""
        for fd in list(self._pipes):
            self._read(fd, 4 * wire.MAX_PAYLOAD)
            if fd in self._pipes and loop.read_now(fd, 1) == b"":
                os.close(fd)
            elif fd in self._pipes:
                loop.start(_discard(fd))
                if fd in self._fifos:
                    remove(self._fifos[fd])


def _widen(pipe: int) -> None:
    try:
        fcntl.fcntl(pipe, _F_SETPIPE_SZ, wire.MAX_PAYLOAD)
    except OSError:
        pass


async def _discard(fd: int) -> None:
    """Keeps a background process from blocking or dying on its output, at little cost even if it never stops."""
    while True:
        await loop.Wait(read=[fd])
        if loop.read_now(fd, wire.MAX_PAYLOAD) == b"":
            return os.close(fd)
        await loop.Wait(deadline=monotonic() + _STRAY_PAUSE)


def open_fifo(path: str) -> int:
    """Opens a FIFO for reading, making it if need be: the user's code may have cleaned up its folder."""
    try:
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
        os.mkfifo(path, 0o600)
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def remove(path: str) -> None:
    try:
        os.unlink(path)
    except FileNotFoundError:
        pass


async def execute(
    channel: Channel, argv: list[str], cwd: str, env: dict[str, str], account: Account | None, **wishes: Any
) -> object:
    """Runs a program on its own."""

    def start() -> None:
        if account:
            account.become()
        processes.become(argv, {**env, processes.MARKER: family.marker})

    call = Call(channel, **wishes)
    family = processes.Family()
    ends = call.open_pipes()
    try:
        child = processes.fork(start, ends, cwd)
    finally:
        for fd in ends:
            if fd is not None:
                os.close(fd)
    await call.run(family, child, child.has_ended, lambda: family.end(child, spare_root=False))
    return await call.outcome(child.status)


async def end_leftovers(number: int) -> processes.Child | None:
    """Ends what a recent call left running, and returns the process that the call ran in."""
    if number not in _recent:
        return None
    family, root = _recent.pop(number)
    await family.end(root, spare_root=True)
    return root
