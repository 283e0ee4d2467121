"""Usage: python -m tests.package [PYTHON...]

Installs the last commit as a new user would, from a wheel and from a git URL, with each of these Pythons, and has the
embedded model carry out a request. Started by root, it acts as an ordinary user, who must be able to run them.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from hutch.models import weights
from hutch.models.choice import EMBEDDED_FALLBACK
from tests.users import as_ordinary_user

ROOT = Path(__file__).parents[2]
# What a request does not load, so that a dependency which the package fails to name is still found.
OTHER_PARTS = ["agent.rules", "cli.prompt", "models.convert", "network.proxy", "servers.http.app", "servers.mcp.stdio"]


def run(*command, **options):
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL, **options)


def try_installs(pythons, bundle, model):
    for name in [name for name in os.environ if name.startswith(("HUTCH_", "XDG_", "PYTHON"))]:
        del os.environ[name]
    run("git", "-c", "advice.detachedHead=false", "clone", "--quiet", bundle, "clone")
    clone = Path("clone").resolve()
    for python in pythons:
        for source in "wheel", "git URL":
            started, venv = time.monotonic(), Path("venv").resolve()
            run(python, "-m", "venv", "--clear", venv)
            if source == "wheel":
                run(venv / "bin/pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", "dist", clone)
            package = next(Path("dist").glob("*.whl")) if source == "wheel" else f"git+{clone.as_uri()}"
            run(venv / "bin/pip", "install", "--quiet", package)
            try_request(venv / "bin", model)
            print(f"ok: {python}, from a {source}, in {time.monotonic() - started:.0f} s", flush=True)


def try_request(programs, model):
    notes = Path(tempfile.mkdtemp(dir="."))
    (notes / "todo.txt").write_text("pears\napples\nfigs\n")
    run(programs / "python", "-c", "import " + ", ".join(f"hutch.{part}" for part in OTHER_PARTS), cwd=notes)
    run(programs / "hutch", "ask", "--yes", "--model", f"local:{model}", "Sort todo.txt into sorted.txt", cwd=notes)
    assert (notes / "sorted.txt").read_text() == "apples\nfigs\npears\n"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as shared:
        os.chmod(shared, 0o755)
        model = shutil.copyfile(weights.find(EMBEDDED_FALLBACK, print, lambda *_: None), f"{shared}/model.gguf")
        run("git", "bundle", "create", "--quiet", f"{shared}/hutch.bundle", "HEAD", cwd=ROOT)
        pythons = [shutil.which(python) or sys.exit(f"There is no {python}.") for python in sys.argv[1:]]
        as_ordinary_user(
            partial(try_installs, [*map(os.path.abspath, pythons)] or [sys.executable], f"{shared}/hutch.bundle", model)
        )
