"""The socket that spares a container's stream its way through the engine."""

import os
import signal
from contextlib import contextmanager

from hutch.backends import container
from hutch.backends.container.shortcut import INSIDE
from hutch.home import state_dir
from tests.backends.containers import on_docker, on_each_engine

KNOCK = f"import socket; socket.socket(socket.AF_UNIX).connect({INSIDE!r})"


@contextmanager
def client_stopped(pc):
    client = pc._session.site._sandbox.process.pid
    os.kill(client, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(client, signal.SIGCONT)


@on_each_engine
def test_calls_go_past_the_engine_and_no_code_can_follow(make_computer):
    pc = make_computer().start()
    with client_stopped(pc):
        assert "ConnectionRefusedError" in pc.python(KNOCK).stderr
        assert "Read-only" in pc.shell(f"chmod 4777 {INSIDE}").stderr
    pc.close()
    assert not os.listdir(state_dir("shortcuts"))


@on_each_engine
def test_an_engine_that_cannot_mount_it_relays_and_is_not_asked_again(make_computer, wrap_engine, monkeypatch):
    monkeypatch.setattr(container, "_out_of_reach", set())
    log = wrap_engine('set -- "${@/shortcuts/elsewhere}"')
    for pc in make_computer(), make_computer():
        assert pc.shell(f"test -e {INSIDE} || head -c 3000000 /dev/zero | wc -c").stdout == "3000000\n"
    assert log.read_text().count(INSIDE) == 1
    assert not os.listdir(state_dir("shortcuts"))


@on_docker
def test_a_mount_that_takes_no_connection_leaves_the_stream_with_the_engine(make_computer, wrap_engine):
    wrap_engine('set -- "${@/src=*shortcut-*,dst/src=/dev/null,dst}"')
    assert make_computer().shell(f"test -c {INSIDE} && echo relayed").stdout == "relayed\n"
