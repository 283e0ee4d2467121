"""Real work in a staged folder, beside the same work outside."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import Row, side_by_side, table
from hutch import Computer

PANDAS_JOB = """
import numpy, pandas
numbers = numpy.random.default_rng(1).integers(0, 1000, (300_000, 4))
pandas.DataFrame(numbers, columns=list("abcd")).to_csv("/tmp/hutch-benchmark.csv")
print(pandas.read_csv("/tmp/hutch-benchmark.csv").groupby("a").mean().sum())
"""
TESTS = """
import json, pytest
@pytest.mark.parametrize("n", range(30))
def test_round_trip(n, tmp_path):
    (tmp_path / "f").write_text(json.dumps(list(range(n))))
    assert len(json.loads((tmp_path / "f").read_text())) == n
"""
COMMANDS = {
    "A test suite of 600 tests": f"{sys.executable} -m pytest -q -p no:cacheprovider tests",
    "`git status` on 10,000 files": "git status --short",
    "`find` on 10,000 files": "find . -name '*.py' -size +1",
    "`grep -r` on 10,000 files": "grep -rl 9999 src",
    "Importing a package of 500 modules": f"{sys.executable} -c 'import package'",
    "A pandas job": f"{sys.executable} job.py && rm /tmp/hutch-benchmark.csv",
}
ENV = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def make_project(folder: Path) -> None:
    files = {f"src/{number // 100}/{number}.txt": str(number) for number in range(10_000)}
    files |= {f"tests/test_{number}.py": TESTS for number in range(20)} | {"job.py": PANDAS_JOB}
    files |= {f"package/m{number}.py": "def f(x):\n    return x\n" for number in range(500)}
    files["package/__init__.py"] = "".join(f"from . import m{number}\n" for number in range(500))
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content)
    # So many new objects would start a `git gc` in the background, which would run through the measurements.
    git = "git -c user.name=a -c user.email=a@b -c gc.auto=0"
    commit = f"git init -q && git add -A && {git} commit -qm all && sleep 1 && git status"
    subprocess.run(commit, shell=True, cwd=folder, check=True, capture_output=True)


def rows() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        make_project(Path(folder))
        env = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", **ENV}
        with Computer(folder, env=ENV) as pc:

            def inside(command: str) -> None:
                result = pc.shell(command)
                assert result.ok, result.output

            for work, command in COMMANDS.items():
                outside = partial(
                    subprocess.run, command, shell=True, cwd=folder, env=env, check=True, capture_output=True
                )
                own, theirs = side_by_side(partial(inside, command), outside, rounds=15, repeats=1)
                yield Row(work, own, "the same outside", theirs, 1 / 1.1)


if __name__ == "__main__":
    print(table(list(rows())))
