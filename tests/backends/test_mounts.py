import os
import socket
import subprocess
from pathlib import Path

import pytest

from hutch import Computer
from hutch.errors import OptionError
from tests.backends.containers import on_docker, on_each_engine
from tests.helpers import make_wheel
from tests.users import ORDINARY_ID, as_ordinary_user
from tests.workspace.folders import commit_all, fill


@pytest.fixture
def folder(tmp_path):
    """It has an awkward name, a plain file and two secrets."""
    path = tmp_path / 'a,ro=1 "b":c'
    (path / ".ssh").mkdir(parents=True)
    for name in ("plain", ".env", ".ssh/key"):
        (path / name).write_text("visible" if name == "plain" else "SECRET")
    return path


def listing(folder):
    return {path: path.is_file() and path.read_text() for path in folder.rglob("*")}


@on_each_engine
def test_a_live_folder_hides_secrets_and_gets_no_stray_file(make_computer, folder):
    before = listing(folder)
    with make_computer(workdir=folder, live=True) as pc:
        assert pc.shell("cat plain .env .ssh/key").stdout == "visible"
        pc.shell("echo x > .env; echo x > .ssh/key; echo new > new")
    assert listing(folder) == before | {folder / "new": "new\n"}


@on_each_engine
def test_a_read_path_cannot_be_written_and_hides_secrets_under_each_name(make_computer, folder, tmp_path):
    (tmp_path / "link").symlink_to(folder)
    pc = make_computer(read=[tmp_path / "link"])
    for path in (folder, tmp_path / "link"):
        assert pc.exec(["cat", "plain", ".env", ".ssh/key"], cwd=path).stdout == "visible"
        assert "Read-only" in pc.exec(["touch", "new"], cwd=path).stderr


@on_each_engine
def test_a_mount_inside_a_read_path_is_read_only_too(make_computer, tmp_path):
    inner = tmp_path / "data" / "other disk"
    inner.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", inner], check=True)
    try:
        with make_computer(read=[inner.parent]) as pc:
            assert "Read-only" in pc.exec(["touch", inner / "new"]).stderr
    finally:
        subprocess.run(["umount", "--lazy", inner], check=True)


@on_each_engine
def test_a_copied_folder_can_be_inside_a_read_path(make_computer, tmp_path):
    (tmp_path / "cwd" / ".env").write_text("SECRET")
    pc = make_computer(workdir=tmp_path / "cwd", read=[tmp_path])
    assert pc.shell("touch new; ls -A").stdout == "new\n"
    assert [change.path for change in pc.changes()] == ["new"]
    assert os.listdir(tmp_path / "cwd") == [".env"]


@on_each_engine
def test_live_files_belong_to_the_folders_owner(make_computer, tmp_path):
    os.chown(tmp_path / "cwd", ORDINARY_ID, ORDINARY_ID)
    pc = make_computer(workdir=tmp_path / "cwd", live=True)
    pc.shell("mkdir folder")
    pc.files.write("file", "x")
    assert [(each.stat().st_uid, each.stat().st_gid) for each in (tmp_path / "cwd").iterdir()] == [
        (ORDINARY_ID,) * 2
    ] * 2


@on_docker
def test_root_leaves_no_setuid_file_on_the_host(make_computer, tmp_path):
    pc = make_computer(workdir=tmp_path / "cwd", live=True)
    pc.shell("touch a b; chmod u+s a; chmod g+s b")
    pc.python("import os; os.open('c', os.O_CREAT, 0o4644)")
    assert {path.name: path.stat().st_mode & 0o6000 for path in (tmp_path / "cwd").iterdir()} == {"a": 0, "b": 0}


@on_docker
def test_an_ordinary_users_container_has_only_that_users_rights(backend_options, tmp_path):
    os.chown(os.environ["DOCKER_HOST"].removeprefix("unix://"), -1, ORDINARY_ID)  # as the docker group does

    def work():
        project, home = Path("project").absolute(), Path.home()
        project.mkdir()
        wheel = make_wheel(project)
        with Computer(project, live=True, **backend_options) as pc:
            pc.python("1")
            said = pc.shell(f"whoami; pip install -q --no-index {wheel} && tiny > out").output
            assert (said, pc.python("import tiny; tiny.VALUE").value) == ("hutch\n", "7")
        assert (project / "out").stat().st_uid == ORDINARY_ID
        (home / "data").mkdir()
        with Computer(project, read=[home / "data"], **backend_options) as pc:
            assert pc.shell("rm out; id -u; grep CapEff /proc/self/status").output.split() == [
                *(str(ORDINARY_ID), "CapEff:", "0" * 16)
            ]
        with Computer(project, **backend_options) as pc:
            assert pc.shell("touch staged; id -u").stdout == "0\n"
            pc.apply()
        return (project / "staged").stat().st_uid

    assert as_ordinary_user(work) == ORDINARY_ID


@on_docker
def test_mounts_that_cannot_work_are_refused(make_computer, tmp_path):
    for options in ({"mount_at": "/usr"}, {"read": ["/etc"]}, {"mount_at": "/proc/x"}):
        with pytest.raises(OptionError, match="image's own system"):
            make_computer(**options).start()
    with pytest.raises(OptionError, match="inside the folder"):
        make_computer(workdir=tmp_path, read=[tmp_path / "cwd"]).start()


@on_docker
def test_a_host_socket_under_a_read_path_is_covered(make_computer, tmp_path):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(tmp_path / "s"))
        server.listen()
        result = make_computer(read=[tmp_path]).python(
            f"import socket; socket.socket(socket.AF_UNIX).connect({str(tmp_path / 's')!r})"
        )
    assert "ConnectionRefusedError" in result.stderr


@on_docker
@pytest.mark.parametrize("live", [False, True])
def test_git_knows_the_users_name_and_nothing_else(make_computer, folder, tmp_path, monkeypatch, live):
    (tmp_path / "gitconfig").write_text("[user]\nname = Zoë\nemail = z@example.test\n[github]\ntoken = secret\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    pc = make_computer(workdir=folder, live=live)
    made = pc.shell("git init -q && git add -A && git commit -qm one && git show --name-only --format='%an %ae'")
    assert made.output.split() == ["Zoë", "z@example.test", "plain"]
    assert "secret" not in pc.shell("git config --list").stdout


@on_docker
def test_a_subfolder_can_have_its_repository_as_a_read_path(make_computer, tmp_path):
    top = commit_all(fill(tmp_path / "repository", {"a": "a\n", "d/x": "x\n"}))
    pc = make_computer(workdir=top / "d", read=[top])
    assert pc.shell("echo new > x; cat ../a; git status --porcelain").output == "a\n M d/x\n"
    assert [change.path for change in pc.changes()] == ["x"]
