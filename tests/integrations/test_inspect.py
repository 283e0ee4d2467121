import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hutch import HutchError
from tests import engines
from tests.helpers import make_wheel
from tests.integrations.models import Chat, calling
from tests.integrations.support import EXAMPLES, options_for, require

require("inspect_ai")

from inspect_ai import Task, eval_async
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.model import get_model
from inspect_ai.solver import generate, use_tools
from inspect_ai.tool import bash, python, text_editor
from inspect_ai.util import OutputLimitExceededError, SandboxEnvironmentSpec, SandboxUserUnsupportedError
from inspect_ai.util._sandbox.limits import override_max_exec_output_size

from hutch.integrations.inspect import HutchConfig, HutchSandboxEnvironment

MODEL = "openai-api/mock/mock"
GUARDED = """
import atexit, runpy, sys
from tests.integrations.offline import Guard
guard = Guard(active=True)
atexit.register(lambda: print("attempts:", guard.attempts))
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def serve(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("MOCK_API_KEY", "none")
    with contextlib.ExitStack() as stack:

        def start(script, **options):
            server = stack.enter_context(Chat(script, **options))
            monkeypatch.setenv("MOCK_BASE_URL", server.url)
            return server

        yield start


@contextlib.asynccontextmanager
async def sandbox_for(config):
    environments = await HutchSandboxEnvironment.sample_init("test", config, {})
    try:
        yield environments["default"]
    finally:
        await HutchSandboxEnvironment.sample_cleanup("test", config, environments, interrupted=False)


def test_the_inspect_command_finds_the_provider_and_runs_the_example(serve, tmp_path):
    def count_then_answer(request):
        last = request["messages"][-1]
        if last["role"] == "tool":
            return last["content"]
        return calling("bash", command=f"ls; wc -l < {re.search(r'[a-z]+.txt', last['content'])[0]}")

    serve([count_then_answer], repeat_last=True)
    (tmp_path / "task.py").write_text((EXAMPLES / "inspect_task.py").read_text())
    command = [Path(sys.executable).with_name("inspect"), "eval", "task.py", "--model", MODEL, "--display", "none"]
    environment = {**os.environ, "PYTHONPATH": str(EXAMPLES.parent)}
    done = subprocess.run([sys.executable, "-c", GUARDED, *command], env=environment, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "attempts: []"), done.stderr
    log = read_eval_log(str(next(tmp_path.glob("logs/*.eval"))))
    assert log.status == "success", log.error
    assert log.results.scores[0].metrics["accuracy"].value == 1
    assert [sample.output.completion.split() for sample in log.samples] == [["short.txt", "17"], ["long.txt", "342"]]


@pytest.mark.anyio
@pytest.mark.parametrize("backend", ["local", "docker"])
async def test_a_configured_task_with_setup_and_inspects_injected_tools(serve, backend):
    server = serve(
        [
            calling("text_editor", command="str_replace", path="/workspace/a", old_str="old", new_str="new"),
            calling("bash", command="cat a"),
            "Done.",
        ]
    )
    config = HutchConfig(**options_for(backend), env={"WORD": "old"}, memory="1g")
    task = Task(
        [Sample("Edit.", setup='#!/bin/sh\necho "$WORD" > a')],
        solver=[use_tools(text_editor(), bash()), generate()],
        sandbox=SandboxEnvironmentSpec("hutch", config),
    )
    [log] = await eval_async(task, model=get_model(MODEL, memoize=False), max_retries=0)
    assert log.status == "success", log.error
    assert server.results()[-1] == "new\n"
    assert read_eval_log(log.location).eval.sandbox.config == config


@pytest.mark.anyio
async def test_inspects_tools_find_the_requirements_and_outlive_a_nul(serve, tmp_path):
    in_bash = [calling("bash", command=command) for command in ("echo \0", "tiny")]
    server = serve([*in_bash, calling("python", code="import tiny; print(tiny.VALUE)"), "Done."])
    config = HutchConfig(backend="local", requirements=("--no-index", str(make_wheel(tmp_path))))
    solver = [use_tools(bash(), python()), generate()]
    task = Task([Sample("Go.")], solver=solver, sandbox=SandboxEnvironmentSpec("hutch", config))
    [log] = await eval_async(task, model=get_model(MODEL, memoize=False), max_retries=0)
    assert log.status == "success", log.error
    refused, ran, imported = server.results()
    assert "null byte" in refused and (ran, imported) == ("tiny ran\n", "7\n")


@pytest.mark.anyio
async def test_text_names_a_dockerfile_or_an_image(tmp_path):
    engines.container_options("docker")
    (tmp_path / "Dockerfile").write_text(f"FROM {engines.DEFAULT}\nWORKDIR /app\nRUN echo built > mark\n")
    async with sandbox_for(str(tmp_path / "Dockerfile")) as sandbox:
        assert await sandbox.read_file("mark") == "built\n"
        assert (await sandbox.exec(["pwd"])).stdout == "/app\n"
    async with sandbox_for(engines.PYTHONS["3.10"]) as sandbox:
        assert (await sandbox.exec(["python3", "-V"])).stdout.startswith("Python 3.10")


@pytest.mark.anyio
async def test_what_cannot_be_honoured_is_refused():
    with pytest.raises(HutchError, match="Compose"):
        await HutchSandboxEnvironment.sample_init("test", "compose.yaml", {})
    with pytest.raises(SandboxUserUnsupportedError):
        await HutchSandboxEnvironment.sample_init("test", HutchConfig(backend="local", user="4567"), {})


@pytest.mark.anyio
async def test_inspects_output_limit_holds_and_not_hutchs():
    async with sandbox_for(HutchConfig(backend="local")) as sandbox:
        assert (await sandbox.exec(["head", "-c", "6000000", "/dev/zero"])).stdout == "\0" * 6_000_000
        with override_max_exec_output_size(100), pytest.raises(OutputLimitExceededError) as raised:
            await sandbox.exec(["yes"])
    assert raised.value.truncated_output == "y\n" * 50
    assert not sandbox.computer.running
