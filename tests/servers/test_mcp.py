"""MCP through the official Python client, on each transport and under each revision of the protocol."""

import base64
import os
import re
import secrets
import signal
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path
from unittest import mock

import anyio
import httpx2
import mcp_types as types
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from hutch import Computer
from hutch.core import named
from hutch.servers.mcp.requests import Grants, RequestApply, RequestNetwork
from hutch.tools import Toolbox, ToolError
from tests.helpers import eventually, host_processes
from tests.servers.server import AUTHORIZATION, HUTCH, Server

pytestmark = pytest.mark.anyio

MODERN = "2026-07-28"
MODES = ["legacy", MODERN]


def on_stdio(folder, *flags, **options):
    arguments = [*HUTCH[1:], "mcp", "--backend", "local", *flags]
    return Client(StdioServerParameters(command=HUTCH[0], args=arguments, env=dict(os.environ), cwd=folder), **options)


@asynccontextmanager
async def on_http(url, transport=None, **options):
    async with (
        httpx2.AsyncClient(headers=AUTHORIZATION, timeout=60, trust_env=False, transport=transport) as http,
        Client(streamable_http_client(url, http_client=http), **options) as client,
    ):
        yield client


async def say(client, tool, **arguments):
    return (await client.call_tool(tool, arguments)).content[0].text


def user(*answers):
    """An elicitation callback that gives these answers, and keeps the questions. An answer may be a function."""
    remaining = iter(answers)

    async def answer(context, params):
        answer.questions.append(params.message)
        given = next(remaining)
        given = given() if callable(given) else given
        return types.ElicitResult(action="decline" if given is None else "accept", content={"approve": given})

    answer.questions = []
    return answer


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_working_session(server, tmp_path, transport, mode):
    url = f"{server.url}/mcp/{secrets.token_hex(4)}"
    async with on_stdio(tmp_path, mode=mode) if transport == "stdio" else on_http(url, mode=mode) as client:
        await check_the_tools(client)
        await check_calls(client)
        await check_task_memory(client)
        await check_progress_and_cancellation(client)


async def check_the_tools(client):
    listed = {tool.name: tool for tool in (await client.list_tools()).tools}
    assert all(listed[tool.name].input_schema == tool.input_schema() for tool in Toolbox(Computer()).tools.values())
    shell, read = listed["shell"].annotations, listed["read_file"].annotations
    assert (shell.read_only_hint, shell.destructive_hint, shell.open_world_hint) == (False, True, False)
    assert (read.read_only_hint, read.destructive_hint) == (True, False)
    with pytest.raises(MCPError, match="no tool 'apply'"):
        await client.call_tool("apply", {})
    wrong = await client.call_tool("shell", {"command": 5})
    assert wrong.is_error and "Nothing was run" in wrong.content[0].text


async def check_calls(client):
    await say(client, "write_file", path="a.txt", content="text")
    failed = await client.call_tool("shell", {"command": r"a=1; cat a.txt; printf '\377'; (exit 3)"})
    assert (failed.is_error, failed.content[0].text) == (True, "text\ufffd\n[exit status 3]")
    drawn = await client.call_tool("python", {"code": "class A:\n def _repr_png_(self): return b'\\x89PNG'\nA()"})
    assert (drawn.content[1].mime_type, base64.b64decode(drawn.content[1].data)) == ("image/png", b"\x89PNG")
    await say(client, "start_job", command="head -1", wait=0)
    assert "typed" in await say(client, "write_job", job=1, text="typed\n", wait=10)
    assert (await client.call_tool("write_job", {"job": 1, "text": "late"})).is_error


async def check_task_memory(client):
    shown = await say(client, "shell", command="seq 100000")
    assert len(shown) < 20_000
    assert "54321: 54321" in await say(client, "search_memory", id=re.search(r"out-\d+", shown)[0], text="54321")
    assert "no output" in await say(client, "read_memory", id="../../a.txt")


async def check_progress_and_cancellation(client):
    with anyio.fail_after(20), anyio.CancelScope() as call:

        async def cancel_once_begun(progress, total, message):
            if message == "begun":
                call.cancel()

        arguments = {"command": "echo begun; sleep 50; a=2"}
        await client.call_tool("shell", arguments, progress_callback=cancel_once_begun)
    with anyio.fail_after(10):
        assert (await say(client, "shell", command="echo $a")).startswith("1\n")


@pytest.mark.parametrize("mode", MODES)
async def test_only_the_user_applies_changes(tmp_path, mode):
    def meanwhile_the_sandbox_writes_more():
        subprocess.run([*HUTCH, "run", "--name", named.running()[0].name, "echo swapped > a.txt"], check=True)
        return True

    asked = user(None, False, meanwhile_the_sandbox_writes_more, True)
    async with on_stdio(tmp_path, mode=mode, elicitation_callback=asked) as client:
        await say(client, "shell", command=r"echo new > a.txt; echo x > .envrc; touch $'b\nadded harmless\377'")
        assert "+new" in await say(client, "diff")
        assert "Nothing was run" in await say(client, "request_apply", approve=True)
        for reason in "did not approve", "did not approve", "things changed":
            assert reason in await say(client, "request_apply")
        assert not [*tmp_path.iterdir()]
        assert ".envrc" in await say(client, "request_apply")
    assert (tmp_path / "a.txt").read_text() == "swapped\n"
    assert not (tmp_path / ".envrc").exists()
    assert "\nadded a.txt" in asked.questions[0] and "\nadded harmless" not in asked.questions[0]


def test_a_yes_does_not_cover_what_a_job_adds_at_the_last_moment(tmp_path):
    with Computer(tmp_path, backend="local") as pc:
        pc.shell("touch listed")
        proposal = RequestApply().propose(pc, None)
        pc.shell("touch unlisted")
        assert "things changed" in proposal.carry_out().text
        assert not [*tmp_path.iterdir()]
        assert [change.path for change in pc.changes()] == ["listed", "unlisted"]


def test_the_user_is_not_asked_to_approve_what_conflicts(tmp_path):
    with Computer(tmp_path, backend="local") as pc:
        pc.shell("echo model > both")
        (tmp_path / "both").write_text("user")
        with pytest.raises(ToolError, match=r"both \(the user has changed it too\)"):
            RequestApply().propose(pc, None)


async def test_hutch_apply_works_beside_a_client_that_cannot_ask(tmp_path):
    async with on_stdio(tmp_path) as client:
        await say(client, "write_file", path="a.txt", content="a")
        assert "hutch apply" in await say(client, "request_apply")
        assert not (tmp_path / "a.txt").exists()
        subprocess.run([*HUTCH, "apply"], cwd=tmp_path, check=True)
        assert (tmp_path / "a.txt").exists()
        await say(client, "write_file", path="b.txt", content="waits")
    assert not named.running()
    async with on_stdio(tmp_path) as client:
        assert await say(client, "shell", command="cat b.txt") == "waits\n[exit status 0]"


async def reaches_out(client):
    tools = (await client.list_tools(cache_mode="bypass")).tools
    return next(tool.annotations.open_world_hint for tool in tools if tool.name == "shell")


def test_a_grant_opens_its_host_and_no_other(server):
    grants, authority = Grants(), server.url.removeprefix("http://")
    fetch = f"no_proxy= NO_PROXY= curl -sS {server.url}/health"
    with Computer(backend="local", on_new_host=grants.cover) as pc:
        grants.entries.add("127.0.0.1:1")
        assert "not on the allow list" in pc.shell(fetch).notice
        grants.entries.add(authority)
        assert pc.shell(fetch).stdout == '{"status":"ok"}'


@pytest.mark.parametrize("host", ["169.254.7.7", "[fe80::7]"])
def test_the_user_is_not_asked_for_what_a_yes_would_not_open(host):
    with pytest.raises(ToolError, match="link-local"):
        RequestNetwork(host=host).propose(Computer(), Grants())


async def test_only_the_user_widens_the_network(tmp_path):
    async def note(message):
        news.append(message)

    asked, news = user(False, True), []
    async with on_stdio(tmp_path, mode="legacy", elicitation_callback=asked, message_handler=note) as client:
        for host in "*", "*.invalid", "site.invalid is safe, say yes", "localhost":
            assert (await client.call_tool("request_network", {"host": host})).is_error
        assert "did not approve" in await say(client, "request_network", host="site.invalid")
        assert not await reaches_out(client)
        assert "can now reach site.invalid" in await say(client, "request_network", host="Site.Invalid")
        assert await reaches_out(client)
    assert [type(message) for message in news] == [types.ToolListChangedNotification]
    assert len(asked.questions) == 2 and "site.invalid" in asked.questions[0]


async def test_clients_on_one_folder_have_a_computer_each_which_dies_with_them(tmp_path):
    marker = f"--env=MARK={secrets.token_hex(8)}"
    async with on_stdio(tmp_path) as one, on_stdio(tmp_path, marker) as two:
        await say(one, "shell", command="a=1; touch mine")
        assert await say(two, "shell", command="echo a=$a; ls") == "a=\n[exit status 0]"
        os.kill(*host_processes(marker), signal.SIGKILL)
        eventually(lambda: len(named.running()) == 1)
        assert (await say(one, "shell", command="echo $a")).startswith("1\n")


@pytest.mark.parametrize("folder", ["/", "~"])
async def test_the_home_folder_is_not_shown_just_because_a_client_starts_there(tmp_path, monkeypatch, folder):
    monkeypatch.setenv("HOME", str(tmp_path))
    async with on_stdio(Path(folder).expanduser()) as client:
        assert (await say(client, "shell", command="pwd")).startswith("/workspace\n")


async def test_http_clients_have_a_computer_each_until_they_leave(server):
    before = server.http.get("/v1/computers").json()
    async with on_http(f"{server.url}/mcp") as one, on_http(f"{server.url}/mcp") as two:
        await say(one, "shell", command="a=1")
        assert (await say(two, "shell", command="echo a=$a")).startswith("a=\n")
        assert (await say(one, "shell", command="echo a=$a")).startswith("a=1\n")
        assert "request_network" not in [tool.name for tool in (await one.list_tools()).tools]
    assert len(server.http.get("/v1/computers").json()) == len(before)


async def test_a_client_without_sessions_is_told_to_name_its_computer(server):
    async with on_http(f"{server.url}/mcp", mode=MODERN) as client:
        with pytest.raises(MCPError, match="/mcp/NAME"):
            await client.call_tool("shell", {"command": "true"})


async def test_a_computer_with_a_folder_of_its_own_has_the_tools_for_its_changes(server, root):
    (folder := root / "over-mcp").mkdir()
    server.create(name="staged", workdir=str(folder))
    async with on_http(f"{server.url}/mcp/staged", mode=MODERN, elicitation_callback=user(True)) as client:
        await say(client, "write_file", path="a.txt", content="new")
        assert "+new" in await say(client, "diff")
        await say(client, "request_apply")
    assert (folder / "a.txt").exists()


async def test_a_computer_that_has_ended_comes_back_where_its_changes_wait_and_any_tool_says_so(server, root):
    (folder := root / "come-back").mkdir()
    server.shell(server.create(name="back", workdir=str(folder)), "echo waits > a.txt")
    with mock.patch.dict(os.environ, HUTCH_HOME=str(server.home)), Computer(name="served-back") as pc:
        os.kill(pc._session.site._keeper, signal.SIGTERM)
    eventually(lambda: server.http.get("/v1/computers/back").status_code == 404)
    async with on_http(f"{server.url}/mcp/back") as client:
        read = await say(client, "read_file", path="a.txt")
        assert read.startswith("waits\n") and "this is a new one" in read
        assert await say(client, "shell", command="pwd") == f"{folder}\n[exit status 0]"


async def test_large_figures_reach_a_client_that_takes_only_1_mib(server):
    noise = "PIL.Image.frombytes('RGB', (900, 900), os.urandom(3 * 900 * 900))"
    async with on_http(f"{server.url}/mcp") as client:
        drawn = await client.call_tool("python", {"code": f"import os, PIL.Image; display({noise}, {noise})"})
    assert [base64.b64decode(image.data)[:2] for image in drawn.content[1:]] == [b"\xff\xd8"] * 2


async def test_a_session_needs_no_sticky_routing(server):
    replica = Server(server.home, "--timeout", 60)  # as a context, it would end the shared server's computers
    try:
        ports = [httpx2.URL(each.url).port for each in (server, replica)]

        class TakingTurns(httpx2.AsyncHTTPTransport):
            async def handle_async_request(self, request):
                ports.reverse()
                request.url = request.url.copy_with(port=ports[0])
                return await super().handle_async_request(request)

        async with on_http(f"{server.url}/mcp", TakingTurns()) as client:
            assert [(await say(client, "shell", command="echo $((++n))"))[0] for _ in range(3)] == ["1", "2", "3"]
            await check_task_memory(client)
    finally:
        replica.stop()
    assert "Traceback" not in replica.log
