import subprocess

import pytest

from tests.cli.terminal import Terminal, hutch


@pytest.fixture
def conflict(folder):
    (folder / "a").write_text("base\n")
    hutch("run", "echo theirs > a; touch b")
    (folder / "a").write_text("mine\n")


def test_changes_wait_add_up_and_can_be_applied_in_part(folder):
    assert "1 change waiting" in hutch("run", "echo 1 > a").stderr
    assert "2 changes waiting" in hutch("run", "cp a b").stderr
    assert list(folder.iterdir()) == []
    assert hutch("apply", "--path", "./b").returncode == 0
    assert [path.name for path in folder.iterdir()] == ["b"]
    assert hutch("undo").returncode == 0
    assert list(folder.iterdir()) == []
    assert "Discarded 2 changes" in hutch("discard").stderr
    assert hutch("diff").stdout == ""


def test_a_piped_diff_is_a_whole_patch(folder):
    hutch("run", r"printf 'a\033[1m\r\n' > a; mkdir node_modules; printf '\0\377' > node_modules/b")
    subprocess.run(["git", "apply"], input=hutch("diff", text=False).stdout, check=True)
    assert (folder / "a").read_bytes() == b"a\x1b[1m\r\n"
    assert (folder / "node_modules/b").read_bytes() == b"\0\xff"


@pytest.mark.parametrize("colour", [True, False])
def test_a_diff_in_a_terminal_sums_up_bulk_and_obeys_nothing(folder, colour):
    (folder / "a").write_text("-- old\n")
    hutch("run", r"printf 'new\033[2J\n' > a; touch $'b\n\e[8m'; mkdir node_modules; touch node_modules/{1..50}.js")
    with Terminal("diff", env={} if colour else {"NO_COLOR": "1"}) as terminal:
        assert terminal.finish() == 0
    assert "--- old\n+new\\x1b[2J" in terminal.text
    assert "b\\n\\x1b[8m" in terminal.text
    assert "node_modules/ (50 added)" in terminal.text
    assert ".js" not in terminal.text
    assert (b"\x1b[32m+new" in terminal.raw) if colour else (b"\x1b" not in terminal.raw)


def test_a_risky_change_needs_a_yes_of_its_own(folder):
    hutch("run", "echo 'echo hello' > .envrc; touch a")
    done = hutch("apply", "--yes")
    assert done.returncode == 1
    assert "--trust .envrc" in done.stderr
    assert [path.name for path in folder.iterdir()] == ["a"]
    with Terminal("apply") as terminal:
        terminal.answer("Apply that too?", "d")
        terminal.expect("+echo hello")
        terminal.answer("Apply that too?", "y")
        assert terminal.finish() == 0
    assert (folder / ".envrc").exists()


def test_a_hook_can_be_read_and_trusted_by_name(folder):
    subprocess.run(["git", "init", "-q"], check=True)
    hutch("run", "mkdir -p .git/hooks; echo 'echo hello' > .git/hooks/pre-commit")
    assert "+echo hello" in hutch("diff", "--path", ".git/hooks/pre-commit").stdout
    assert hutch("apply").returncode == 1
    assert hutch("apply", "--trust", ".git/hooks/pre-commit").returncode == 0
    assert (folder / ".git/hooks/pre-commit").exists()


@pytest.mark.parametrize(("key", "content", "status"), [("k", "mine\n", 0), ("o", "theirs\n", 0), ("", "mine\n", 1)])
def test_a_conflict_offers_a_choice(folder, conflict, key, content, status):
    with Terminal("apply") as terminal:
        terminal.answer("both changed a", key)
        assert terminal.finish() == status
    assert (folder / "a").read_text() == content
    assert (folder / "b").exists() == (status == 0)


def test_a_conflict_with_no_terminal_needs_a_flag(folder, conflict):
    done = hutch("apply")
    assert done.returncode == 1
    assert "--keep-mine" in done.stderr
    assert hutch("apply", "--overwrite").returncode == 0
    assert (folder / "a").read_text() == "theirs\n"
    hutch("undo")
    assert (folder / "a").read_text() == "mine\n"


def test_keeping_mine_leaves_what_the_user_added_to_a_deleted_folder(folder):
    (folder / "d").mkdir()
    (folder / "d/old").touch()
    hutch("run", "rm -r d")
    (folder / "d/new").touch()
    assert hutch("apply", "--keep-mine").returncode == 0
    assert (folder / "d/new").exists()


def test_an_empty_path_does_not_stand_for_everything():
    hutch("run", "touch a")
    assert hutch("discard", "--path", "").returncode == 2
    assert "added" in hutch("diff", "--list").stdout


def test_a_file_given_in_place_of_a_name_leads_to_the_flag():
    assert "--path" in hutch("apply", "notes.txt").stderr
