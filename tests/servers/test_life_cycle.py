"""Stopping, restarting and replicas."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

from hutch import Computer
from hutch.core import named
from hutch.core.records import NamedComputer
from hutch.servers.fleet import Fleet
from tests.helpers import eventually
from tests.servers.server import Server, events_of


def test_a_stop_lets_short_calls_finish_and_computers_are_found_again(hutch_home):
    with Server(hutch_home) as first, ThreadPoolExecutor() as threads:
        computer = first.create(name="kept")
        first.shell(computer, "a=1")
        first.execute(7, "x = 2", "python")
        endless = threads.submit(first.http.post, f"{computer}/shell", json={"command": "touch 1; sleep 99"})
        short = threads.submit(first.http.post, f"{computer}/exec", json={"argv": ["sh", "-c", "touch 2; sleep 2"]})
        eventually(lambda: len(first.http.get(f"{computer}/files/list").json()) == 2)
        assert first.stop() == 0
        assert (short.result().json()["ok"], endless.result().status_code) == (True, 503)

        with Server(hutch_home) as second:
            assert [each["name"] for each in second.http.get("/v1/computers").json()] == ["kept"]
            assert second.shell(computer, "echo $a", timeout=10)["stdout"] == "1\n"
            assert second.execute(7, "print(x)", "python").json()["message"].strip() == "2"
            assert second.stop(signal.SIGINT) == 0


def test_a_stop_gives_streams_and_mcp_calls_their_time_and_a_last_word(hutch_home):
    with Server(hutch_home) as server, ThreadPoolExecutor() as threads, ExitStack() as stack:
        computer = server.create(name="c")

        def stream(*argv):
            body = {"argv": argv, "stream": True}
            return events_of(stack.enter_context(server.http.stream("POST", f"{computer}/exec", json=body)))

        def over_mcp(tool, **arguments):
            call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
            return threads.submit(server.http.post, "/mcp/c", json=call, headers={"Accept": "*/*"})

        endless, unread = stream("sleep", "99"), stream("yes")
        next(unread)
        short = over_mcp("shell", command="touch 1; sleep 2; echo finished")
        long = over_mcp("python", code="import time; open('2', 'w'); time.sleep(99)")
        eventually(lambda: len(server.http.get(f"{computer}/files/list").json()) == 2)
        assert server.stop() == 0
        assert "finished" in short.result().text
        assert [name for name, _ in endless] == ["error"]
        assert "stopping" in long.result().text


def test_replicas_share_computers_and_the_cap(hutch_home):
    with Server(hutch_home, "--max-computers", 2) as one, Server(hutch_home, "--max-computers", 2) as two:
        computer = one.create()
        job = two.http.post(f"{computer}/jobs", json={"command": "echo hi"}).json()["id"]
        assert one.http.post(f"{computer}/jobs/{job}/read?wait=10").json()["output"] == "hi\n"
        counts = [server.execute(1, "echo $((++n))").json()["message"].strip() for server in (one, two, one)]
        assert counts == ["1", "2", "3"]
        assert one.execute(2, "true").status_code == two.execute(2, "true").status_code == 429
        two.http.delete(computer)
        assert one.http.get(computer).status_code == 404
        one.stop(signal.SIGKILL)
        assert two.execute(1, "echo $n").json()["message"].strip() == "3"


def test_a_server_does_not_serve_computers_from_one_with_wider_bounds(hutch_home, tmp_path):
    with (
        Computer(name="served-networked", backend="local", network=["example.com"]),
        Computer(tmp_path, name="served-staged", backend="local"),
        Server(hutch_home) as tight,
    ):
        for name, option in ("networked", "network"), ("staged", "workdir"):
            reply = tight.http.post(f"/v1/computers/{name}/shell", json={"command": "true"})
            assert (reply.status_code, option in reply.text) == (409, True)
            assert tight.http.delete(f"/v1/computers/{name}").status_code == 204


def test_every_backend_can_be_served(hutch_home, backend_options, tmp_path):
    if not isinstance(backend_options["backend"], str):
        pytest.skip("the command line takes backends by name")
    flags = [f"--{key}={value}" for key, value in backend_options.items()]
    with Server(hutch_home, *flags, "--workdir", tmp_path, "--live") as server:
        assert server.execute(1, "touch made; echo token=$HUTCH_TOKEN").json() == {"message": "token=\n"}
        assert (tmp_path / "made").exists()


def test_an_idle_conversation_makes_room_and_is_told_what_it_lost(hutch_home):
    with Server(hutch_home, "--idle-timeout", 1, "--max-computers", 1) as server:
        server.execute(1, "a=1")
        eventually(lambda: not named.running())
        assert server.execute(2, "true").is_success
        eventually(lambda: not named.running())
        message = server.execute(1, "echo a=$a.").json()["message"]
        assert "a=." in message and "gone" in message


def test_a_computer_that_ends_as_it_is_attached_still_gets_the_operators_options(monkeypatch):
    with closing(Fleet({"backend": "local", "env": {"A": "1"}}, [], 2, print)) as fleet:
        monkeypatch.setattr(fleet, "running", lambda but: [NamedComputer("served-a", "local", None, 0)])
        assert fleet.ensure("served-a").shell("echo $A").stdout == "1\n"
