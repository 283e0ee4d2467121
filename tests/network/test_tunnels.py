"""Connections out of a real sandbox."""

import socket

from hutch import Computer


def test_many_connections_are_open_at_once():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(20)
        address = listener.getsockname()
        with Computer(backend="local", network=[f"127.0.0.1:{address[1]}"]) as pc:
            for _ in range(2):
                pc.python(f"import socket\ninside = [socket.create_connection({address}) for _ in range(40)]")
                for outside in [listener.accept()[0] for _ in range(40)]:
                    with outside:
                        outside.sendall(b"!")
                assert pc.python("b''.join(each.recv(1) for each in inside)").value == repr(b"!" * 40)
