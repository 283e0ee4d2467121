"""The channels to one guest. Nothing that arrives is trusted: a frame that breaks the protocol ends the link."""

import errno
import itertools
import marshal
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, Self

from hutch.errors import ComputerLost, HutchError, OptionError, ProtocolError, UserUnavailable
from hutch.guest import wire
from hutch.stream.duplex import Duplex
from hutch.stream.steps import Mailbox, Take

PATIENCE = 60.0
"""Seconds for which an operation that has no timeout of its own may be silent."""
MAX_REPLY = 128 * 1024 * 1024
ENDED = "The computer ended unexpectedly."

_ERRNOS = {name: number for number, name in errno.errorcode.items()}
_FLOWING = frozenset({wire.DATA, wire.EOF, wire.STDERR, wire.OMITTED, wire.ENTRY, wire.PART})
LOST = 0
"""Stands for a frame when the link has ended. It never crosses the wire."""
LOSS = "lost"
"""The name of the failure by which a keeper says that its own link has ended."""
_MAX_UNREAD = wire.WINDOW + wire.MAX_PAYLOAD + wire.FRAME_COST

Frame = tuple[int, bytes]
Forward = Callable[[int, bytes], None]


def request(operation: str, **arguments: object) -> bytes:
    payload = marshal.dumps((operation, arguments), wire.MARSHAL_VERSION)
    if len(payload) > wire.MAX_REQUEST:
        raise OptionError(f"A request may hold at most {wire.MAX_REQUEST >> 20} MiB.")
    return payload


class Link:
    def __init__(
        self, sock: socket.socket, explain: Callable[[], str] = str, max_payload: int = wire.MAX_PAYLOAD
    ) -> None:
        """`explain` may have a better message than `ENDED`."""
        self.loss: ComputerLost | None = None
        self.on_loss: Callable[[], object] | None = None
        """Called once, as the link ends for any reason but `close`, while it can still send."""
        self.duplex = Duplex(sock, self._dispatch, self._ended, max_payload)
        self.greeting = Channel(self, wire.GREETING)
        self._explain = explain
        self._channels = {wire.GREETING: self.greeting}
        self._numbers = itertools.count(wire.GREETING + 1)
        self._lock = threading.RLock()
        self.duplex.start()

    def open(
        self, payload: bytes, forward: Forward | None = None, on_close: Callable[[], None] | None = None
    ) -> "Channel":
        """Sends a `request`.

        With `forward`, frames go there as they arrive, for someone else to consume, and the channel closes itself
        just before the last.
        """
        with self._lock:
            channel = Channel(self, next(self._numbers) % 2**32, forward, on_close)
            if self.loss:
                channel.deliver(LOST, str(self.loss).encode())
            else:
                self._channels[channel.number] = channel
        self.duplex.send(wire.frame(wire.CALL, channel.number, payload))
        return channel

    def end(self, loss: ComputerLost) -> ComputerLost:
        with self._lock:
            self.loss = self.loss or loss
            channels, self._channels = self._channels, {}
            on_loss, self.on_loss = self.on_loss, None
        if on_loss:
            on_loss()
        self.duplex.close()
        for channel in channels.values():
            channel.deliver(LOST, str(self.loss).encode())
        return self.loss

    def close(self) -> None:
        self.on_loss = None
        self.end(ComputerLost("The computer was closed."))

    def broken(self, fault: object) -> ComputerLost:
        return self.end(ProtocolError(f"The computer was ended because it broke the protocol: it sent {fault}."))

    def stalled(self, timeout: float) -> ComputerLost:
        return self.end(ComputerLost(f"The computer was cut off because it did not answer within {timeout:g} s."))

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        channel = self._channels.get(number)
        if channel is None:
            raise wire.WireError("a frame that nobody asked for")
        channel.admit(kind, payload)
        if kind in (wire.DONE, wire.FAIL):
            self._channels.pop(number, None)
        channel.deliver(kind, payload)

    def _ended(self, fault: wire.WireError | None) -> None:
        if fault:
            self.broken(fault)
        elif not self.loss:
            loss = self.loss = ComputerLost(ENDED)  # at once, so that no call is sent while the reason is sought
            loss.args = (self._explain() or ENDED,)
            self.end(loss)


class Channel:
    """One operation. One thread or task may receive while another sends, and any may close it."""

    def __init__(
        self, link: Link, number: int, forward: Forward | None = None, on_close: Callable[[], None] | None = None
    ) -> None:
        self.link = link
        self.number = number
        self.finished = False
        self.cancelled = False
        self._forward = forward
        self._on_close = on_close
        self._inbox: Mailbox[Frame] = Mailbox()
        self._room: Mailbox[bool] = Mailbox()
        self._reply = bytearray()
        self._batch = bytearray()
        # Each counter has a single writer, so none needs a lock.
        self._received = self._consumed = self._granted = self._sent = self._returned = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def admit(self, kind: int, payload: bytes) -> None:
        if kind in _FLOWING:
            self._received += len(payload) + wire.FRAME_COST
            if self._received - self._granted > _MAX_UNREAD:
                raise wire.WireError("more than it had credit for")
        elif kind == wire.CREDIT:
            amount = wire.unpack(int, payload)
            if not wire.WINDOW // 4 <= amount <= self._sent - self._returned:
                raise wire.WireError("credit for data that it was never given")
            self._returned += amount
        elif kind not in (wire.DONE, wire.FAIL):
            raise wire.WireError(f"a frame of unknown kind {kind}")

    def deliver(self, kind: int, payload: bytes) -> None:
        ends = kind in (wire.DONE, wire.FAIL, LOST)
        self.finished |= ends
        if self._forward:
            if ends:
                self.close()
            return self._forward(kind, payload)
        if kind != wire.CREDIT:
            self._inbox.put((kind, payload))
        if ends or kind == wire.CREDIT:
            self._room.put(True)

    def post(self, kind: int, payload: bytes = b"") -> None:
        """Sends a frame without waiting for credit."""
        if kind in _FLOWING:
            self._sent += len(payload) + wire.FRAME_COST
        elif kind == wire.CREDIT:
            self._granted += wire.unpack(int, payload)
        self.link.duplex.send(wire.frame(kind, self.number, payload))

    async def send(self, kind: int, payload: bytes = b"", more: bool = False, timeout: float = PATIENCE) -> bool:
        """Says whether the guest still listens. With `more`, a small frame may wait for the next."""
        self._sent += len(payload) + wire.FRAME_COST
        self._batch += wire.frame(kind, self.number, payload)
        if not more or len(self._batch) >= wire.MAX_PAYLOAD // 2 or not self._has_room():
            self.link.duplex.send(bytes(self._batch))
            self._batch.clear()
        while not (self._has_room() or self.finished or self.cancelled):
            if not await Take(self._room, timeout):
                raise self.link.stalled(timeout)
        return not (self.finished or self.cancelled)

    def _has_room(self) -> bool:
        return self._sent - self._returned < wire.WINDOW

    async def poll(self, timeout: float) -> Frame | None:
        """The next frame, or None if none comes in time. DONE carries the whole reply, and a failure is raised."""
        deadline = monotonic() + timeout
        while frame := await Take(self._inbox, deadline - monotonic()):
            kind, payload = frame
            if kind in _FLOWING:
                self._consume(payload)
            if kind == wire.PART:
                self._reply += payload
                if len(self._reply) > MAX_REPLY or len(payload) != wire.MAX_PAYLOAD:
                    raise self.link.broken("a reply that does not end")
            elif kind == LOST:
                self._inbox.put(frame)
                loss = self.link.loss or ComputerLost("The operation was cancelled.")
                raise type(loss)(*loss.args)
            elif kind == wire.FAIL:
                name, message, path = self.decode(wire.FAILURE, payload)
                if name in _ERRNOS:
                    raise OSError(_ERRNOS[name], message, path or None)
                raise {LOSS: ComputerLost, wire.NO_USER: UserUnavailable}.get(name, HutchError)(message)
            else:
                return (kind, bytes(self._reply) + payload) if kind == wire.DONE and self._reply else frame
        return None

    def _consume(self, payload: bytes) -> None:
        self._consumed += len(payload) + wire.FRAME_COST
        if self._consumed - self._granted >= wire.WINDOW // 4:
            self.post(wire.CREDIT, wire.pack(self._consumed - self._granted))

    async def receive(self, *kinds: int, timeout: float = PATIENCE) -> Frame:
        """The next frame, which must be one of `kinds` and must come in time."""
        frame = await self.poll(timeout)
        if frame is None:
            raise self.link.stalled(timeout)
        if frame[0] not in kinds:
            raise self.link.broken("a frame that does not belong to the operation")
        return frame

    async def reply(self, shape: Any = (), timeout: float = PATIENCE) -> Any:
        return self.decode(shape, (await self.receive(wire.DONE, timeout=timeout))[1])

    def decode(self, shape: Any, payload: bytes) -> Any:
        try:
            return wire.unpack(shape, payload)
        except wire.WireError as fault:
            raise self.link.broken(fault) from None

    def cancel(self) -> None:
        """Asks the guest to stop. It still ends the channel, so that can be waited for."""
        if not (self.finished or self.cancelled):
            self.post(wire.CANCEL)
        self.cancelled = True
        self._room.put(True)

    async def settle(self, timeout: float) -> None:
        """Cancels the operation, and waits a while for the guest to have stopped it."""
        self.cancel()
        deadline = monotonic() + timeout
        with suppress(HutchError, OSError):
            while not self.finished and monotonic() < deadline:
                await self.poll(deadline - monotonic())

    def close(self) -> None:
        if not self.finished:
            self.cancel()
            self._inbox.put((LOST, b""))
        on_close, self._on_close = self._on_close, None
        if on_close:
            on_close()
