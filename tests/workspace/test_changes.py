import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hutch import Computer, HutchError
from hutch.core.staging import GuestFolder
from hutch.errors import OptionError
from hutch.workspace import ConflictError, list_waiting, open_waiting, selection
from tests.workspace.folders import contents, fill, git, kinds, run


def test_touching_is_no_change_and_the_users_edit_still_shows(pc, folder):
    run(pc, "touch a.txt; rm -r d; mkdir d; echo x > d/x; echo y > d/y")
    assert pc.changes() == []
    fill(folder, {"a.txt": "mine\n", "d/x": "mine\n", "d/z": "mine\n"})
    assert pc.changes() == []
    assert run(pc, "cat a.txt d/x d/z") == "mine\n" * 3


def test_on_the_overlay_the_very_next_call_sees_it(folder):
    with Computer(workdir=folder, backend="local", staging="overlay") as pc:
        run(pc, "touch a.txt")
        fill(folder, {"a.txt": "mine\n", "b.txt": "mine\n"})
        assert run(pc, "echo more >> b.txt; cat a.txt") == "mine\n"
        pc.apply()
    assert (folder / "b.txt").read_text() == "mine\nmore\n"


def test_a_file_replaced_again_after_the_users_edit_still_conflicts(pc, folder):
    run(pc, "echo 1 > a.txt; echo 1 > b.txt")
    before = (folder / "a.txt").stat()
    (folder / "a.txt").write_text("m\n")
    os.utime(folder / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
    run(pc, "echo 2 > new; mv new a.txt")
    with pytest.raises(ConflictError, match=r"a\.txt"):
        pc.apply()
    assert (folder / "b.txt").read_text() == "b\n"
    pc.apply(overwrite=["a.txt"])
    assert (folder / "a.txt").read_text() == "2\n"
    pc.undo()
    assert (folder / "a.txt").read_text() == "m\n"


def test_a_file_added_to_a_deleted_folder_conflicts(pc, folder):
    run(pc, "rm -r d")
    fill(folder, {"d/mine": "mine"})
    with pytest.raises(ConflictError, match="d/mine") as caught:
        pc.apply()
    pc.discard(caught.value.paths)
    pc.apply()
    assert os.listdir(folder / "d") == ["mine"]


def test_undo_refuses_to_overwrite_a_later_edit(pc, folder):
    run(pc, "echo 1 > a.txt; mkdir new; touch new/f")
    pc.apply()
    fill(folder, {"a.txt": "mine", "new/mine": "mine"})
    before = contents(folder)
    with pytest.raises(ConflictError) as caught:
        pc.undo()
    assert (caught.value.paths, contents(folder)) == (["a.txt", "new/mine"], before)


def test_apply_does_not_follow_a_link_that_the_user_made(pc, folder, tmp_path):
    run(pc, "echo 1 > d/new")
    (folder / "d").rename(tmp_path / "outside")
    (folder / "d").symlink_to(tmp_path / "outside")
    with pytest.raises(ConflictError):
        pc.apply()
    assert not (tmp_path / "outside/new").exists()


def test_awkward_entries(as_each_user, staging):
    def check():
        folder = fill(Path("project").absolute(), {"a": "a"})
        with Computer(workdir=folder, backend="local", staging=staging) as pc:
            run(pc, "mkdir shut; echo s > shut/f; chmod 0 shut/f shut; mkfifo p; cp a s; chmod 6755 s; ln a hard")
            run(pc, "echo odd > $'new\\nline \\377'")
            assert set(kinds(pc)) == {"shut/f", "s", "hard", "new\nline \udcff"}
            git(folder, "apply", "--check", stdin=pc.diff().encode())
            pc.apply()
            assert [(folder / name).stat().st_mode & 0o7777 for name in ("shut", "s")] == [0, 0o755]
            assert pc.changes() == []
            pc.undo()
        assert os.listdir(folder) == ["a"]

    as_each_user(check)


def test_a_huge_sparse_file_costs_nothing(folder):
    with Computer(workdir=folder, backend="local", staging="overlay") as pc:
        run(pc, "truncate -s 1T big")
        assert "Binary files" in pc.diff()
        pc.apply()
        assert (folder / "big").stat().st_size == 1 << 40
        (folder / "big").unlink()


def test_nesting_past_the_limit_is_refused_and_can_be_discarded(folder):
    with Computer(workdir=folder, backend="local", staging="overlay") as pc:
        run(pc, "mkdir -p $(printf 'n/%.0s' $(seq 1500))")
        with pytest.raises(HutchError, match="nested"):
            pc.changes()
        pc.discard()
        assert pc.changes() == []


def test_a_job_keeps_its_folder_and_its_log_through_apply_and_undo(pc, folder):
    run(pc, "mkdir web; echo page > web/index; mkfifo /tmp/go /tmp/done")
    run(pc, "(cd web; while read -r name < /tmp/go; do cat $name; echo > /tmp/done; done) >> web/log &")
    ask = "echo {} > /tmp/go; cat /tmp/done".format
    run(pc, ask("index"))
    pc.apply()
    fill(folder, {"web/mine": "mine\n"})
    assert pc.changes() == []
    run(pc, ask("mine"))
    assert run(pc, "cat web/log web/index") == "page\nmine\npage\n"
    (folder / "web/mine").unlink()
    pc.undo()
    assert kinds(pc) == {"web/index": "added", "web/log": "added"}


def test_rollback_reaches_a_folder_in_which_a_job_runs(pc):
    run(pc, "echo 1 > d/x")
    mark = pc.checkpoint()
    pc.discard()
    run(pc, "cd d; sleep 60 & cd ..")
    pc.rollback(mark)
    assert run(pc, "echo 2 > d/y; cat d/x d/y") == "1\n2\n"


@pytest.mark.parametrize("path", [".envrc", "d/.vscode/tasks.json", ".husky/pre-commit", ".ENVRC"])
def test_what_the_host_would_run_is_held_back(pc, folder, path):
    run(pc, f"mkdir -p $(dirname {path}); echo run > {path}; echo 1 > a.txt")
    applied = pc.apply()
    assert [change.risky for change in applied.held] == [(path,)]
    assert ((folder / "a.txt").read_text(), (folder / path).exists()) == ("1\n", False)
    pc.apply(trust=[path])
    assert (folder / path).exists()


@pytest.mark.parametrize(("first", "second"), [("config", "HEAD"), ("HEAD", "config")])
def test_a_repository_under_another_name_is_held_back_even_if_it_comes_in_pieces(pc, first, second):
    run(pc, f"touch d/{first}")
    assert not pc.apply().held
    run(pc, f"touch d/{second}")
    assert [change.risky for change in pc.apply().held] == [(f"d/{second}",)]


def test_changes_wait_for_a_later_computer_or_command(start, folder):
    with start() as first:
        run(first, "rm -r d; mkdir -p .venv/lib; touch .venv/lib/m")
    assert [(each.changes, each.in_use) for each in list_waiting(folder)] == [(3, False)]
    assert start().changes() == []
    with start(resume=True) as second:
        assert run(second, "ls -A") == ".venv\na.txt\nb.txt\n"
        assert [change.bulk for change in second.changes()] == [".venv", None, None]
        with open_waiting(folder) as workspace, pytest.raises(HutchError, match="running computer"):
            workspace.apply()
    with open_waiting(folder) as workspace:
        workspace.apply()
    assert (list_waiting(), (folder / "d").exists()) == ([], False)


@pytest.mark.parametrize("staging", ["copy"])
def test_a_copy_leaves_ignored_files_alone(start, folder):
    rules = "\ufeff*.log\r\n!keep.log\r\n\r\nbuild/\r\n"
    fill(folder, {".gitignore": rules, "d/x.log": "mine", "keep.log": "", "build/out": "mine"})
    pc = start()
    assert run(pc, "ls . d").split() == [".:", "a.txt", "b.txt", "d", "keep.log", "d:", "x", "y"]
    assert "'d/x.log'" in " ".join(pc.info.notes)
    run(pc, "rm -r d; mkdir build; echo 1 > build/out")
    with pytest.raises(ConflictError, match="build/out"):
        pc.apply()
    pc.apply(["d"])
    assert os.listdir(folder / "d") == ["x.log"]


def test_an_ignored_folder_keeps_its_mode_when_the_sandbox_builds_into_it(start, folder):
    fill(folder, {".gitignore": "build", "build/old": ""})
    (folder / "build").chmod(0o775)
    pc = start()
    for name in ("one", "two"):
        run(pc, f"umask 022; mkdir -p build; touch build/{name}")
        assert kinds(pc) == {f"build/{name}": "added"}
        pc.apply()
    assert contents(folder)["build"] == ("drwxrwxr-x", None)


def test_a_folder_that_is_deleted_and_later_made_again_takes_its_new_mode(pc, folder):
    run(pc, "rm -r d")
    assert len(pc.changes()) == 2
    run(pc, "mkdir -m 700 d")
    pc.apply()
    assert contents(folder)["d"] == ("drwx------", None)


@pytest.mark.parametrize("staging", ["copy"])
@pytest.mark.parametrize("edit", ["echo more >> log", "rm log; mkdir log"])
def test_what_the_user_changes_while_it_is_sent_is_no_change_of_the_sandboxes(pc, folder, monkeypatch, edit):
    run(pc, "true")
    send = GuestFolder.send

    def send_late(*arguments):
        subprocess.run(edit, shell=True, cwd=folder, check=True)
        send(*arguments)

    fill(folder, {"log": "first\n"})
    with monkeypatch.context() as patched:
        patched.setattr(GuestFolder, "send", send_late)
        pc.changes()
    subprocess.run("rm -r log; echo last > log", shell=True, cwd=folder, check=True)
    assert (kinds(pc), run(pc, "cat log")) == ({}, "last\n")


@pytest.mark.parametrize("staging", ["copy"])
def test_what_arrived_before_a_send_failed_is_no_change_of_the_sandboxes(pc, folder, monkeypatch):
    run(pc, "true")
    send = GuestFolder.send

    def send_one(self, root, names, target):
        send(self, root, names[:1], target)
        raise FileNotFoundError(names[1])

    fill(folder, {"a.txt": "first\n", "b.txt": "first\n"})
    with monkeypatch.context() as patched, pytest.raises(HutchError):
        patched.setattr(GuestFolder, "send", send_one)
        pc.changes()
    fill(folder, {"a.txt": "last\n"})
    assert (kinds(pc), run(pc, "cat a.txt b.txt")) == ({}, "last\nfirst\n")


@pytest.mark.parametrize("staging", ["copy"])
def test_a_file_too_large_to_fetch_does_not_cost_the_other_changes(start, folder):
    with start() as pc:
        run(pc, "truncate -s 1T big; echo 1 > a.txt")
        with pytest.raises(HutchError, match="'big'"):
            pc.changes()
    with open_waiting(folder) as workspace:
        assert kinds(workspace) == {"a.txt": "modified"}


def test_a_folder_too_large_to_copy_is_refused(folder):
    os.truncate(folder / "a.txt", selection.MAX_BYTES + 1)
    with pytest.raises(HutchError, match=r"too large.*--live"):
        Computer(workdir=folder, backend="local", staging="copy").shell("true")


@pytest.mark.parametrize(("command", "place"), [("rm -r d", "d/photos"), ("echo 1 > d/x", "d")])
def test_a_folder_that_the_user_moves_in_during_a_call_is_not_overwritten(pc, folder, tmp_path, command, place):
    photos = fill(tmp_path / "photos", {"x": "mine"})
    time.sleep(0.05)

    def move_in(*_):
        if photos.exists():
            shutil.rmtree(folder / place, ignore_errors=True)
            photos.rename(folder / place)

    pc.shell(f"{command}; echo done; sleep 0.2", on_output=move_in)
    with pytest.raises(ConflictError, match=f"{place}/x"):
        pc.apply()


def test_undoing_an_overwrite_brings_the_conflict_back(pc, folder):
    run(pc, "echo 1 > a.txt")
    fill(folder, {"a.txt": "mine"})
    pc.apply(overwrite=["a.txt"])
    assert [change.conflicts for change in pc.undo()] == [("a.txt",)]
    with pytest.raises(ConflictError):
        pc.apply()
    assert (run(pc, "cat a.txt"), (folder / "a.txt").read_text()) == ("1\n", "mine")


def test_the_command_line_takes_absolute_paths_and_drops_what_it_cannot_list(folder):
    def hutch(*arguments):
        done = subprocess.run([sys.executable, "-m", "hutch", *arguments], cwd=folder.parent, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    with Computer(workdir=folder, backend="local") as pc:
        run(pc, "echo 1 > a.txt; echo 1 > b.txt")
    [waiting] = list_waiting(folder)
    assert hutch("diff", waiting.id, "--list", "--path", folder / "a.txt").split() == ["modified", "a.txt"]
    shutil.rmtree(folder)
    hutch("discard", waiting.id)
    assert list_waiting(folder) == []


def test_what_is_no_path_is_refused_and_nothing_is_lost(pc):
    pc.shell("touch new")
    for wrong in "", [""], pc.changes():
        with pytest.raises(OptionError, match="is not a path"):
            pc.discard(wrong)
    assert len(pc.changes()) == 1
