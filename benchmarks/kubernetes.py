"""Computers on the cluster that `tests/tooling/test-cluster` starts, beside plain kubectl."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.harness import Row, side_by_side, table
from hutch import Computer, Pool
from hutch.backends.container import DEFAULT_IMAGE

_STARTS = 7


def kubectl(*arguments: str) -> str:
    return subprocess.run(["kubectl", *arguments], check=True, capture_output=True, text=True).stdout


@contextmanager
def echoing(pod: str) -> Iterator[Callable[[], object]]:
    """A bare round trip through the cluster."""
    command = ["kubectl", "exec", "--stdin", pod, "-c", "computer", "--", "cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as cat:
        assert cat.stdin and cat.stdout
        into, out = cat.stdin.fileno(), cat.stdout.fileno()
        yield lambda: (os.write(into, b"hi\n"), os.read(out, 3))


def plain_pod() -> float:
    """From nothing to a first result."""
    name, began = f"plain-{os.urandom(4).hex()}", time.perf_counter()
    kubectl("run", name, f"--image={DEFAULT_IMAGE}", "--restart=Never", "--command", "--", "sleep", "600")
    try:
        kubectl("wait", f"pod/{name}", "--for=condition=Ready", "--timeout=120s")
        kubectl("exec", name, "--", "echo", "hi")
        return time.perf_counter() - began
    finally:
        kubectl("delete", "pod", name, "--grace-period=1")


def cold() -> float:
    began = time.perf_counter()
    with Computer(backend="kubernetes") as pc:
        assert pc.shell("echo hi").stdout == "hi\n"
        return time.perf_counter() - began


def pooled() -> float:
    with Pool(size=2, backend="kubernetes") as pool:
        began = time.perf_counter()
        with pool.take() as pc:
            assert pc.shell("echo hi").stdout == "hi\n"
            return time.perf_counter() - began


def rows() -> Iterator[Row]:
    if "TEST_CLUSTER_API" not in os.environ:
        return
    with Computer(backend="kubernetes") as pc:
        pod = pc.shell("hostname").stdout.strip()
        with echoing(pod) as round_trip:
            ours, theirs, floor = side_by_side(
                lambda: pc.shell("echo hi"),
                lambda: kubectl("exec", pod, "-c", "computer", "--", "echo", "hi"),
                round_trip,
                rounds=5,
            )
    yield Row("A warm `echo hi` in a pod", ours, "`kubectl exec`", theirs, 100)
    yield Row("A warm `echo hi` in a pod", ours, "a line through a lasting `kubectl exec cat`", floor)
    ahead, from_nothing, plain = side_by_side(pooled, cold, plain_pod, rounds=_STARTS, repeats=1)
    yield Row("A first result from a pool of pods", ahead, "a plain pod's start", plain, 100)
    yield Row("A first result from a new pod", from_nothing, "a plain pod's start", plain)


def _own_megabytes(pid: int | str) -> float:
    """Leaves out the program's code, which its other processes share."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1000


def footprint() -> dict[str, float]:
    """What one idle computer costs once it has used its shell and Python. docs/kubernetes.md builds on this."""
    with Computer(backend="kubernetes") as pc:
        pod = pc.shell("hostname").stdout.strip()
        pc.python("1")
        used = pc.shell("cd /sys/fs/cgroup; cat memory.current memory/memory.usage_in_bytes").stdout
        objects = json.loads(kubectl("get", "--show-managed-fields", "-o", "json", f"pod/{pod}", f"job/{pod[:-6]}"))
        stream = pc._session.site._sandbox.process.pid  # type: ignore[attr-defined]
        return {
            "MB in the container": int(used) / 1e6,
            "MB in kubectl": _own_megabytes(stream),
            "threads in kubectl": len(os.listdir(f"/proc/{stream}/task")),
            "kB of objects, as JSON": len(json.dumps(objects["items"], separators=(",", ":"))) / 1000,
        }


if __name__ == "__main__":
    print(table(list(rows())))
    print(footprint() if "TEST_CLUSTER_API" in os.environ else "The test cluster is not running.")
