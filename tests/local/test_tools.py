"""The user's own tools work in a local sandbox, without what lies beside them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hutch import Computer
from hutch.errors import OptionError
from tests.helpers import make_wheel


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def put(path, content="secret"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content)


def program(path, body):
    put(path, f"#!/bin/sh\n{body}\n")
    Path(path).chmod(0o755)


def on_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", ":".join([*map(os.path.abspath, folders), "/usr/bin", "/bin"]))


def test_installs_are_there_without_their_credentials(home, monkeypatch):
    node = ".nvm/versions/node/v22"
    program(f"{node}/lib/node_modules/npm/cli", "echo npm")
    put(f"{node}/include/node.h", "")
    program(f"{node}/bin/node", "echo node")
    os.symlink("../lib/node_modules/npm/cli", f"{node}/bin/npm")
    program(".cargo/bin/rustup", "exec ~/.rustup/toolchains/stable/cargo")
    program(".rustup/toolchains/stable/cargo", "echo cargo")
    program(".pyenv/shims/black", "exec ~/.pyenv/versions/3/bin/black")
    program(".pyenv/versions/3/bin/black", "echo black")
    program(".local/share/uv/python/3.13.1/bin/python3.13", 'cat "$(dirname "$(realpath "$0")")/../lib/os"')
    put(".local/share/uv/python/3.13.1/lib/os", "uv\n")
    os.symlink("3.13.1", ".local/share/uv/python/3.13")
    os.makedirs(".local/bin")
    os.symlink(home / ".local/share/uv/python/3.13/bin/python3.13", ".local/bin/python3.13")
    os.symlink(home / ".ssh/key", ".local/bin/key")
    program("bin/mine", "echo mine")
    for secret in (f"{node}/etc/npmrc", ".cargo/credentials.toml", ".local/share/keyrings/k", ".ssh/key", "bin/.env"):
        put(secret)
    on_path(monkeypatch, f"{node}/bin", ".cargo/bin", ".pyenv/shims", ".local/bin", "bin", ".")
    with Computer("project", backend="local") as pc:
        ran = pc.shell("node; npm; rustup; black; python3.13; mine")
        assert ran.output.split() == ["node", "npm", "cargo", "black", "uv", "mine"]
        assert pc.shell("grep -Rsl secret ~").stdout == ""
        assert not pc.shell("touch ~/.cargo/bin/x").ok and pc.shell("mkdir ~/.cargo/registry").ok


@pytest.mark.parametrize("live", [False, True])
def test_the_projects_environment_is_usable_and_read_only(home, monkeypatch, live):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "project/.venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", "project/.venv/bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-index", make_wheel(home)], check=True)
    program("project/tools/build", "echo build")
    on_path(monkeypatch, "project/.venv/bin", "project/tools")
    with Computer("project", backend="local", live=live) as pc:
        assert pc.shell("tiny; build; python -c 'import tiny'; echo >> tools/build").output == "tiny ran\nbuild\n"
        assert not pc.shell("touch .venv/x").ok


def test_an_environment_cannot_point_the_sandbox_at_other_files(home):
    program(".ssh/bin/python", "")
    put(".ssh/lib/key")
    put("project/.venv/pyvenv.cfg", f"home = {home}/.ssh/bin")
    os.mkdir("project/.venv/bin")
    os.symlink(home / ".ssh/bin/python", "project/.venv/bin/python")
    with Computer("project", backend="local") as pc:
        assert not pc.shell("ls ~/.ssh").ok


def test_git_knows_the_name_and_nothing_else(home):
    put(".gitconfig", '[user]\nname = Zoë \\"Z\\" O\'Neil\nemail = z@example.test\n[github]\ntoken = secret\n')
    with Computer("project", backend="local") as pc:
        made = pc.shell("git init -q && for n in $(seq 100); do git commit -q --allow-empty -m $n; done; git log")
        assert made.stdout.count('Author: Zoë "Z" O\'Neil <z@example.test>') == 100
        assert "secret" not in pc.shell("git config --list").stdout


def test_git_adds_everything_but_what_is_hidden(home):
    for name in (".env", "web [1]/.env", "code"):
        put(f"project/{name}")
    with Computer("project", backend="local") as pc:
        assert pc.shell("git init -q && git add -A && git ls-files").output == "code\n"


@pytest.mark.parametrize(("file", "setting"), [(".config/git/ignore", ""), ("ignored", "excludesFile = ~/ignored")])
def test_git_ignores_what_the_users_git_ignores_everywhere(home, monkeypatch, file, setting):
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    put(".gitconfig", f"[core]\n{setting}\n")
    put(file, "*.swp\r\n.DS_Store")
    for name in (".DS_Store", ".env", "a.swp", "code"):
        put(f"project/{name}")
    with Computer("project", backend="local") as pc:
        assert pc.shell("git init -q && git add -A && git ls-files").output == "code\n"


def test_a_copy_under_a_read_path_is_refused_with_a_fix_that_works(home):
    put("project/d/x", "x")
    options = {"workdir": "project/d", "read": ["project"], "backend": "local", "staging": "copy"}
    with pytest.raises(OptionError, match="mount_at"), Computer(**options) as pc:
        pc.shell("true")
    with Computer(**options, mount_at="/app") as pc:
        assert pc.shell(f"echo y >> x; cat x {home}/project/d/x").output == "xy\nx"


def test_the_hosts_packages_and_figures():
    with Computer(backend="local") as pc:
        assert pc.shell("python -c 'import hutch, pytest'").ok
        shown = pc.python("import matplotlib.pyplot as plt; plt.plot([0, 1]); plt.show()")
        assert [display["image/png"][:4] for display in shown.displays] == [b"\x89PNG"] and shown.stderr == ""
        assert pc.python("1").displays == []
        assert len(pc.python("for n in (1, 2):\n    plt.plot([n]); plt.show()\nplt.plot([3]); plt.gcf()").displays) == 3
        assert len(pc.python("plt.plot([4])").displays) == 1


def test_the_ways_of_showing_that_notebooks_have_taught():
    with Computer(backend="local") as pc:
        assert pc.python("import PIL.Image; picture = PIL.Image.new('RGB', (2, 2)); picture.save('a.png')").ok
        assert [forms["image/png"][:4] for forms in pc.python("picture.show()").displays] == [b"\x89PNG"]
        shown = pc.python("from IPython.display import HTML, Image, display; display(HTML('<b>'), Image('a.png'))")
        assert (shown.displays, shown.output) == ([{"text/html": "<b>"}, {"image/png": pc.files.read("a.png")}], "")
