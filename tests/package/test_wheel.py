"""The quick checks of the package. `python -m tests.package` is the whole one."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    return next(WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"]))


def files_under(*folders):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*"))
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


def test_the_wheel_holds_the_source_and_nothing_else(wheel):
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {str(path.relative_to(ROOT / "src")) for path in files_under("src/hutch")}


def test_the_installed_command_runs_code_outside_the_checkout(wheel, tmp_path):
    """Running code takes no dependency, so none is fetched."""
    programs, env = tmp_path / "venv/bin", os.environ | {"PYTHONPATH": ""}
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", programs.parent], check=True)
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    subprocess.run([*pip, "install", "--quiet", "--no-deps", "--no-index", "--no-compile", wheel], check=True, env=env)
    (tmp_path / "work").mkdir()
    command = [programs / "hutch", "run", "--python", "6 * 7"]
    assert subprocess.check_output(command, cwd=tmp_path / "work", input=b"", env=env) == b"42\n"


def test_nothing_says_to_install_hutch_by_its_bare_name():
    """On a package index, that name is nobody's, or a stranger's."""
    installer = rb"\b(pip3?|pipx|uv|uvx|poetry)( (tool|pip|install|add|run|-[\w-]+))*"
    by_name = re.compile(installer + rb""" ["']?hutch(?![\w/-]|(\[.*\])? ?@)""")
    assert by_name.search(b"uv tool install -U 'hutch[inspect]'") and not by_name.search(b"pip install ./hutch")
    places = [*ROOT.glob("*.md"), *files_under("docs", "src", "examples", "deploy", "scripts")]
    assert [path for path in places if by_name.search(path.read_bytes())] == []
