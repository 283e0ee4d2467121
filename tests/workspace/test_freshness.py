"""Calls go without a refresh of the overlay while the user's folder is quiet, and no edit is missed for that."""

import os
import random
import shutil
import subprocess
import time
from threading import Semaphore

import pytest

from hutch.backends.local.sandbox import LocalSandbox
from hutch.workspace import freshness, watch
from tests.workspace.folders import SANDBOX_GIT, commit_all, fill, git, run


@pytest.fixture
def staging():
    return "overlay"


@pytest.fixture(autouse=True)
def refreshes(monkeypatch):
    seen, refresh = [], LocalSandbox.refresh
    monkeypatch.setattr(LocalSandbox, "refresh", lambda sandbox: (seen.append(sandbox), refresh(sandbox)))
    monkeypatch.setattr(freshness, "PAUSE_SECONDS", 0)
    monkeypatch.setattr(freshness, "_REST", 0)
    return seen


@pytest.fixture
def settles(refreshes):
    def settles(pc, command=":", tries=500):
        """Whether the command comes to run with no refresh."""
        for _ in range(tries):
            refreshes.clear()
            pc.shell(command)
            if not refreshes:
                return True
            time.sleep(0.01)
        return False

    return settles


def replace(file, text):
    fill(file.parent, {"draft": text})
    (file.parent / "draft").replace(file)


def append(file, text):
    with file.open("a") as stream:
        stream.write(text)


def test_each_kind_of_edit_shows_at_the_next_call(start, folder, tmp_path, settles):
    os.link(folder / "b.txt", tmp_path / "other name")
    pc = start()
    for edit, command, expected in [
        (lambda: replace(folder / "d/x", "new"), "cat d/x", "new"),
        (lambda: fill(folder, {"e/f/g": "made"}), "cat e/f/g", "made"),
        (lambda: fill(folder, {"e/f/h": "in a new folder"}), "cat e/f/h", "in a new folder"),
        (lambda: (folder / "d/y").unlink(), "test -e d/y || printf gone", "gone"),
        (lambda: (folder / "e").rename(folder / "moved"), "cat moved/f/g", "made"),
        (lambda: (folder / "a.txt").chmod(0o755), "test -x a.txt && printf runs", "runs"),
        (lambda: append(folder / "a.txt", "more"), "cp a.txt copy; cat copy; rm copy", "a\nmore"),
        (lambda: append(tmp_path / "other name", "more"), "cp b.txt copy; cat copy; rm copy", "b\nmore"),
    ]:
        assert settles(pc, command)
        edit()
        assert run(pc, command) == expected


def test_the_sandboxs_own_work_costs_no_refresh(pc, refreshes, settles):
    run(pc, "cd d")
    assert settles(pc)
    run(pc, "echo 1 > x; mkdir new; rm y")
    pc.changes()
    pc.checkpoint()
    run(pc, "ls")
    assert not refreshes


def test_the_users_git_status_costs_no_refresh_and_leaves_no_lock(start, folder, settles):
    for name in "a.txt", "b.txt", "d/x", "d/y":
        os.utime(folder / name, (1, 1))  # or git would distrust its index, and write it again
    commit_all(folder)
    pc = start()
    (folder / ".git/index.lock").touch()
    assert settles(pc, "test -e .git/index.lock")
    (folder / ".git/index.lock").unlink()
    run(pc, "test ! -e .git/index.lock")
    assert settles(pc)
    git(folder, "status")
    assert settles(pc, tries=1)
    run(pc, "echo 2 > a.txt; git add a.txt")


@pytest.mark.parametrize(("hold", "release"), [("exec 7< d/x", "exec 7<&-"), ("sleep 60 < d/x &", "kill $!; wait")])
def test_a_file_that_was_in_use_is_new_once_it_is_free(pc, folder, settles, hold, release):
    assert settles(pc)
    run(pc, f"{hold}\nsleep 0.05")
    replace(folder / "d/x", "new")
    assert not settles(pc, tries=10)
    run(pc, release)
    assert run(pc, "cat d/x") == "new"
    assert settles(pc)


def test_a_folder_replaced_under_the_shell_is_new_once_it_leaves(pc, folder, settles):
    def replace_folder(_):
        shutil.rmtree(folder / "d")
        fill(folder, {"d/z": ""})

    pc.shell("cd d; echo in; sleep 0.2", on_output=replace_folder)
    assert settles(pc)
    run(pc, "cd ..")
    assert run(pc, "ls d") == "z\n"


@pytest.mark.parametrize(("name", "value"), [("SHARE_OF_WATCHES", 0), ("SEATS", Semaphore(0)), ("_LOCAL", set())])
def test_with_no_watch_every_call_refreshes(pc, folder, settles, monkeypatch, name, value):
    monkeypatch.setattr(watch, name, value)
    assert not settles(pc, "cat a.txt", tries=10)
    replace(folder / "a.txt", "new")
    assert run(pc, "cat a.txt") == "new"


def test_a_refused_rename_names_the_way_that_works(start, folder):
    commit_all(folder)
    pc = start()
    assert "`mv OLD NEW && git add -A OLD NEW`" in pc.shell("git mv d lib").notice
    assert "`mv OLD NEW" in pc.shell("git mv d lib; ls").notice
    assert "shutil.move" in pc.python("import os; os.rename('d', 'lib')").notice
    run(pc, f"mv d lib && git add -A d lib && {SANDBOX_GIT} commit -qm moved")
    pc.apply()
    assert git(folder, "show", "--name-status", "--format=").split()[:3] == ["R100", "d/x", "lib/x"]


def test_the_sandbox_keeps_up_with_random_edits_wherever_the_shell_stands(pc, folder, settles):
    chance = random.Random(1)
    look = f"(cd {folder}; find . -type f | sort | xargs -r grep -H .)"
    for step in range(40):
        subfolder = folder / chance.choice("de")
        run(pc, f"cd {chance.choice([folder, subfolder])} || :")
        if chance.random() < 0.7:
            assert settles(pc, look)
        if chance.random() < 0.3:
            shutil.rmtree(subfolder, ignore_errors=True)
        replace(subfolder / chance.choice("xy"), f"{step}\n")
        assert run(pc, look) == subprocess.check_output(look, shell=True, text=True)


def test_a_file_is_copied_whole_though_no_watch_or_refresh_told_of_its_growth(pc, folder, tmp_path, settles):
    assert settles(pc, "cat a.txt b.txt")
    os.link(folder / "a.txt", tmp_path / "new name")
    append(tmp_path / "new name", "more")
    assert run(pc, "cp a.txt copy; cat a.txt > joined; cat copy joined") == "a\nmore" * 2
    run(pc, "exec 7< b.txt")
    append(folder / "b.txt", "more")
    assert run(pc, "cp b.txt copy; cat copy") == "b\nmore"


def test_a_folder_that_is_replaced_whole_is_seen_as_it_is_now(pc, folder, monkeypatch):
    monkeypatch.setattr("hutch.core.machine._QUIET_SPELL", -1)
    run(pc, "echo new > new")
    folder.rename(folder.with_name("backup"))
    fill(folder, {"a.txt": "mine\n"})
    pc.changes()
    assert run(pc, "ls; cat a.txt") == "a.txt\nnew\nmine\n"


def test_a_file_with_a_wild_date_travels_both_ways(start, folder):
    os.utime(folder / "a.txt", (0, 14e9))
    pc = start()
    run(pc, "cat a.txt > new; touch -d 2400-01-01 new")
    pc.apply()
    assert (folder / "new").read_text() == "a\n"
