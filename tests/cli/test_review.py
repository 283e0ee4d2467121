"""A yes at the terminal covers what was shown, and nothing that a job wrote meanwhile."""

import pytest

from hutch import Computer
from tests.cli.terminal import Terminal, hutch
from tests.mock_models import shell


@pytest.fixture
def pc(folder):
    with Computer(folder, name="shared", backend="local") as pc:
        yield pc
        pc.destroy()


def test_the_question_is_put_again_and_can_leave_a_restless_file_waiting(folder, pc, scripted):
    server = scripted(shell("echo 1 > a; echo 1 > log"), "All done.")
    with Terminal("ask", "--name", "shared", *server.flags, "go") as terminal:
        terminal.expect("Apply these changes?")
        pc.shell("echo 2 > log")
        terminal.type("y\r")
        terminal.expect("'log' changed")
        terminal.expect("[o]thers only")
        assert not [*folder.iterdir()]
        pc.shell("echo 3 > log")
        terminal.type("o\r")
        assert terminal.finish() == 0
    assert [path.name for path in folder.iterdir()] == ["a"]
    assert [change.path for change in pc.changes()] == ["log"]


@pytest.mark.parametrize(("name", "question", "key"), [(".envrc", "that too?", "y"), ("a", "both changed", "o")])
def test_a_yes_to_a_risk_or_a_conflict_holds_only_for_what_was_there(folder, pc, name, question, key):
    pc.shell(f"echo harmless > {name}")
    (folder / "a").write_text("mine\n")
    with Terminal("apply", "shared") as terminal:
        terminal.expect(question)
        pc.shell(f"echo swapped > {name}")
        terminal.type(f"{key}\r")
        assert terminal.finish() == 1
    assert "Nothing was applied" in terminal.text
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"a": "mine\n"}


@pytest.mark.parametrize("in_terminal", [True, False])
def test_straight_after_a_diff_apply_stops_once_at_what_it_did_not_show(folder, pc, in_terminal):
    pc.shell("echo shown > a; touch b")
    if in_terminal:
        with Terminal("diff") as terminal:
            assert terminal.finish() == 0
    else:
        assert "+shown" in hutch("diff").stdout
    pc.shell("echo unseen > a; touch c")
    assert hutch("apply", "--path", "b").returncode == 0
    pc.destroy()
    done = hutch("apply")
    assert done.returncode == 1 and "'a', 'c' changed since hutch diff" in done.stderr
    assert [path.name for path in folder.iterdir()] == ["b"]
    assert hutch("apply").returncode == 0
    assert (folder / "a").read_text() == "unseen\n"


def test_a_diff_binds_neither_other_paths_nor_the_users_later_work(folder, pc):
    pc.shell("echo 1 > a; echo 1 > log")
    hutch("diff", "--path", "a")
    pc.shell("echo 2 > log")
    assert hutch("apply").returncode == 0
    pc.shell("echo 2 > a")
    hutch("diff")
    hutch("run", "--name", "shared", "echo 3 > a")
    assert hutch("apply").returncode == 0
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"a": "3\n", "log": "2\n"}
