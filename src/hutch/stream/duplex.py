"""Frames over a socket, without ever blocking the sender.

Reading, and any write that could be cut short, happen on threads of their own. Ctrl-C strikes only the main thread,
so it can never leave half a frame on the stream.
"""

import socket
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from hutch.guest import wire

_WRITTEN_WHOLE = 2048
_NO_SIGPIPE: int = getattr(socket, "MSG_NOSIGNAL", 0)


class Duplex:
    def __init__(
        self,
        sock: socket.socket,
        on_frame: Callable[[int, int, bytes], None],
        on_end: Callable[[wire.WireError | None], None],
        max_payload: int,
    ) -> None:
        sock.setblocking(True)  # under `socket.setdefaulttimeout`, a silence would end the stream
        self._socket = sock
        self._on_frame = on_frame
        self._on_end = on_end
        self._decoder = wire.Decoder(max_payload)
        self._lock = threading.RLock()
        self._backlog: deque[bytes] = deque()
        self._writer: threading.Thread | None = None
        self._closed = False

    def start(self) -> None:
        threading.Thread(target=self._read, name="hutch reader", daemon=True).start()

    def send(self, data: bytes) -> None:
        with self._lock:
            if not self._backlog and len(data) <= _WRITTEN_WHOLE:
                try:
                    data = data[self._socket.send(data, socket.MSG_DONTWAIT | _NO_SIGPIPE) :]
                except BlockingIOError:
                    pass
                except OSError:  # the reader will tell of it
                    return
            if data and not self._closed:
                self._backlog.append(data)
                if self._writer is None:
                    self._writer = threading.Thread(target=self._write, name="hutch writer", daemon=True)
                    try:
                        self._writer.start()
                    except RuntimeError:  # Python is exiting, and a copy's changes still have to come home
                        self._write()

    def flush(self, timeout: float) -> None:
        with self._lock:
            writer = self._writer
        if writer:
            writer.join(timeout)

    def close(self) -> None:
        with self._lock, suppress(OSError):
            self._closed = True
            self._socket.shutdown(socket.SHUT_RDWR)

    def _write(self) -> None:
        with suppress(OSError):
            while True:
                with self._lock:
                    if not self._backlog:
                        self._writer = None
                        return
                self._socket.sendall(self._backlog[0], _NO_SIGPIPE)
                self._backlog.popleft()

    def _read(self) -> None:
        fault = None
        buffer = memoryview(bytearray(4096))
        try:
            while size := self._socket.recv_into(buffer):
                for frame in self._decoder.feed(buffer[:size].tobytes()):
                    self._on_frame(*frame)
                if size == len(buffer) < wire.MAX_PAYLOAD:
                    buffer = memoryview(bytearray(2 * wire.MAX_PAYLOAD))
        except wire.WireError as error:
            fault = error
        except OSError:
            pass
        finally:
            self.close()
            self._on_end(fault)
            self.flush(1)
            with self._lock:
                self._socket.close()
