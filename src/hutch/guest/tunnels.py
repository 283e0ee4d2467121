"""TCP connections carried over the stream: out of the sandbox to the host's proxy, and in to an exposed port."""

from __future__ import annotations

import _socket as socket
import os

from . import loop, wire
from .channel import Cancelled, Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .channel import Channel

_LOOPBACK = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))

_listeners: dict[int, tuple[socket.socket, int]] = {}
_hosts: list[int] = []
"""A pod may have several. Its connections go to the one that has listened longest."""
_turn = loop.Lock()


def open_ports(ports: list[int]) -> None:
    for port in set(ports) - {port for _, port in _listeners.values()}:
        for family, address in _LOOPBACK:
            try:
                listener = socket.socket(family)
                listener.bind((address, port))
            except OSError as error:
                if family == socket.AF_INET:
                    raise Refused(f"Port {port} could not be opened in the sandbox: {error.strerror}.") from None
            else:
                listener.listen(1024)
                listener.setblocking(False)
                _listeners[listener.fileno()] = listener, port


async def listen(channel: Channel, ports: list[int]) -> None:
    """Opens the ports, and gives the host a number with which to `accept` for as long as this channel lasts."""
    open_ports(ports)
    _hosts.append(id(channel))
    try:
        await channel.send(wire.DATA, wire.pack(id(channel)))
        await loop.Wait(channel.is_closed)
    finally:
        _hosts.remove(id(channel))


async def accept(channel: Channel, host: int) -> None:
    """Waits for the next connection, sends the port that it came to, and carries it."""
    await loop.Wait(lambda: channel.closed or _hosts[:1] == [host])
    if await _turn.acquire(channel.is_closed):
        try:
            connection, port = await _next_connection(channel)
        finally:
            _turn.release()
        channel.post(wire.DATA, wire.pack(port))
        await _splice(channel, connection)


async def _next_connection(channel: Channel) -> tuple[socket.socket, int]:
    while not channel.closed:
        for fd in await loop.Wait(channel.is_closed, read=_listeners):
            listener, port = _listeners[fd]
            try:
                return socket.socket(fileno=listener._accept()[0]), port  # type: ignore[attr-defined]
            except OSError:
                pass
    raise Cancelled


async def connect(channel: Channel, port: int) -> None:
    refusal = OSError()
    for family, address in reversed(_LOOPBACK):
        try:
            connection = socket.socket(family)
            connection.settimeout(1)
            connection.connect((address, port))
        except OSError as error:
            refusal = error
        else:
            await channel.send(wire.DATA)
            return await _splice(channel, connection)
    raise refusal


async def _splice(channel: Channel, connection: socket.socket) -> None:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    inbound_over = False

    async def inbound(fd: int) -> None:
        nonlocal inbound_over
        try:
            await channel.pour_into(fd, drain=True)
            connection.shutdown(socket.SHUT_WR)
        except (Cancelled, OSError):
            pass
        os.close(fd)
        inbound_over = True

    loop.start(inbound(os.dup(connection.fileno())))
    try:
        while await loop.Wait(channel.is_closed, read=[connection.fileno()]):
            data = loop.read_now(connection.fileno(), wire.MAX_PAYLOAD)
            if data == b"":
                await channel.send(wire.EOF)
                break
            if data:
                await channel.send(wire.DATA, data)
    finally:
        await loop.Wait(lambda: inbound_over)
        connection.close()
