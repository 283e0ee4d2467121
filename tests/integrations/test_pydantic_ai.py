import asyncio
import secrets
from contextlib import suppress

import pytest
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.workspaces import Workspace, WorkspaceOutputLimitError, WorkspaceRef, WorkspaceUnavailableError
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from hutch import AsyncComputer, Computer, HutchError
from hutch.core import named
from hutch.integrations.pydantic_ai import HutchToolset, HutchWorkspace
from tests.helpers import count_inside, eventually
from tests.integrations.models import Chat, calling
from tests.integrations.support import PNG, on_each_backend, options_without_root, own_home
from tests.mock_models import Call, Say


@on_each_backend
class TestPydanticSuite(WorkspaceBackendSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def hutch_home(cls, tmp_path_factory):
        with own_home(tmp_path_factory.mktemp("home")):
            yield
            for computer in named.running():
                named.remove(computer.name)

    @pytest.fixture(scope="class")
    @classmethod
    def fresh_backend(cls, hutch_backend, hutch_home, tmp_path_factory):
        options = options_without_root(hutch_backend, tmp_path_factory.mktemp("image"))
        return lambda: HutchWorkspace(Computer(name=secrets.token_hex(4), **options))

    @pytest.fixture(scope="class")
    @classmethod
    def backend(cls, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self):
        return HutchWorkspace.attach

    @pytest.fixture
    def destroy_environment(self):
        return lambda backend: AsyncComputer(name=backend.ref.id).destroy()


def model_at(server):
    return OpenAIChatModel("mock", provider=OpenAIProvider(base_url=server.url, api_key="none"))


@pytest.mark.anyio
async def test_an_agent_uses_the_toolset_in_order_and_survives_failures(pc):
    pc.files.write("a.png", PNG)
    in_one_reply = Say(calls=[Call("shell", {"command": "sleep 0.2; echo 21 > n"}), Call("read_file", {"path": "n"})])
    failures = [calling("shell", command="false"), calling("shell", command=5), calling("shell", cmd="ls")]
    with Chat([in_one_reply, *failures, calling("read_file", path="a.png"), "Done."]) as server:
        result = await Agent(model_at(server), toolsets=[HutchToolset(pc)]).run("Go.")
    assert result.output == "Done."
    _, read, failed, mistyped, misnamed, _ = server.results()
    assert read.startswith("21\n")
    assert "exit status 1" in failed and "Nothing was run" in mistyped and "Nothing was run" in misnamed
    assert "data:image/png;base64," in server.sent_text()


@pytest.mark.anyio
async def test_cancelling_a_run_stops_its_command(pc):
    with Chat([calling("shell", command="sleep 322")]) as server:
        running = asyncio.create_task(Agent(model_at(server), toolsets=[HutchToolset(pc)]).run("Go."))
        await asyncio.to_thread(eventually, lambda: count_inside(pc, "sleep 322"), 60)
        running.cancel()
        await asyncio.to_thread(eventually, lambda: not count_inside(pc, "sleep 322"))


@pytest.mark.anyio
async def test_an_agents_own_tools_reach_the_workspace(pc):
    async def note(ctx: RunContext, text: str) -> str:
        await ctx.workspace.write_text("note.txt", text)
        return (await ctx.workspace.run(["wc", "-c", "note.txt"])).stdout

    with Chat([calling("note", text="hello"), "Done."]) as server:
        await Agent(model_at(server), tools=[note]).run("Go.", workspace=HutchWorkspace(pc))
    assert server.results() == ["5 note.txt\n"]
    assert pc.files.read("note.txt") == b"hello"


@pytest.mark.anyio
async def test_output_is_whole_or_an_error_and_only_a_given_timeout_holds(make_computer):
    workspace = HutchWorkspace(make_computer(max_output=1024, timeout=0.1))
    result = await workspace.run("sleep 0.3; printf %1000s; printf %1000s >&2", shell=True)
    assert result.stdout == result.stderr == " " * 1000
    with pytest.raises(WorkspaceOutputLimitError) as raised:
        await workspace.run(["yes"])
    assert raised.value.stdout == "y\n" * 512


@pytest.mark.anyio
async def test_the_working_directory_cannot_be_removed_through_a_link(pc):
    pc.shell("ln -s / /tmp/root; touch kept")
    with pytest.raises(ValueError, match="working directory"):
        await HutchWorkspace(pc).remove("/tmp/root/workspace")
    await HutchWorkspace(pc).remove("/tmp/root")
    assert pc.shell("ls /workspace; test -e /tmp/root").output == "kept\n"


@pytest.mark.anyio
async def test_a_loop_cannot_hide_a_link_from_realpath(pc):
    pc.shell("ln -s loop loop; ln -s /etc out")
    with suppress(OSError):
        assert await HutchWorkspace(pc).realpath("/workspace/loop/../out") == "/etc"


@pytest.mark.anyio
async def test_moving_and_copying_keep_modes(pc):
    pc.shell("echo true > a; chmod 750 a")
    workspace = Workspace(HutchWorkspace(pc))
    await workspace.copy("a", "b")
    await workspace.move("a", "c")
    assert {entry.name: entry.mode for entry in pc.files.list()} == {"b": 0o750, "c": 0o750}


@pytest.mark.anyio
async def test_a_computer_that_is_gone_is_not_replaced(pc):
    workspace = HutchWorkspace(pc)
    await workspace.run(["true"])
    pc.close()
    for each in (workspace, HutchWorkspace.attach(workspace.ref)):
        with pytest.raises(WorkspaceUnavailableError):
            await each.run(["true"])
    assert named.running() == []
    with pytest.raises(HutchError, match="'other'"):
        HutchWorkspace.attach(WorkspaceRef(provider="other", id="a"))


@pytest.mark.anyio
async def test_a_long_command_arrives_whole(pc):
    result = await HutchWorkspace(pc).run(f"cat; printf {'x' * 300_000} | wc -c", shell=True)
    assert (result.stdout, result.exit_code) == ("300000\n", 0)
