"""Keeping a call's output in bounded memory."""

import codecs
from collections import defaultdict
from functools import partial

from hutch.guest import wire

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))
_Decoder = partial(codecs.getincrementaldecoder("utf-8"), errors="replace")


def left_out(size: int) -> str:
    return f"[... {size} bytes left out ...]"


class Clip:
    """The start and the end of a stream, in at most `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._half = limit // 2
        self._head = b""
        self._tail = bytearray()
        self.omitted = 0

    def add(self, data: bytes) -> None:
        self._tail += data
        if len(self._tail) > (self._half if self.omitted else 2 * self._half):
            self.skip(0, keep=self._half)

    def skip(self, size: int, keep: int = 0) -> None:
        """Notes that `size` bytes were dropped here, which puts all but the last `keep` before them in the middle."""
        if not self.omitted:
            self._head = bytes(self._tail[: self._half])
            del self._tail[: self._half]
        excess = max(len(self._tail) - keep, 0)
        del self._tail[:excess]
        self.omitted += excess + size

    def text(self) -> str:
        if not self.omitted:
            return self._tail.decode(errors="replace")
        # Leave out the characters that the cuts went through.
        head = (decoder := _Decoder()).decode(self._head)
        tail = self._tail[:3].lstrip(_CONTINUATION_BYTES) + self._tail[3:]
        omitted = self.omitted + len(decoder.getstate()[0]) + len(self._tail) - len(tail)
        return f"{head}\n{left_out(omitted)}\n{tail.decode(errors='replace')}"


class Output:
    """Standard output, standard error, and both in order of arrival."""

    def __init__(self, limit: int) -> None:
        self._streams = {wire.DATA: Clip(limit), wire.STDERR: Clip(limit)}
        self._both = Clip(limit)
        self._decoders: defaultdict[int, codecs.IncrementalDecoder] = defaultdict(_Decoder)

    def add(self, kind: int, data: bytes, final: bool = False) -> str:
        """Returns the text that these bytes complete."""
        text = self._decoders[kind].decode(data, final)
        self._streams[kind].add(data)
        self._both.add(text.encode())  # whole characters only, as the other stream may come next
        return text

    def unfinished(self) -> list[int]:
        """The streams that stop in the middle of a character."""
        return [kind for kind, decoder in self._decoders.items() if decoder.getstate()[0]]

    def skip(self, kind: int, size: int) -> None:
        self._decoders.pop(kind, None)
        self._streams[kind].skip(size)
        self._both.skip(size)

    def texts(self) -> tuple[str, str, str, bool]:
        """Standard output, standard error, both, and whether any of them lacks its middle."""
        out, err = self._streams.values()
        stdout, stderr = out.text(), err.text()
        if stdout and stderr:
            return stdout, stderr, self._both.text(), bool(out.omitted or err.omitted or self._both.omitted)
        return stdout, stderr, stdout or stderr, bool(out.omitted or err.omitted)
