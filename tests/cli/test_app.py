"""Start-up, bad input, and the docs that are made from the program."""

import inspect
import os
import re
import shlex
import socket
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

from hutch import settings
from hutch.cli import help, root
from tests.cli.terminal import HUTCH, hutch

DOCS = Path(__file__).parents[2] / "docs"


def modules_loaded_by(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "hutch", *arguments], capture_output=True, input=b""
    )
    assert done.returncode == 0, done.stderr
    return set(re.findall(r"\| +([\w.]+)$", done.stderr.decode(), re.MULTILINE))


def test_the_version_reaches_a_pipe():
    assert hutch("--version").stdout == f"hutch {metadata.version('hutch')}\n"


def test_help_loads_no_command():
    ours = {name.removeprefix("hutch.") for name in modules_loaded_by("--help") if name.startswith("hutch.")}
    assert ours == {"errors", "cli", "cli.app", "cli.flags", "cli.help", "cli.root", "cli.syntax"}


def test_run_loads_nothing_for_models_or_prompts():
    loaded = modules_loaded_by("run", "true")
    assert "hutch.computer" in loaded
    assert not loaded & {
        "rich",
        "prompt_toolkit",
        "pydantic",
        "pydantic_ai",
        "xllamacpp",
        "hutch.models",
        "hutch.agent",
    }


def test_run_in_a_running_computer_loads_only_a_client():
    hutch("run", "--name", "box", "true")
    loaded = modules_loaded_by("run", "--name", "box", "true")
    assert "hutch.core.named" in loaded
    assert not loaded & {"hutch.workspace", "hutch.backends", "hutch.core.machine", "subprocess", "json"}
    assert not loaded & {"click", "dataclasses", "inspect", "hashlib", "platformdirs"}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["aply"], "hutch apply"),
        (["help"], "hutch --help"),
        (["rm", "--forget", ""], "empty"),
        (["fix the tests"], "hutch ask"),
        (["--live", "run", "true"], "goes after the command"),
        (["run"], "CODE"),
        (["run", "ls", "-l"], "in quotes"),
        (["run", "echo", "hi"], "in quotes"),
        (["ask", "explain", "ls", "-l"], "in quotes"),
        (["run", "--pyhton", "1"], "Did you mean --python?"),
        (["run", "--ho", "true"], "Did you mean --host?"),
        (["run", "true", "--name"], "--name requires"),
        (["serve", "--port", "65536"], "0 to 65535"),
        (["serve", "--root", "missing"], "missing"),
        (["run", "--workdir", "missing", "true"], "missing"),
        (["run", "--memory", "lots", "true"], "lots"),
        (["run", "--cpus", "x", "true"], "--cpus"),
        (["run", "--env", "NOT_SET_ANYWHERE", "true"], "NOT_SET_ANYWHERE"),
        (["run", "--host", "--backend", "local", "true"], "contradict"),
        (["run", "--backend", "\x1b[2J", "true"], "x1b[2"),
        (["ask"], "request is missing"),
        (["ask", "--model", "nonsense", "hi"], "nonsense"),
        (["ask", "--continue", "hi"], "no conversation"),
        (["ask", "--yes", "--confirm", "hi"], "contradict"),
        (["shell"], "needs a terminal"),
        (["diff", "nobody"], "nobody"),
        (["diff", "-C", "missing"], "missing"),
        (["discard", ""], "empty"),
        (["log", ""], "empty"),
        (["undo"], "apply"),
        (["rm", "nobody"], "nobody"),
        (["log"], "no conversation"),
    ],
)
def test_bad_input_gets_one_line(arguments, cause):
    done = hutch(*arguments)
    assert done.returncode != 0
    assert done.stdout == ""
    (line,) = done.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("{} run 'echo a; echo b >&2' >&- <&-", "b\n"),
        ("mkdir d; cd d; rmdir ../d; {} run true", "hutch: The current folder has been deleted.\n"),
        ("{0} run 'touch é' 2>&-; PYTHONIOENCODING=ascii {0} diff --list >&2", "  added    ?\n"),
    ],
)
def test_odd_surroundings(script, said):
    done = subprocess.run(["sh", "-c", script.format(shlex.join(HUTCH))], capture_output=True, text=True, input="")
    assert done.stderr == said


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ask count -y the --max-steps=3 lines", {"request": ("count", "the", "lines"), "yes": True, "max_steps": 3}),
        ("ask -ycmname -- --yes", {"request": ("--yes",), "yes": True, "resume": True, "model": "name"}),
        ("ask --confirm --no-confirm", {"request": (), "confirm": False, "off_prompt": None, "read": ()}),
        ("diff -p -n box --path --help", {"name": "box", "paths": ("-n", "--help"), "names": False}),
        ("serve --backend Docker", {"backend": "docker", "port": 8420}),
    ],
)
def test_a_command_line_is_read_as_gnu_tools_read_it(line, expected):
    name, *words = line.split()
    assert root.load(name).parse(words).items() >= expected.items()


@pytest.mark.parametrize("name", root.COMMANDS)
def test_a_command_takes_what_it_declares(name):
    command = root.load(name)
    inspect.signature(command.function).bind(**command.parse(["word"] if command.words else []))


def test_a_wrong_key_and_an_unreachable_model(scripted):
    server = scripted("unused", key="right")
    done = hutch("ask", *server.flags, "hi", env=os.environ | {"HUTCH_API_KEY": "wrong"})
    assert done.returncode == 1
    assert "key" in done.stderr.splitlines()[-1]
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        done = hutch("ask", "--model", "openai:m", "--base-url", f"http://{address}/v1", "hi")
    assert done.returncode == 1
    assert address in done.stderr.splitlines()[-1]


def test_doctor_passes_here_and_finds_broken_settings():
    done = hutch("doctor")
    assert done.returncode == 0
    assert "ran a command" in done.stdout and "llama.cpp loads" in done.stdout
    settings.path().write_text("modle = 'x'")
    done = hutch("doctor")
    assert done.returncode == 1
    assert "Did you mean model?" in done.stdout


def test_a_broken_libgomp_is_found_by_doctor_and_before_any_model_is_sought(tmp_path, monkeypatch):
    (tmp_path / "libgomp.so.1").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    assert "install libgomp1" in hutch("doctor").stdout
    assert "install libgomp1" in hutch("ask", "--model", "local:./absent.gguf", "go").stderr


def reference():
    sections = [
        f"## {f'hutch {name}' if name else 'hutch'}\n\n```text\n{help.page(name, width=110)}\n```\n"
        for name in [None, *root.COMMANDS]
    ]
    source = "Made from the program by `python -m tests.cli.test_app`. For a guide, see [the command line](cli.md).\n"
    return "\n".join(["# Command reference\n", source, *sections])


def test_the_reference_is_in_step():
    assert (DOCS / "commands.md").read_text() == reference(), "Run: python -m tests.cli.test_app"


def test_every_setting_is_documented_and_the_example_loads():
    guide = (DOCS / "cli.md").read_text()
    assert [key for key in settings.KEYS if f"`{key}`" not in guide] == []
    settings.path().write_text(re.search(r"```toml\n(.*?)```", guide, re.DOTALL)[1])
    assert "always_allow" in settings.load()


if __name__ == "__main__":
    (DOCS / "commands.md").write_text(reference())
