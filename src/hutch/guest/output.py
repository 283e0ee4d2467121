"""A call's output, on its way to the host."""

from __future__ import annotations

from . import loop, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .channel import Channel


class Output:
    """Queues output for the host. Of a flood on one stream it holds back all but the first and last `keep` bytes."""

    def __init__(self, channel: Channel, keep: int) -> None:
        self._channel = channel
        self._keep = keep or loop.NEVER
        self._queue: list[tuple[int, bytes]] = []
        self._kind = self._passed = self._omitted = self._held_size = 0
        self._held: list[bytes] = []

    def add(self, kind: int, data: bytes) -> None:
        if kind != self._kind:
            if self._held:
                self.release()
            self._kind, self._passed = kind, 0
        # Only large reads are held, which keeps the list short and a trickle live.
        if self._passed < self._keep or (len(data) < 4096 and not self._held):
            self._passed += len(data)
            for piece in wire.pieces(data):
                self._queue.append((kind, piece))
            return
        if self._held and len(self._held[-1]) < 4096:
            self._held[-1] += data
        else:
            self._held.append(data)
        self._held_size += len(data)
        while self._held_size - len(self._held[0]) >= self._keep:
            dropped = len(self._held.pop(0))
            self._held_size -= dropped
            self._omitted += dropped

    def release(self) -> None:
        if self._omitted:
            self._queue.append((wire.OMITTED, wire.pack((self._kind, self._omitted))))
        self._queue += [(self._kind, piece) for piece in wire.pieces(b"".join(self._held))]
        self._held, self._held_size, self._omitted = [], 0, 0

    def flush(self) -> bool:
        """Sends what there is credit for, and says whether that was all."""
        while self._queue and self._channel.has_room():
            self._channel.post(*self._queue.pop(0))
        return not self._queue

    async def finish(self) -> list[tuple[int, bytes]]:
        """Returns the last few frames, to go with the reply, having sent any before them."""
        if self._held:
            self.release()
        while len(self._queue) > 2 and not self.flush():
            await loop.Wait(self._channel.has_room)
        return [] if self._channel.closed else self._queue
