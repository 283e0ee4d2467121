"""Each operation on staged changes, at a usual size and at ten times that, in milliseconds."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Literal, NamedTuple

from hutch import Computer

EDIT = "find . -type f -exec sed -i '1~1000s/^/x/' {} +"
OPERATIONS = ("changes", "diff", "checkpoint", "fork", "rollback", "apply", "undo", "discard")
ROUNDS = 3


class Case(NamedTuple):
    sizes: tuple[int, int]
    files: Callable[[int], dict[str, str]]
    earlier: str | None = None  # the operation that has been done this many times before


def _files(count: int) -> dict[str, str]:
    return {f"d{number // 50}/f{number}": f"{number}\n" for number in range(count)}


CASES = {
    "changed files": Case((100, 1000), _files),
    "MB in one file": Case((1, 10), lambda size: {"f": "".join(f"{line:39}\n" for line in range(size * 25_000))}),
    "levels, a file on each": Case((15, 150), lambda depth: {"d/" * level + "f": "f\n" for level in range(depth)}),
    "earlier checkpoints": Case((2, 20), lambda _: _files(100), "checkpoint"),
    "earlier applies": Case((2, 20), lambda _: _files(100), "apply"),
}


def seconds(work: Callable[[], object]) -> float:
    """Of this process's processor time, which a busy machine disturbs less than it does the clock's."""
    started = time.process_time()
    work()
    return time.process_time() - started


def _round(pc: Computer) -> list[float]:
    marks, twins = [], []
    pc.shell(EDIT)
    time.sleep(0.05)  # a younger file is read again at each look
    times = [seconds(pc.changes), seconds(pc.diff), seconds(lambda: marks.append(pc.checkpoint()))]
    times.append(seconds(lambda: twins.append(pc.fork())))
    with twins[0] as twin:
        twin.discard()
    pc.shell(EDIT)
    times += [seconds(lambda: pc.rollback(marks[0])), *map(seconds, (pc.apply, pc.undo, pc.discard))]
    pc.forget(marks[0])
    return times


def _measure(case: Case, size: int, staging: Literal["overlay", "copy"]) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in case.files(size).items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        with Computer(folder, backend="local", staging=staging) as pc:
            for _ in range(size if case.earlier else 0):
                pc.shell(EDIT)
                getattr(pc, str(case.earlier))()
            return [min(times) for times in zip(*(_round(pc) for _ in range(ROUNDS)), strict=True)]


def main() -> None:
    print("| Size |", " | ".join(f"`{name}`" for name in OPERATIONS), "|\n" + "|---" * (len(OPERATIONS) + 1) + "|")
    for staging in ("overlay", "copy"):
        for unit, case in CASES.items():
            usual, large = (_measure(case, size, staging) for size in case.sizes)
            cells = (f"{one * 1000:.0f} → {ten * 1000:,.0f}" for one, ten in zip(usual, large, strict=True))
            print(f"| {case.sizes[0]} → {case.sizes[1]:,} {unit}, {staging} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
