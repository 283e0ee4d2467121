"""A guest that outlives its streams: it serves any number of them, and ends itself when nobody wants it.

A stream is the input and output of one `kubectl exec`. That command runs `JOIN`, which hands both to the pod's first
process and then only keeps the command alive, so no byte passes through it.
"""

from __future__ import annotations

import _socket as socket
import errno
import fcntl
import os
import struct
from time import monotonic

from . import container, loop, wire
from .channel import Stream

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .channel import Channel, Operation
    from .main import Guest

# An abstract address belongs to the pod's network namespace, and no clean-up of files can remove it.
_ADDRESS = "\0hutch"
_LISTENER, _FIRST_JOINER = 10, 11
_GET_FLAGS, _SET_FLAGS, _UP = 0x8913, 0x8914, 1
_INTERFACE = "16sH22x"

GRACE = 15.0
"""Seconds for which a pod that is not lasting waits, after its last stream was cut, for the host to come back."""

WAIT = f"""
import _socket as socket, os, struct
listener = socket.socket(socket.AF_UNIX)
listener.bind({_ADDRESS!r})
listener.listen(128)
listener.settimeout(120)
os.dup2(listener.fileno(), {_LISTENER})
joiner = socket.socket(fileno=listener._accept()[0])
os.dup2(joiner.fileno(), {_FIRST_JOINER})
for target, fd in enumerate(struct.unpack("2i", joiner.recvmsg(1, 64)[1][0][2])):
    os.dup2(fd, target)
    os.close(fd)
listener.close()
joiner.close()
"""
"""The start of the pod's first process, which gives the loader the first stream to read the guest from."""

DOOR_PORT = 31279
WAIT_AT_DOOR = f"""
import socket
both = {{"family": socket.AF_INET6, "dualstack_ipv6": True}} if socket.has_dualstack_ipv6() else {{}}
with socket.create_server(("", {DOOR_PORT}), backlog=128, **both):
    exec({WAIT!r}, {{}})
"""
"""As `WAIT`, and until then there is a port at which to `KNOCK`."""

KNOCK = """
import socket, sys, time
def knock(host, _, port):
    door = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    door.setblocking(False)
    door.connect_ex((host, int(port)))
    return door
def has_opened(door):
    try:
        return door.getpeername()
    except OSError:
        return False
for _ in range(3):
    doors = {place: knock(*place.rpartition(":")) for place in sys.argv[1:]}
    time.sleep(1.5)
    answered = [place for place in doors if has_opened(doors[place])]
    if not answered:
        break
print(*answered)
"""
"""Prints which of its arguments take connections, once a new policy has had some seconds to take effect."""

JOIN = f"""
import _socket as socket, os, struct, time
guest = socket.socket(socket.AF_UNIX)
while guest.connect_ex({_ADDRESS!r}):
    time.sleep(0.01)
guest.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("2i", 0, 1))])
os.dup2(guest.fileno(), 0)
os.execv("/bin/sh", ["hutch-stream", "-c", "read _ || :"])
"""

SEAL = f"""
import fcntl, os, socket, struct, sys
if os.environ["POD_IP"] == os.environ["NODE_IP"]:
    sys.exit("This pod is on its node's own network, which hutch must not take down.")
for _, name in socket.if_nameindex():
    if name != "lo":
        fcntl.ioctl(socket.socket(), {_SET_FLAGS}, struct.pack({_INTERFACE!r}, name.encode(), 0))
"""
"""Takes the pod's interfaces down. It runs before the guest, in a container that has NET_ADMIN."""


def prepare(home: str, offline: bool) -> None:
    if offline:
        probe = socket.socket()
        for _index, name in socket.if_nameindex():
            answer = fcntl.ioctl(probe.fileno(), _GET_FLAGS, struct.pack(_INTERFACE, name.encode(), 0))
            if name != "lo" and struct.unpack(_INTERFACE, answer)[1] & _UP:
                raise OSError(errno.EPERM, "this interface is up, so the pod's network is not off", name)
        probe.close()
    for name in [name for name, value in os.environ.items() if name.startswith("KUBERNETES_") and not value]:
        del os.environ[name]
    container.move_in("hutch", home)


class Pod:
    def __init__(self, guest: Guest) -> None:
        self.streams: set[PodStream] = set()
        self.last_left = self._last_call = monotonic()
        self._guest = guest
        self._idle_timeout = loop.NEVER
        self._grace: float = GRACE
        self._calls = 0
        self._listener = socket.socket(fileno=_LISTENER)

    def serve(self, reader: int, writer: int) -> None:
        self._welcome(reader, writer, _FIRST_JOINER)
        loop.watch(_LISTENER, lambda _: loop.start(self._admit()))
        loop.start(self._expire())
        loop.run(self._flush)

    def _flush(self) -> None:
        for stream in list(self.streams):
            stream.flush()

    async def _admit(self) -> None:
        try:
            joiner = socket.socket(fileno=self._listener._accept()[0])  # type: ignore[attr-defined]
            await loop.Wait(read=[joiner.fileno()])
            reader, writer = struct.unpack("2i", joiner.recvmsg(1, 64)[1][0][2])
        except (OSError, IndexError, struct.error):  # it was not `JOIN`, or did not get that far
            return
        self._welcome(reader, writer, joiner.detach())

    def _welcome(self, reader: int, writer: int, joiner: int) -> None:
        stream = PodStream(self, reader, writer, joiner)
        self.streams.add(stream)
        loop.start(stream.answer(wire.GREETING, self._guest.greet, {}))
        stream.serve(self._find)

    def _find(self, name: str) -> Operation:
        operation: Operation = getattr(self, name[4:]) if name.startswith("pod.") else self._guest.find(name)

        async def counted(channel: Channel, **arguments: Any) -> object:
            self._calls += 1
            try:
                return await operation(channel, **arguments)
            finally:
                self._calls -= 1
                self._last_call = monotonic()

        return operation if name.startswith("tunnels.") else counted

    async def _expire(self) -> None:
        due = self._due()
        while monotonic() < due:
            await loop.Wait(lambda: self._due() < due, due)  # noqa: B023
            due = self._due()
        raise SystemExit

    def _due(self) -> float:
        idle = loop.NEVER if self._calls else self._last_call + self._idle_timeout
        return idle if self.streams else min(idle, self.last_left + self._grace)

    async def keep(self, channel: Channel, idle_timeout: float, overrule: bool, lasting: bool) -> None:
        if overrule or self._idle_timeout == loop.NEVER:
            self._idle_timeout = idle_timeout
        self._grace = loop.NEVER if lasting else GRACE

    async def leave(self, channel: Channel) -> None:
        """Says that this stream is ending on purpose, so that nobody need be waited for."""
        if len(self.streams) == 1 and self._grace < loop.NEVER:
            self._grace = 0


class PodStream(Stream):
    """Never blocks, since one host that has stopped reading must not hold up the others."""

    def __init__(self, pod: Pod, reader: int, writer: int, joiner: int) -> None:
        super().__init__(reader, writer)
        os.set_blocking(writer, False)
        self._pod = pod
        self._joiner = joiner
        self._is_full = self._has_ended = False

    def flush(self) -> None:
        try:
            while self._outbox and not (self._is_full or self._has_ended):
                del self._outbox[: os.write(self._writer, self._outbox)]
        except OSError as error:
            self._is_full = True
            loop.start(self._wait_for_room(is_broken=not isinstance(error, BlockingIOError)))

    async def _wait_for_room(self, is_broken: bool) -> None:
        await loop.Wait(lambda: self._has_ended, write=[self._writer])
        self._is_full = False
        if is_broken and not self._has_ended:
            self.end()

    def end(self) -> None:
        """Stops the calls of this stream, as if the host had cancelled each."""
        self._has_ended = True
        self._pod.streams.discard(self)
        self._pod.last_left = monotonic()
        loop.unwatch(self._reader)
        loop.start(self._close())

    async def _close(self) -> None:
        for channel in self._channels.values():
            channel.closed = True
        await loop.Wait(lambda: not self._is_full)
        for fd in (self._reader, self._writer, self._joiner):
            os.close(fd)
