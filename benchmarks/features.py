"""Each feature through each interface, at a usual size and at ten times that. Twelve times the cost allows for noise.

`python -m benchmarks.features [TEXT]` prints the rows whose names hold TEXT.
"""

import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import Row, seconds, side_by_side, table
from benchmarks.servers import HUTCH, TOOL_CALL, Client, port_of, started
from hutch import Computer, Pool

Cases = Iterator[tuple[str, int, Callable[[int], object]]]
"""What is done, with a place for the size; the usual size; and the work."""

LINE = "x" * 99 + "\n"
MAKE_FILES = "mkdir -p {0} && cd {0} && for i in $(seq {1}); do echo $RANDOM > $i.txt; done; cd ..".format
GREETER = "import socket\nserver = socket.create_server(('', 9000))\nwhile True: server.accept()[0].sendall(b'hi')"


def after(prepare: Callable[[int], object], work: Callable[[int], object]) -> Callable[[int], float]:
    """Times `work` alone."""

    def timed(size: int) -> float:
        prepare(size)
        return seconds(lambda: work(size) and None)

    return timed


def library(stack: ExitStack) -> Cases:
    pc, folder = stack.enter_context(Computer()), Path(stack.enter_context(tempfile.TemporaryDirectory()))

    def shell(command: str, **wishes: Any) -> None:
        assert pc.shell(command, **wishes).ok

    def python(code: str) -> None:
        assert pc.python(code).ok

    def files(count: int) -> None:
        shell(f"rm -rf many; {MAKE_FILES('many', count)}")

    def download(count: int) -> None:
        files(count)
        shutil.rmtree(folder / "many", ignore_errors=True)
        pc.files.download("many", folder / "many")

    def jobs(count: int) -> None:
        for job in [pc.spawn("sleep 99") for _ in range(count)]:
            job.kill()

    def idle_jobs(count: int) -> None:
        for job in pc.jobs():
            job.kill()
        for _ in range(count):
            pc.spawn("sleep 99")

    def ten_calls(_: int) -> None:
        for _ in range(10):
            shell(":")

    def job_output(count: int) -> None:
        job = pc.spawn(f"seq {count}")
        while job.read(None):
            pass

    def connections(count: int) -> None:
        for _ in range(count):
            with socket.create_connection(("127.0.0.1", port)) as connection:
                assert connection.recv(2) == b"hi"

    def at_once(count: int) -> None:
        with ThreadPoolExecutor(count) as threads:
            assert all(threads.map(lambda _: pc.exec(["sleep", "0.01"]).ok, range(count)))

    def batch(count: int) -> None:
        with Pool(size=2) as pool:
            pool.map(lambda pc, _: pc.shell("true"), range(count), progress=False)

    def stopped(count: int) -> float:
        return pc.shell(f"for i in $(seq {count}); do sleep 99 & done; wait", timeout=2).duration - 2

    yield "a script of {:,} lines", 2000, lambda n: shell("x=$((x + 1))\n" * n)
    yield "a cell of {:,} lines", 2000, lambda n: python("x = 1\n" * n)
    yield "a here-document of {:,} lines", 5000, lambda n: shell(f"cat > /dev/null <<'END'\n{LINE * n}END")
    yield "{:,} lines of output", 50_000, lambda n: shell(f"seq {n}")
    yield "{:,} lines to a callback", 50_000, lambda n: shell(f"seq {n}", on_output=len)
    yield (
        "{:,} prints to both streams",
        200,
        lambda n: python(f"import sys\nfor i in range({n}): print(i, file=[sys.stdout, sys.stderr][i % 2])"),
    )
    yield "{:,} lines of input", 50_000, lambda n: shell("wc -l", stdin=LINE * n)
    yield (
        "{:,} displays",
        100,
        lambda n: python(f"class A: _repr_html_ = lambda _: 'a'\nfor _ in range({n}): display(A())"),
    )
    yield (
        "ten calls with {:,} exported variables",
        100,
        after(lambda n: shell(f"unset ${{!V@}}; export V{{1..{n}}}=x"), ten_calls),
    )
    shell("unset ${!V@}")
    yield "writing and reading {:,} MB", 5, lambda n: (pc.files.write("big", bytes(n << 20)), pc.files.read("big"))
    yield "listing {:,} files", 1000, after(files, lambda n: pc.files.list("many"))
    yield "uploading {:,} files", 1000, after(download, lambda n: pc.files.upload(folder / "many", "again"))
    yield "starting and killing {:,} jobs", 10, jobs
    yield "{:,} lines from a job", 10_000, job_output
    yield "{:,} programs at once", 20, at_once
    yield "stopping {:,} processes at a timeout", 20, stopped
    yield "ten calls beside {:,} jobs", 20, after(idle_jobs, ten_calls)
    idle_jobs(0)
    shell("rm -rf many again big")
    pc.spawn(shlex.join(["python3", "-c", GREETER]))
    port = pc.expose(9000)
    time.sleep(1)
    yield "{:,} connections to an exposed port", 20, connections
    yield (
        "a checkpoint and rollback with {:,} MB of variables",
        20,
        after(lambda n: python(f"data = b'x' * ({n} << 20)"), lambda n: pc.rollback(pc.checkpoint())),
    )
    yield "`pool.map` over {:,} items", 5, batch


def command_line(stack: ExitStack) -> Cases:
    home, folder = (stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2))

    def hutch(*arguments: str, stdin: str = "") -> None:
        env = os.environ | {"HUTCH_HOME": home}
        subprocess.run([*HUTCH, *arguments], input=stdin.encode(), cwd=folder, env=env, capture_output=True, check=True)

    def files(count: int) -> None:
        hutch("run", MAKE_FILES("many", count))

    yield "`run` with {:,} lines of output", 500_000, lambda n: hutch("run", f"seq {n}")
    yield "`run` with {:,} lines of input", 100_000, lambda n: hutch("run", "wc -l", stdin=LINE * n)
    yield "`diff` and `discard` of {:,} files", 200, after(files, lambda n: (hutch("diff"), hutch("discard")))
    yield (
        "`apply`, `undo` and `discard` of {:,} files",
        200,
        after(files, lambda n: (hutch("apply"), hutch("undo"), hutch("discard"))),
    )


def mcp(stack: ExitStack) -> Cases:
    server = stack.enter_context(
        started(*HUTCH, "mcp", "--workdir", stack.enter_context(tempfile.TemporaryDirectory()))
    )

    def tool(name: str, **arguments: object) -> str:
        message = TOOL_CALL | {"params": TOOL_CALL["params"] | {"name": name, "arguments": arguments}}
        print(json.dumps(message), file=server.stdin, flush=True)
        result = json.loads(server.stdout.readline())["result"]
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    def search(count: int) -> None:
        stored = tool("shell", command=f"seq {count}").partition(" as ")[2].split()[0]
        tool("search_memory", id=stored, text="777")

    def write(count: int) -> None:
        tool("write_file", path="/tmp/long.txt", content=f"{LINE * count}old\n")

    def files(count: int) -> None:
        tool("shell", command=f"rm -rf many; {MAKE_FILES('many', count)}")

    yield "`shell` with {:,} lines, then `search_memory`", 20_000, search
    yield "`write_file` of {:,} lines", 2000, write
    yield "`read_file` of {:,} lines", 2000, after(write, lambda n: tool("read_file", path="/tmp/long.txt", lines=n))
    yield (
        "`edit_file` in {:,} lines",
        2000,
        after(write, lambda n: tool("edit_file", path="/tmp/long.txt", old="old", new="new")),
    )
    yield "a job with {:,} lines", 10_000, lambda n: tool("start_job", command=f"seq {n}", wait=10)
    yield "`diff` of {:,} files", 200, after(files, lambda n: tool("diff"))


def http(stack: ExitStack) -> Cases:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    client = Client(port_of(stack.enter_context(started(*HUTCH, "serve", "--port", "0", "--root", folder))))
    client.post("/v1/computers", {"name": "a", "workdir": folder})

    def ask(method: str, path: str, body: bytes = b"") -> bytes:
        return client.request(method, f"/v1/computers/a/{path}", body)

    def shell(command: str, **more: object) -> bytes:
        return ask("POST", "shell", json.dumps({"command": command, **more}).encode())

    def files(count: int) -> None:
        shell(f"rm -rf many; {MAKE_FILES('many', count)}")

    def computers(count: int) -> None:
        names = [client.post("/v1/computers", {})["name"] for _ in range(count)]
        client.request("GET", "/v1/computers")
        for name in names:
            client.request("DELETE", f"/v1/computers/{name}")

    yield "{:,} lines of output", 50_000, lambda n: shell(f"seq {n}")
    yield "{:,} lines, streamed", 50_000, lambda n: shell(f"seq {n}", stream=True)
    yield "{:,} lines of input", 20_000, lambda n: shell("wc -l", stdin=LINE * n)
    yield (
        "writing and reading {:,} MB",
        5,
        lambda n: (ask("PUT", "files?path=/tmp/big", bytes(n << 20)), ask("GET", "files?path=/tmp/big")),
    )
    yield "listing {:,} files", 1000, after(files, lambda n: ask("GET", "files/list?path=many"))
    yield "changes and diff of {:,} files", 200, after(files, lambda n: (ask("GET", "changes"), ask("GET", "diff")))
    yield "making, listing and removing {:,} computers", 4, computers


INTERFACES = {"Library": library, "Command line": command_line, "MCP": mcp, "HTTP": http}


def rows(only: str = "") -> Iterator[Row]:
    for interface, cases in INTERFACES.items():
        with ExitStack() as stack:
            for what, size, work in cases(stack):
                if only in (name := f"{interface}: {what.format(10 * size)}"):
                    large, usual = side_by_side(partial(work, 10 * size), partial(work, size), rounds=3, repeats=1)
                    yield Row(name, large, f"{size:,}", usual, target=1 / 12)


if __name__ == "__main__":
    for row in rows(*sys.argv[1:]):
        print(table([row]).splitlines()[-1], flush=True)
