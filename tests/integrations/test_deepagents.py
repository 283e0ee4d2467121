import asyncio

import pytest

from hutch import Computer
from tests.helpers import count_inside, eventually
from tests.integrations.models import Messages, calling
from tests.integrations.support import (
    despite_langchains_old_fixture,
    on_each_backend,
    options_without_root,
    own_home,
    require,
)

require("deepagents", "langchain_tests")

from deepagents import create_deep_agent
from langchain_anthropic import ChatAnthropic
from langchain_tests.integration_tests import SandboxIntegrationTests

from hutch.integrations.deepagents import HutchSandbox, NativeHutchSandbox


@despite_langchains_old_fixture
@on_each_backend
@pytest.mark.anyio
class TestLangChainSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls, hutch_backend, tmp_path_factory):
        options = options_without_root(hutch_backend, tmp_path_factory.mktemp("image"))
        with own_home(tmp_path_factory.mktemp("home")), Computer(**options) as pc:
            yield HutchSandbox(pc)

    @pytest.fixture(autouse=True)
    def _each_test_has_a_sandbox(self, sandbox):
        """The check that no test is overridden asks for none, and could not be run for each backend."""


def test_a_deep_agent_works_in_the_computer(pc):
    script = [
        calling("write_file", file_path="/workspace/a.py", content="print(6 * 7)"),
        calling("execute", command="python3 a.py"),
        "Done.",
    ]
    with Messages(script) as server:
        model = ChatAnthropic(model="mock", base_url=server.url, api_key="none")
        create_deep_agent(model, backend=HutchSandbox(pc)).invoke({"messages": "Multiply."})
    assert server.requests[-1]["messages"][-1]["content"][0]["content"].startswith("42\n")
    assert pc.files.read("a.py") == b"print(6 * 7)"


def test_a_long_command_arrives_whole_and_both_streams_keep_their_order(pc):
    sandbox = HutchSandbox(pc)
    assert sandbox.execute(f"printf {'x' * 300_000} | wc -c").output == "300000\n"
    response = sandbox.execute("echo a; echo b >&2; cat; echo c; exit 3")
    assert (response.output, response.exit_code) == ("a\nb\nc\n", 3)


def test_failures_reach_the_model_as_text(make_computer):
    sandbox = HutchSandbox(make_computer(timeout=0.3, max_output=1024))
    sandbox.execute("true", timeout=30)  # the shell's start is no part of the 0.3 s
    response = sandbox.execute("echo early; sleep 30")
    assert response.exit_code == 124 and "early" in response.output and "timeout of 0.3 s" in response.output
    assert sandbox.execute("sleep 0.5", timeout=0).exit_code == 0
    assert sandbox.execute("seq 10000", timeout=30).truncated
    assert "NUL" in sandbox.execute("echo a\0b").output
    assert [each.error for each in sandbox.upload_files([("/tmp/a\0", b""), ("/tmp/a", b"")])] == ["invalid_path", None]


@pytest.mark.anyio
async def test_the_two_classes_differ_in_write_and_glob(pc):
    async def glob(sandbox, *arguments):
        return [match["path"] for match in (await sandbox.aglob(*arguments)).matches]

    pc.shell("mkdir sub .hidden; echo old > sub/a")
    standard, native = HutchSandbox(pc), NativeHutchSandbox(pc)
    assert await glob(standard, "*", "/workspace/") == ["sub", "sub/a"]
    assert await glob(native, "*", "/workspace") == ["/workspace/sub/a"]
    assert "already exists" in (await standard.awrite("/workspace/sub/a", "new")).error
    assert (await native.awrite("/workspace/sub/a", "new")).error is None
    assert pc.files.read("sub/a") == b"new"


@pytest.mark.anyio
async def test_cancelling_stops_the_command(pc):
    running = asyncio.create_task(HutchSandbox(pc).aexecute("sleep 321"))
    await asyncio.to_thread(eventually, lambda: count_inside(pc, "sleep 321"))
    running.cancel()
    await asyncio.to_thread(eventually, lambda: not count_inside(pc, "sleep 321"))
