"""A yes at the terminal covers what was shown, and nothing that a job wrote meanwhile."""

import pytest

from hutch import Computer
from tests.cli.terminal import Terminal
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
