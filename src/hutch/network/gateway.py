"""The host's end of every connection that leaves a sandbox: it decides, connects, and remembers what it refused."""

import contextlib
import socket
import threading
from collections.abc import Callable, Iterator

from hutch.network import addresses
from hutch.network.addresses import Address, Destination
from hutch.network.policy import Policy, Reach, entry_for
from hutch.network.streams import OpenStreams, Stream, relay, send_at_once

_MAX_REFUSALS = 10
_CONNECT_TIMEOUT = 20.0  # seconds
_FALLBACK_TIMEOUT = 3.0  # for an address that has others behind it


class Refused(Exception):
    """The allow list forbids a connection. The message says how to allow it."""


class Gateway:
    """Serves one computer. `on_new_host` is asked about hosts that are not on the list, one at a time."""

    def __init__(
        self,
        policy: Policy,
        on_new_host: Callable[[str, int], bool] | None = None,
        resolve: Callable[[str], list[Address]] = addresses.resolve,
    ) -> None:
        self._policy, self._on_new_host, self._resolve = policy, on_new_host, resolve
        self._asking = threading.Lock()
        self._approved: set[str] = set()
        self._declined: set[str] = set()
        self._refusals: dict[str, None] = {}
        self._open = OpenStreams()

    def serve_proxy(self, client: Stream) -> None:
        """Speaks HTTP proxy with a connection from the sandbox until it ends."""
        from hutch.network import proxy

        with contextlib.suppress(OSError), self._open.holding(client):
            proxy.serve(client, self)

    def serve_loopback(self, port: int, client: Stream) -> None:
        """Joins a connection from the sandbox to an allowed port of the host's loopback."""
        with contextlib.suppress(OSError), self._open.holding(client):
            if destination := self._policy.loopback(port):
                with self.connect(self._resolve(destination.host), port) as server:
                    relay(client, server)

    @property
    def has_refusals(self) -> bool:
        return bool(self._refusals)

    def refusals(self) -> list[str]:
        """A sentence for each refusal since the last look. Hosts that the user declined may be asked about again."""
        refusals, self._refusals = self._refusals, {}
        self._declined.clear()
        return list(refusals)

    def close(self) -> None:
        self._open.close()

    def admit(self, destination: Destination, by_name: bool = False) -> list[Address]:
        """The addresses that may be connected to. Raises Refused, or OSError for an unknown name.

        A name is looked up only once it is allowed, since a look-up carries data out too. With `by_name` the host's own
        proxy will look it up again, and may know names that this machine does not.
        """
        reach = self._policy.reach(destination) or self._ask(destination)
        if reach is None:
            raise self._refusal(destination, "it is not on the allow list")
        if by_name and reach is Reach.ANY:
            return []
        try:
            found = self._resolve(destination.host)
        except OSError:
            if by_name and "." in destination.host and not destination.host.endswith(".localhost"):
                return []
            raise
        allowed = [address for address in found if reach.covers(address)]
        if not allowed or (by_name and allowed != found):
            raise self._refusal(destination, "its address is not public, so it needs an exact entry")
        return allowed

    @contextlib.contextmanager
    def connect(self, candidates: list[Address], port: int) -> Iterator[socket.socket]:
        """A connection to the first of the addresses that answers."""
        for address in candidates:
            last = address == candidates[-1]
            try:
                server = _dial(address, port, _CONNECT_TIMEOUT if last else _FALLBACK_TIMEOUT)
                break
            except OSError:
                if last:
                    raise
        with self._open.holding(server):
            server.settimeout(None)
            server.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            send_at_once(server)
            yield server

    def _ask(self, destination: Destination) -> Reach | None:
        if self._on_new_host is None:
            return None
        entry = entry_for(*destination)
        if entry not in self._approved:
            with self._asking:
                if entry not in self._approved and entry not in self._declined:
                    try:
                        approved = self._on_new_host(*destination)
                    except Exception as error:
                        raise self._refusal(destination, f"asking the user raised {type(error).__name__}") from error
                    (self._approved if approved else self._declined).add(entry)
        if entry not in self._approved:
            return None
        return Reach.ANY if addresses.literal(destination.host) else Reach.NOT_LINK_LOCAL

    def _refusal(self, destination: Destination, reason: str) -> Refused:
        entry = entry_for(*destination)
        sentence = (
            f"hutch refused a connection to {destination}: {reason}. "
            f"The user can allow it with --allow {entry} or network=['{entry}']."
        )
        full = len(self._refusals) >= _MAX_REFUSALS and sentence not in self._refusals
        self._refusals["More connections were refused." if full else sentence] = None
        return Refused(sentence)


def _dial(address: Address, port: int, timeout: float) -> socket.socket:
    """As `socket.create_connection`, less its costly look-up of what is already an address."""
    server = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    try:
        server.settimeout(timeout)
        server.connect((str(address), port))
    except OSError:
        server.close()
        raise
    return server
