"""Moving much data: files in and out beside `docker cp`, and output beside a plain pipe. Needs a Docker engine."""

import os
import shutil
import subprocess
import tempfile
import tracemalloc
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, seconds, side_by_side, table
from benchmarks.peers import IMAGE
from hutch import Computer

GIGABYTE = 10**9
FLOOD = f"head -c {GIGABYTE} /dev/zero"


def docker(*arguments: object) -> str:
    return subprocess.run(["docker", *map(str, arguments)], check=True, capture_output=True, text=True).stdout.strip()


def make_samples(folder: Path) -> dict[str, Path]:
    block = os.urandom(GIGABYTE // 1000)
    with open(folder / "big", "wb") as big:
        big.writelines([block] * 1000)
    for number in range(20_000):
        path = folder / "many" / str(number // 100) / str(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(block[number : number + 1000])
    return {"A 1 GB file": folder / "big", "20,000 small files": folder / "many"}


def transfers(what: str, sample: Path, pc: Computer, container: str) -> Iterator[Row]:
    back = sample.with_name("back")

    def going_in(copy, clear) -> float:
        clear()
        return seconds(copy)

    def coming_out(copy) -> float:
        taken = seconds(copy)
        shutil.rmtree(back) if back.is_dir() else back.unlink()
        return taken

    own, theirs = side_by_side(
        partial(going_in, partial(pc.files.upload, sample, "sample"), partial(pc.shell, "rm -rf sample")),
        partial(
            going_in,
            partial(docker, "cp", sample, f"{container}:/sample"),
            partial(docker, "exec", container, "rm", "-rf", "/sample"),
        ),
        rounds=2,
        repeats=1,
    )
    yield Row(f"{what}, in", own, "`docker cp`", theirs, 2)
    own, theirs = side_by_side(
        partial(coming_out, partial(pc.files.download, "sample", back)),
        partial(coming_out, partial(docker, "cp", f"{container}:/sample", back)),
        rounds=2,
        repeats=1,
    )
    yield Row(f"{what}, out", own, "`docker cp`", theirs, 2)


def plain_pipe() -> None:
    with subprocess.Popen(FLOOD.split(), stdout=subprocess.PIPE, bufsize=0) as flood:
        while flood.stdout.read(2**20):
            pass


def peak_megabytes(work) -> float:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def rows() -> Iterator[Row]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pc = stack.enter_context(Computer())
        container = docker("run", "--detach", "--network=none", IMAGE, "sleep", "infinity")
        stack.callback(docker, "rm", "--force", container)
        for what, sample in make_samples(folder).items():
            yield from transfers(what, sample, pc, container)
        pc.shell("rm -rf sample")

        def there_and_back() -> None:
            pc.files.upload(folder / "big", "big")
            pc.files.download("big", folder / "back")

        yield Row("Host memory for 1 GB in and out", peak_megabytes(there_and_back), "the target", 64, 1, "MB")
        kept, live, theirs = side_by_side(
            partial(pc.shell, FLOOD),
            partial(pc.shell, FLOOD, on_bytes=lambda *_: None),
            plain_pipe,
            rounds=9,
            repeats=1,
        )
        yield Row("1 GB of output", kept, "a plain pipe", theirs, 1 / 3)
        yield Row("1 GB of output, all of it to a callback", live, "a plain pipe", theirs)
        yield Row("Host memory for 1 GB of output", peak_megabytes(partial(pc.shell, FLOOD)), "the target", 64, 1, "MB")


if __name__ == "__main__":
    print(table(list(rows())))
