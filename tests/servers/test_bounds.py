"""What the operator allows, and what the server therefore refuses."""

import re
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from hutch import Computer
from hutch.cli.serve import serve
from hutch.cli.syntax import UsageError
from tests.servers.server import HUTCH, TOKEN, Server

PATHS = ["/v1/computers", "/v1/conversations/1/execute", "/mcp", "/mcp/name", "/openapi.json", "/nowhere"]


@pytest.mark.parametrize("path", PATHS)
def test_everything_needs_the_token(server, path):
    for credentials in b"", b"Bearer", b"Bearer wrong", b"Bearer \xe9", f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}":
        reply = server.http.post(path, headers={"Authorization": credentials})
        assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")


def test_health_needs_no_token(server):
    assert httpx2.get(f"{server.url}/health", trust_env=False).json() == {"status": "ok"}
    assert server.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "LocalHost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 421),
        ({"Host": "localhost.example"}, 421),
        ({"Host": "localhost@rebound.example"}, 421),
        ({"Origin": "https://page.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(server, headers, status):
    assert server.http.get("/v1/computers", headers=headers).status_code == status
    if status != 200:
        assert server.http.post("/mcp", headers=headers).status_code == status


def test_a_token_is_made_and_shown_and_a_name_can_be_added(hutch_home):
    with Server(hutch_home, "--server-name", "Hutch.Example", token=" \n") as server:
        token = re.search(r"token is: (\S{32,})", server.log)[1]
        assert server.http.get("/v1/computers").status_code == 401
        headers = {"Authorization": f"bearer {token}", "Host": "hutch.example:443"}
        assert server.http.get("/v1/computers", headers=headers).status_code == 200


@pytest.mark.parametrize(
    "wishes",
    [{"backend": "host"}, {"network": True}, {"memory": "64g"}, {"read": ["/"]}, {"live": True}, {"name": "../x"}],
)
def test_a_client_cannot_choose_what_is_the_operators(server, wishes):
    reply = server.http.post("/v1/computers", json=wishes)
    assert reply.status_code == 422
    assert next(iter(wishes)) in reply.json()["detail"]


def test_a_client_cannot_raise_the_timeout(server, computer):
    reply = server.http.post(f"{computer}/shell", json={"command": "true", "timeout": 61})
    assert (reply.status_code, "60 s" in reply.text) == (403, True)


def test_a_workdir_must_be_under_a_root(server, root, tmp_path):
    (root / "way-out").symlink_to(tmp_path)
    (root / ".ssh").mkdir()
    (sibling := root.with_name(root.name + "-2")).mkdir()
    for path in tmp_path, tmp_path / "missing", root / "way-out", root / "..", sibling, root / ".ssh":
        assert server.http.post("/v1/computers", json={"workdir": str(path)}).status_code == 403, path


def test_what_is_hidden_in_a_root_stays_hidden_further_down(server, root):
    (root / ".docker").mkdir()
    (root / ".docker/config.json").write_text("made-up password")
    assert "password" not in server.shell(server.create(workdir=str(root / ".docker")), "cat config.json")["output"]


def test_large_bodies_are_refused(server, computer):
    large = b" " * (2 * 2**20 + 1)
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    for method, path in ("PUT", f"{computer}/files?path=a"), ("POST", f"{computer}/shell"), ("POST", "/mcp"):
        for content in large, iter([large[:9], large[9:]]):  # with a declared length, and without
            reply = server.http.request(method, path, content=content, headers=headers)
            assert (reply.status_code, "2 MiB" in reply.text) == (413, True), path
    assert server.shell(computer, "ls")["stdout"] == ""


def test_endless_headers_are_cut_off_before_any_token(server):
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2])), timeout=30) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nX: " + b"x" * 100_000)
        assert connection.recv(12) == b"HTTP/1.1 400"


def test_json_sent_as_a_form_gets_a_reason(server, computer):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert "Content-Type" in server.http.post(f"{computer}/shell", content='{"command": "ls"}', headers=form).text


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[" * 100_000, b'{"command": "\\ud800"}', b'{"command": "\\u0000"}', b'{"\\ud800": 1}', b"\xff"],
)
def test_a_malformed_body_gets_a_reason(server, computer, body):
    reply = server.http.post(f"{computer}/shell", content=body, headers={"Content-Type": "application/json"})
    assert reply.status_code in (400, 422)
    assert reply.json()["detail"]


def test_a_mistake_in_json_is_located(server, computer):
    reply = server.http.post(f"{computer}/shell", content='"a\nb"', headers={"Content-Type": "application/json"})
    assert "character 2: Invalid control character" in reply.text


def test_an_empty_address_does_not_stand_for_every_interface():
    with pytest.raises(UsageError, match="--bind"):  # the root would stop it too, before it listens
        serve.function(0, "", (), ("/no such folder",), 1, 1, name=None)


def test_the_defaults_and_the_cap_on_computers(hutch_home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "beside-the-server").touch()
    with Server(hutch_home, "--max-computers", 2) as server, ThreadPoolExecutor(5) as threads:
        assert server.http.post("/v1/computers", json={"workdir": str(tmp_path)}).status_code == 403
        replies = list(threads.map(lambda id: server.execute(id, "ls; pwd"), range(5)))
        assert sorted(reply.status_code for reply in replies) == [200, 200, 429, 429, 429]
        first = next(id for id, reply in enumerate(replies) if reply.is_success)
        assert replies[first].json()["message"].strip() == "/workspace"
        assert server.http.post("/v1/computers").headers["retry-after"]
        assert server.execute(first, "true").is_success
        server.http.delete(f"/v1/conversations/{first}")
        assert server.http.post("/v1/computers").status_code == 201


def test_the_operators_own_computers_are_out_of_reach(server, monkeypatch):
    monkeypatch.setenv("HUTCH_HOME", str(server.home))
    with Computer(name="mine", backend="local"):
        assert server.http.get("/v1/computers/mine").status_code == 404
        assert server.http.delete("/v1/computers/mine").status_code == 404
        assert "mine" not in server.http.get("/v1/computers").text


def test_a_server_that_cannot_work_says_why_at_once(server):
    for flags, cause in (
        (["--port", server.url.rpartition(":")[2]], "in use"),
        (["--port=0", "--memory=lots"], "memory"),
    ):
        done = subprocess.run([*HUTCH, "serve", *flags], capture_output=True, text=True, timeout=60)
        assert (done.returncode, cause in done.stderr, done.stderr.count("\n")) == (1, True, 1), done.stderr
