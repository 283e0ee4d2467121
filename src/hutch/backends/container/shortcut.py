"""A socket of the host's in the container, which spares the stream its way through the engine's three processes.

The guest connects before any other code runs, and the host then stops listening. Where the engine cannot mount the
socket, or the runtime keeps it shut, the stream stays on the client's input and output.
"""

import socket

from hutch.backends.container.mounts import mount
from hutch.home import socket_address, state_dir

NAME = "hutch-shortcut"
"""An engine's error that holds this is about the socket."""
INSIDE = f"/dev/.{NAME}"
"""Under /dev, so that no snapshot keeps the mount point."""


class Shortcut:
    def __init__(self, token: str) -> None:
        self.path = state_dir("shortcuts") / f"{NAME}-{token}"
        self.flag = mount("type=bind", f"src={self.path}", f"dst={INSIDE}", "ro")
        self._listener = socket.socket(socket.AF_UNIX)

    def open(self) -> None:
        with socket_address(self.path) as address:
            self._listener.bind(address)
        self.path.chmod(0o666)  # for any user in the container; on the host, its folder keeps others out
        self._listener.listen(1)
        self._listener.setblocking(False)

    def accept(self) -> socket.socket | None:
        """The guest's connection, if it has made one by now."""
        with self._listener:
            try:
                return self._listener.accept()[0]
            except BlockingIOError:
                return None

    def close(self) -> None:
        """Not before the container ends, since `docker cp` needs the source of every mount."""
        self._listener.close()
        self.path.unlink(missing_ok=True)
