"""How long the `hutch` command takes as a whole process. The last row needs a Docker engine with the default image."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

from benchmarks.harness import Row, side_by_side, table
from hutch.backends.container import DEFAULT_IMAGE

Command = Callable[..., str]


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as home, tempfile.TemporaryDirectory() as folder:
        # As for a user: bytecode is cached, and hutch has to find the platform's folders.
        env = os.environ | {f"XDG_{kind}_HOME": f"{home}/{kind}" for kind in ("STATE", "CACHE", "CONFIG")}
        env |= {"HUTCH_HOME": "", "PYTHONDONTWRITEBYTECODE": ""}

        def run(*command: str) -> str:
            return subprocess.check_output(command, cwd=folder, env=env, input="", text=True)

        python = partial(run, sys.executable)
        hutch = partial(run, os.path.join(os.path.dirname(sys.executable), "hutch"))
        yield from beside_python(python, hutch)
        yield beside_docker(partial(run, "docker"), hutch)


def beside_python(python: Command, hutch: Command) -> Iterator[Row]:
    bare, importing, helping, running = side_by_side(
        partial(python, "-c", "pass"),
        partial(python, "-c", "import hutch"),
        partial(hutch, "--help"),
        partial(hutch, "run", "true"),
        repeats=2,
    )
    yield Row("`import hutch`", importing, "`python -c pass`", bare, target=1 / 3)
    yield Row("`hutch --help`", helping, "`python -c pass`", bare, target=1 / 6)
    yield Row("`hutch run true`, with a new sandbox", running, "`python -c pass`", bare)


def beside_docker(docker: Command, hutch: Command) -> Row:
    container = docker("run", "--detach", DEFAULT_IMAGE, "sleep", "600").strip()
    try:
        own, theirs = side_by_side(
            partial(hutch, "run", "--name", "benchmark", "echo hi"),
            partial(docker, "exec", container, "bash", "-c", "echo hi"),
            repeats=2,
        )
    finally:
        docker("rm", "--force", container)
        hutch("rm", "benchmark")
    return Row("`hutch run --name`, as a whole process", own, "The `docker exec` command", theirs, target=1)


if __name__ == "__main__":
    print(table(list(rows())))
