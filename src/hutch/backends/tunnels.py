"""A sandbox's network: connections that come out over the stream to the host's proxy, and ports that are exposed."""

import itertools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from hutch.backends.base import Backend, Plan
from hutch.errors import HutchError, StartError
from hutch.guest import wire
from hutch.network.workers import in_background
from hutch.options import Options
from hutch.stream.link import Channel, Link, request
from hutch.stream.steps import run

if TYPE_CHECKING:
    from hutch.network.exposure import Exposure
    from hutch.network.gateway import Gateway

MAX_CONNECTIONS = 256
_STANDING_BY = 4
_FIRST_PROXY_PORT = 31280
_FOREVER = float("inf")


class Connection:
    """A TCP connection in the sandbox, with the manners of a socket."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._unread = b""
        self._ended = False

    def recv(self, size: int) -> bytes:
        if not (self._unread or self._ended):
            try:
                kind, data = run(self._channel.receive(wire.DATA, wire.EOF, wire.DONE, timeout=_FOREVER))
            except HutchError as error:
                raise ConnectionResetError(str(error)) from None
            self._unread, self._ended = data, kind != wire.DATA or not data
        data, self._unread = self._unread[:size], self._unread[size:]
        return data

    def sendall(self, data: bytes) -> None:
        for piece in wire.pieces(data):
            if not run(self._channel.send(wire.DATA, piece, timeout=_FOREVER)):
                raise BrokenPipeError("the sandbox closed the connection")

    def shutdown(self, how: int) -> None:
        self._channel.post(wire.EOF)

    def close(self) -> None:
        self._channel.post(wire.EOF)
        self._channel.close()


class Reception:
    """Keeps a few channels open ahead, each with its thread, so that a new connection waits for no round trip."""

    def __init__(self, link: Link, host: int, serve: Callable[[int, Connection], None]) -> None:
        self._link = link
        self._request = request("tunnels.accept", host=host)
        self._serve = serve
        self._room = threading.Semaphore(MAX_CONNECTIONS)
        self._lock = threading.Lock()
        self._waiting = 0

    def stand_by(self) -> None:
        with self._lock:
            missing, self._waiting = _STANDING_BY - self._waiting, _STANDING_BY
        for _ in range(missing):
            in_background(self._serve_next)

    def _serve_next(self) -> None:
        with self._room, self._link.open(self._request) as channel:
            try:
                port = channel.decode(int, run(channel.receive(wire.DATA, timeout=_FOREVER))[1])
            except (HutchError, OSError):  # The computer has ended.
                return
            with self._lock:
                self._waiting -= 1
            if not self._waiting:  # Else it is left until afterwards, when it holds up nobody.
                self.stand_by()
            self._serve(port, Connection(channel))
        self.stand_by()


class Network:
    def __init__(self, options: Options, backend: Backend) -> None:
        self._backend = backend
        self._open = options.network is not False
        self._gateway: Gateway | None = None
        self._link: Link | None = None
        self._exposures: dict[int, Exposure] = {}
        self._ports: list[int] = []
        may_ask = options.on_new_host is not None and "network" not in options.given
        if options.network is not True and (options.network is not False or may_ask):
            from hutch.network import gateway
            from hutch.network.policy import Policy

            policy = Policy.parse(options.network or ())
            self._gateway = gateway.Gateway(policy, options.on_new_host)
            proxy_port = next(port for port in itertools.count(_FIRST_PROXY_PORT) if port not in policy.loopback_ports)
            self._ports = [proxy_port, *policy.loopback_ports]

    def prepare(self, plan: Plan) -> None:
        if self._backend.isolated and (self._open or self._gateway):
            from hutch.network.environment import ca_bundle, sandbox_environment

            path, authorities = f"{self._backend.own_folder}/ca.pem", ca_bundle()
            if authorities:
                plan.files[path] = 0o644, authorities
            plan.env |= sandbox_environment(self._ports[0] if self._ports else None, path if authorities else None)
            plan.ports = self._ports

    def attach(self, link: Link) -> None:
        self._link = link
        if self._gateway:
            channel = link.open(request("tunnels.listen", ports=self._ports))
            try:
                host = channel.decode(int, run(channel.receive(wire.DATA))[1])
            except HutchError as error:
                raise StartError(str(error)) from None
            Reception(link, host, self._serve).stand_by()

    def _serve(self, port: int, connection: Connection) -> None:
        assert self._gateway
        if port == self._ports[0]:
            self._gateway.serve_proxy(connection)
        else:
            self._gateway.serve_loopback(port, connection)

    @property
    def has_refusals(self) -> bool:
        return self._gateway is not None and self._gateway.has_refusals

    def refusals(self) -> list[str]:
        return self._gateway.refusals() if self._gateway else []

    def expose(self, port: int) -> int:
        from hutch.network.exposure import Exposure

        def connect() -> Connection:
            assert self._link
            channel = self._link.open(request("tunnels.connect", port=port))
            run(channel.receive(wire.DATA))
            return Connection(channel)

        if port not in self._exposures:
            self._exposures[port] = Exposure(connect)
        return self._exposures[port].port

    def close(self) -> None:
        while self._exposures:
            self._exposures.popitem()[1].close()
        if self._gateway:
            self._gateway.close()
