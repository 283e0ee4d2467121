"""The HTTP proxy that programs in a sandbox speak to: CONNECT for tunnels, and plain requests with a full URL.

Every request is checked, also on a connection that is used again. Plain requests are parsed and written anew, so the
server cannot see a second request where the proxy saw one.
"""

import contextlib
import re
import socket
from collections.abc import Iterator
from typing import NamedTuple

import h11

from hutch.network.addresses import Destination, canonical_host, join_authority, resolve, split_authority
from hutch.network.gateway import Gateway, Refused
from hutch.network.policy import WEB_PORTS
from hutch.network.streams import CHUNK, Stream, relay
from hutch.network.upstream import Upstream, upstream_for

Headers = list[tuple[bytes, bytes]]

_MAX_HEAD = 64 * 1024
_SILENCE_TIMEOUT = 900.0  # seconds; a client that gives up on a plain request goes unnoticed until then
_URL = re.compile(r"(https?)://([^/?#]*)([^#]*)", re.IGNORECASE)
_HOP_BY_HOP = {b"connection", b"keep-alive", b"proxy-authorization", b"proxy-connection", b"te", b"upgrade"}


class Target(NamedTuple):
    destination: Destination
    scheme: str
    path: str

    @property
    def authority(self) -> str:
        host, port = self.destination
        return join_authority(host, None if port == WEB_PORTS[self.scheme] else port)


def parse_target(method: bytes, text: str) -> Target:
    """Where a request leads. Raises ValueError."""
    if method == b"CONNECT":
        scheme, authority, path = "https", text, ""
    elif url := _URL.fullmatch(text):
        scheme, authority, path = url[1].lower(), url[2].rpartition("@")[2], "/" + url[3].removeprefix("/")
    else:
        raise ValueError("it is not a full http or https URL")
    host, port = split_authority(authority)
    return Target(Destination(canonical_host(host), port or WEB_PORTS[scheme]), scheme, path)


class _Peer:
    """One side of an HTTP conversation."""

    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], stream: Stream) -> None:
        self.stream = stream
        self.http = h11.Connection(role, max_incomplete_event_size=_MAX_HEAD)

    def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(self.stream.recv(CHUNK))
        return event

    def receive_response(self) -> h11.Response:
        while isinstance(event := self.receive(), h11.InformationalResponse):
            pass
        if not isinstance(event, h11.Response):
            raise ConnectionError("it closed the connection")
        return event

    def receive_body(self) -> Iterator[h11.Event]:
        while isinstance(event := self.receive(), h11.Data):
            yield event
        yield h11.EndOfMessage()

    def send(self, *events: h11.Event) -> None:
        if data := b"".join(self.http.send(event) or b"" for event in events):
            self.stream.sendall(data)


def serve(stream: Stream, gateway: Gateway) -> None:
    """Answers the requests on one connection."""
    client = _Peer(h11.SERVER, stream)
    try:
        while isinstance(request := client.receive(), h11.Request):
            _answer(client, request, gateway)
            if client.http.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                return
            client.http.start_next_cycle()
    except h11.RemoteProtocolError as error:
        _fail(client, error.error_status_hint, "hutch's proxy could not read the request.")


def _answer(client: _Peer, request: h11.Request, gateway: Gateway) -> None:
    try:
        target = parse_target(request.method, request.target.decode())
    except ValueError as error:
        _fail(client, 400, f"hutch's proxy cannot follow the request's target: {error}.", request.method)
        return
    try:
        upstream = upstream_for(target.destination, target.scheme)
        candidates = gateway.admit(target.destination, by_name=upstream is not None)
        route = (resolve(upstream.host), upstream.port) if upstream else (candidates, target.destination.port)
        with gateway.connect(*route) as server:
            if request.method == b"CONNECT":
                _tunnel(client, server, target, upstream)
            elif target.scheme == "https":
                _forward_securely(client, request, server, target, upstream)
            else:
                _forward(client, request, server, target, upstream)
    except Refused as refusal:
        _fail(client, 403, str(refusal), request.method)
    except (OSError, h11.ProtocolError) as error:
        if client.http.their_state is h11.ERROR:
            raise
        cause = (error.strerror or error) if isinstance(error, OSError) else "its answer was not valid HTTP"
        _fail(client, 502, f"hutch could not reach {target.destination}: {cause}.", request.method)


def _tunnel(client: _Peer, server: socket.socket, target: Target, upstream: Upstream | None) -> None:
    greeting = _open_tunnel(server, target, upstream) if upstream else b""
    for _ in client.receive_body():
        pass
    with contextlib.suppress(OSError):  # From here on the connection is no longer HTTP, so nothing can be explained.
        client.stream.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n" + greeting)
        if early := client.http.trailing_data[0]:
            server.sendall(early)
        relay(client.stream, server)


def _open_tunnel(connection: socket.socket, target: Target, upstream: Upstream) -> bytes:
    """Asks the host's proxy for a tunnel, and returns what has already come through it."""
    peer, authority = _Peer(h11.CLIENT, connection), str(target.destination).encode()
    request = h11.Request(method="CONNECT", target=authority, headers=[(b"Host", authority), *upstream.headers])
    peer.send(request, h11.EndOfMessage())
    if (status := peer.receive_response().status_code) >= 300:
        raise ConnectionError(f"the host's own proxy answered {status}")
    return peer.http.trailing_data[0]


def _forward_securely(
    client: _Peer, request: h11.Request, server: socket.socket, target: Target, upstream: Upstream | None
) -> None:
    """Some clients, such as axios and BusyBox's wget, leave TLS to the proxy."""
    import ssl

    if upstream:
        _open_tunnel(server, target, upstream)
    # Wrapping takes a socket over, and the gateway must keep its own to cut the connection.
    with ssl.create_default_context().wrap_socket(server.dup(), server_hostname=target.destination.host) as secure:
        _forward(client, request, secure, target, None)


def _forward(
    client: _Peer, request: h11.Request, connection: socket.socket, target: Target, upstream: Upstream | None
) -> None:
    if upstream and request.method == b"TRACE":
        raise ConnectionError("TRACE could echo the credentials of the host's proxy")
    connection.settimeout(_SILENCE_TIMEOUT)
    server = _Peer(h11.CLIENT, connection)
    headers = [(b"Host", target.authority.encode()), *_end_to_end(request, b"host", b"expect")]
    headers += [(b"Connection", b"close"), *(upstream.headers if upstream else ())]
    path = f"http://{target.authority}{target.path}" if upstream else target.path
    server.send(h11.Request(method=request.method, target=path, headers=headers))
    if client.http.they_are_waiting_for_100_continue:
        client.send(h11.InformationalResponse(status_code=100, headers=[]))
    for event in client.receive_body():
        if server.http.our_state is not h11.ERROR:
            try:
                server.send(event)
            except ConnectionError:  # A server may answer, and hang up, before it has read an upload.
                server.http.send_failed()
    response = server.receive_response()
    client.send(h11.Response(status_code=response.status_code, reason=response.reason, headers=_end_to_end(response)))
    for event in server.receive_body():
        client.send(event)


def _end_to_end(message: h11.Request | h11.Response, *dropped: bytes) -> Headers:
    """The headers to pass on, with one account of where the body ends."""
    skipped = {*_HOP_BY_HOP, *dropped}
    for name, value in message.headers:
        if name == b"connection":
            skipped |= {option.strip() for option in value.lower().split(b",")}
    skipped -= {b"content-length", b"transfer-encoding"}
    if any(name == b"transfer-encoding" for name, _ in message.headers):
        skipped.add(b"content-length")
    return [(name, value) for name, value in message.headers.raw_items() if name.lower() not in skipped]


def _fail(client: _Peer, status: int, sentence: str, method: bytes = b"") -> None:
    """Most clients show only the status line of a failed CONNECT, so the sentence goes there as well as in the body."""
    text = " ".join(sentence.split()).encode("ascii", "replace")
    headers = [("Content-Type", "text/plain"), ("Content-Length", str(len(text) + 1)), ("Connection", "close")]
    # Once an answer has begun, hanging up is the only way left to say that it failed.
    with contextlib.suppress(h11.LocalProtocolError):
        client.send(h11.Response(status_code=status, reason=text, headers=headers))
        if method != b"HEAD":
            client.send(h11.Data(text + b"\n"))
