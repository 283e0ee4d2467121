"""What hutch adds to a call over HTTP and MCP, and how its server bears many conversations.

python -m benchmarks.servers          `echo hi` in a sandbox, beside an empty handler on the same stack
python -m benchmarks.servers load     100 conversations at once for five minutes
"""

import argparse
import http.client
import json
import os
import random
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.harness import Row, side_by_side, table
from hutch.core import named

ALLOWANCE = 0.001
TOKEN = secrets.token_hex()
HUTCH = [sys.executable, "-m", "hutch"]
EMPTY = [sys.executable, "-m", "benchmarks.empty_server"]
REVISION = "2026-07-28"
TOOL_CALL = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {
        "name": "shell",
        "arguments": {"command": "echo hi"},
        "_meta": {
            "io.modelcontextprotocol/protocolVersion": REVISION,
            "io.modelcontextprotocol/clientCapabilities": {},
        },
    },
}
MCP_HEADERS = {
    "Accept": "application/json, text/event-stream",
    "MCP-Protocol-Version": REVISION,
    "Mcp-Method": "tools/call",
    "Mcp-Name": "shell",
}


class Client:
    """One lasting connection, with as little of its own to measure as can be."""

    def __init__(self, port: int) -> None:
        self._connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)

    def post(self, path: str, body: object, headers: dict[str, str] | None = None) -> Any:
        return json.loads(self.request("POST", path, json.dumps(body).encode(), headers))

    def request(self, method: str, path: str, body: bytes = b"", headers: dict[str, str] | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json", **(headers or {})}
        self._connection.request(method, path, body, headers)
        reply = self._connection.getresponse()
        content = reply.read()
        if reply.status >= 300:
            raise RuntimeError(f"{reply.status}: {content.decode()}")
        return content

    def hang_up(self) -> None:
        """The next request connects again."""
        self._connection.close()


@contextmanager
def started(*command: str) -> Iterator[subprocess.Popen[str]]:
    """A server with a home of its own, which it leaves with no computer running."""
    with tempfile.TemporaryDirectory() as home:
        env, pipe = os.environ | {"HUTCH_HOME": home, "HUTCH_TOKEN": TOKEN}, subprocess.PIPE
        server = subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=pipe, text=True)
        try:
            yield server
        finally:
            if "mcp" not in command:  # that one ends with its input, and waits for its computer
                server.terminate()
            server.communicate()
            with mock.patch.dict(os.environ, HUTCH_HOME=home):
                for computer in named.running():
                    named.remove(computer.name)


def port_of(server: subprocess.Popen[str]) -> int:
    assert server.stderr
    return next(int(found[1]) for line in server.stderr if (found := re.search(r"Serving on .*:(\d+)", line)))


def call_on_stdio(server: subprocess.Popen[str]) -> Any:
    assert server.stdin and server.stdout
    print(json.dumps(TOOL_CALL), file=server.stdin, flush=True)
    return json.loads(server.stdout.readline())


def compare(work: str, hutch: Callable[[], Any], empty: Callable[[], Any]) -> Row:
    for call in hutch, empty:
        assert r"hi\n" in json.dumps(reply := call()), reply
    ours, theirs = side_by_side(hutch, empty, rounds=40, repeats=25)
    return Row(work, ours, "an empty handler, plus 1 ms", theirs + ALLOWANCE, target=1)


def rows() -> Iterator[Row]:
    with started(*HUTCH, "serve", "--port", "0") as hutch, started(*EMPTY, "http") as empty:
        clients = Client(port_of(hutch)), Client(port_of(empty))
        clients[0].post("/v1/computers", {"name": "a"})
        for work, *request in [
            ("Shell call over HTTP", "/v1/computers/a/shell", {"command": "echo hi"}),
            ("DockerTool call over HTTP", "/v1/conversations/a/execute", {"executor": "bash", "code": "echo hi"}),
            ("Shell call over MCP on HTTP", "/mcp/a", TOOL_CALL, MCP_HEADERS),
        ]:
            yield compare(work, *(partial(client.post, *request) for client in clients))
    with (
        tempfile.TemporaryDirectory() as folder,
        started(*HUTCH, "mcp", "--workdir", folder) as hutch,
        started(*EMPTY, "stdio") as empty,
    ):
        yield compare("Shell call over MCP on stdio", partial(call_on_stdio, hutch), partial(call_on_stdio, empty))


class Conversation:
    """Each reply must hold this conversation's own word, many times over, and its own count of calls."""

    def __init__(self, port: int, number: int) -> None:
        self.latencies: list[float] = []
        self.faults: list[str] = []
        self._client = Client(port)
        self._post = partial(self._client.post, f"/v1/conversations/{number}/execute")
        self._word = secrets.token_hex(8)
        self._random = random.Random(number)
        self._post({"executor": "bash", "code": f"word={self._word}; n=0"})
        self._post({"executor": "python", "code": f"word, n = {self._word!r}, 0"})
        self._client.hang_up()  # the server closes a connection that idles while the other conversations start

    def run(self, until: float, pause: float) -> None:
        programs = {
            "bash": "n=$((n + 1)); for i in {1..50}; do echo $word $n; done",
            "python": "n += 1\nfor i in range(50): print(word, n)",
        }
        counts = dict.fromkeys(programs, 0)
        while time.monotonic() < until:
            time.sleep(self._random.uniform(0, 2 * pause))
            executor = self._random.choice(list(programs))
            counts[executor] += 1
            began = time.perf_counter()
            try:
                message = self._post({"executor": executor, "code": programs[executor]})["message"]
            except (OSError, RuntimeError, http.client.HTTPException) as error:
                message = repr(error)
                self._client.hang_up()
            self.latencies.append(time.perf_counter() - began)
            if message != f"{self._word} {counts[executor]}\n" * 50:
                self.faults.append(message[:200])


def resident_megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def load(count: int, seconds: float, pause: float) -> bool:
    """Says whether every reply was right and memory stayed within 2% of where it was after the first fifth."""
    with started(*HUTCH, "serve", "--port", "0", "--max-computers", str(count)) as server:
        with ThreadPoolExecutor(2) as starters:
            conversations = list(starters.map(partial(Conversation, port_of(server)), range(count)))
        with ThreadPoolExecutor(count) as threads:
            runs = [threads.submit(each.run, time.monotonic() + seconds, pause) for each in conversations]
            memory = []
            for _ in range(10):
                time.sleep(seconds / 10)
                memory.append(resident_megabytes(server.pid))
            for run in runs:
                run.result()
    latencies = [latency * 1000 for each in conversations for latency in each.latencies]
    faults = [fault for each in conversations for fault in each.faults]
    centiles = statistics.quantiles(latencies, n=100)
    print(f"{count} conversations, {seconds:g} s, {len(latencies):,} calls, {len(faults)} failed or wrong", *faults[:5])
    print(f"Latency: median {centiles[49]:.1f} ms, 99th centile {centiles[98]:.1f} ms")
    print("The server's memory after each tenth, in MB:", *(f"{each:.1f}" for each in memory))
    return not faults and memory[-1] <= 1.02 * memory[1]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("which", nargs="?", choices=["load"])
    parser.add_argument("--conversations", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--pause", type=float, default=1, help="mean seconds between a conversation's calls")
    arguments = parser.parse_args()
    if arguments.which:
        sys.exit(not load(arguments.conversations, arguments.seconds, arguments.pause))
    print(table(list(rows())))
