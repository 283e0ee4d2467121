"""A conversation at the prompt."""

from tests.cli.terminal import Terminal, hutch
from tests.mock_models import shell


def test_ctrl_c_stops_the_turn_and_the_next_one_goes_on(scripted):
    server = scripted(shell("A=kept; echo $((6*7))x; sleep 60", "touch never"), shell("echo $A"), "All done.")
    with Terminal(*server.flags) as terminal:
        terminal.enter("first")
        terminal.expect("42x")
        terminal.type("\x03")
        terminal.enter("second")
        terminal.expect("All done.")
        assert terminal.leave() == 0
    assert "touch never\nNot run" in terminal.text
    assert "│ kept" in terminal.text
    assert "waiting" not in terminal.text
    assert not server.refusals


def test_changes_are_asked_about_once_and_slash_commands_handle_them(folder, scripted):
    server = scripted(shell("echo 1 > a"), "Ok.", "Hello.", shell("echo 2 > b"), "Ok.")
    with Terminal(*server.flags) as terminal:
        terminal.enter("first")
        terminal.answer("Apply this change?", "n")
        terminal.enter("hello")
        terminal.enter("/diff")
        terminal.expect("+1")
        terminal.enter("/apply")
        terminal.enter("third")
        terminal.answer("Apply this change?", "y")
        terminal.expect("Applied")
        assert (folder / "b").exists()
        terminal.enter("/undo")
        terminal.expect("Took back")
        terminal.enter("/diff")
        terminal.expect("No changes")
        assert terminal.leave() == 0
    assert [path.name for path in folder.iterdir()] == ["a"]


def test_apply_after_diff_takes_only_what_was_shown(folder, scripted):
    with Terminal("--name", "box", *scripted("unused").flags) as terminal:
        terminal.enter("!echo shown > a")
        terminal.enter("/diff")
        terminal.expect("+shown")
        hutch("run", "--name", "box", "echo swapped > a")
        terminal.enter("/apply")
        terminal.expect("Nothing was applied")
        assert terminal.leave() == 0
    assert not (folder / "a").exists()


def test_own_commands_several_lines_history_and_another_model(scripted):
    first, second = scripted("From the first."), scripted("From the second.", repeat_last=True)
    with Terminal(*first.flags) as terminal:
        terminal.enter("!echo $((6*7))x")
        terminal.expect("42x")
        terminal.enter("one\x1b\rtwo\\\rthree")
        terminal.expect("From the first.")
        terminal.enter("/nope")
        terminal.expect("no command /nope")
        terminal.enter("/model nonsense")
        terminal.enter(f"/model {second.model} {second.url}")
        terminal.enter("/help")
        terminal.expect("/undo")
        terminal.enter("/etc/hosts is what?")
        terminal.expect("From the second.")
        terminal.expect("\x1b[?2004h")
        terminal.type("\x04")
        assert terminal.finish() == 0
    assert "42x" in first.sent_text() and "one\ntwo\nthree" in first.sent_text()
    assert "From the first." in second.sent_text()
    with Terminal(*second.flags) as terminal:
        terminal.expect("\x1b[?2004h")
        terminal.type("/etc")
        terminal.expect("/hosts is what?")


def test_with_no_terminal_each_line_is_a_request(folder, scripted):
    server = scripted("One.", shell("touch a"), "Two.")
    done = hutch(*server.flags, "--yes", input=b"\xef\xbb\xbffirst\r\n\r\nsecond\r\nQuit\r\nthird")
    assert (done.stdout, done.returncode) == ("One.\nTwo.\n", 0)
    assert (folder / "a").exists()


def test_undo_owns_up_to_files_that_it_cannot_take_back(folder, scripted):
    done = hutch(*scripted(shell("touch a"), "Ok.").flags, "--live", input=b"first\n/undo\n")
    assert "not its changes to files" in done.stderr
    assert (folder / "a").exists()


def test_a_second_undo_says_that_nothing_is_left(scripted):
    with Terminal(*scripted("Ok.").flags) as terminal:
        for line in "first", "!true", "/undo":
            terminal.enter(line)
        terminal.answer("Go on?", "y")
        terminal.enter("/undo")
        terminal.expect("Only the last turn")


def test_a_yes_covers_only_the_changes_that_were_listed(folder, tmp_path):
    go = tmp_path / "signals"
    go.mkdir()
    job = f"touch a; (until [ -e {go}/now ]; do sleep 0.05; done; touch late) &"
    hutch("run", "--name", "box", "--read", go, job)
    with Terminal("shell", "box") as terminal:
        terminal.answer("[hutch]", "exit")
        terminal.expect("Apply this change?")
        (go / "now").touch()
        hutch("run", "--name", "box", "until [ -e late ]; do sleep 0.05; done")
        terminal.type("y\r")
        terminal.expect("late")
        terminal.answer("Apply these changes?", "n")
        terminal.finish()
    assert list(folder.iterdir()) == []


def test_a_mistyped_command_is_no_request_but_a_path_is(scripted):
    server = scripted("It is empty.")
    done = hutch(*server.flags, input=b"/dicard notes.txt\n/tmp is full?\n")
    assert "There is no command /dicard" in done.stderr and done.stdout == "It is empty.\n"
