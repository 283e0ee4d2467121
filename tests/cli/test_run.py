"""`hutch run` in pipes, `hutch shell`, and named computers."""

import json
import os
import shlex
import subprocess

from hutch import settings
from hutch.cli import start
from hutch.cli.run import run
from hutch.network.policy import Policy
from tests.cli.terminal import HUTCH, Terminal, hutch


def options_of(*flags):
    return start.computer_options(run.parse([*flags, "true"]))


def test_streams_and_status_are_the_codes():
    done = hutch("run", "printf out; printf err >&2; exit 3")
    assert (done.stdout, done.stderr, done.returncode) == ("out", "err", 3)
    assert hutch("run", "trap 'echo bye' EXIT; set -e; false; echo never").stdout == "bye\n"
    assert hutch("run", "true").stderr == ""


def test_every_byte_passes_through():
    data = bytes(range(256)) * 20_000
    assert hutch("run", "cat", input=data, text=False).stdout == data


def test_endless_pipes_end_when_the_reader_has_enough():
    command = shlex.join(HUTCH)
    script = f"yes | {command} run 'head -1'; {command} run 'yes n' | head -1"
    done = subprocess.run(["sh", "-c", script], capture_output=True, timeout=30)
    assert (done.stdout, done.stderr) == (b"y\nn\n", b"")


def test_input_that_stays_open_holds_nothing_up():
    with subprocess.Popen([*HUTCH, "run", "echo hi"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.wait(30) == 0
        assert process.stdout.read() == b"hi\n"


def test_python_prints_its_last_value_or_its_error():
    assert hutch("run", "--python", "print('a'); int(input()) * 2", input=b"21\n").stdout == "a\n42\n"
    done = hutch("run", "--python", "1/0")
    assert done.returncode == 1
    assert "ZeroDivisionError" in done.stderr


def test_a_timeout_keeps_the_output():
    done = hutch("run", "--timeout", "0.3", "echo a; sleep 30")
    assert (done.stdout, done.returncode) == ("a\n", 124)


def test_flags_add_to_settings():
    settings.path().write_text('env = ["A=saved", "B=saved", "NOT_SET_ANYWHERE"]')
    done = hutch("run", "--env", "B=x=y", "--env", "C", "echo $A $B $C $D", env=os.environ | {"C": "c", "D": "d"})
    assert done.stdout == "saved x=y c\n"


def test_settings_do_not_stand_in_the_way_of_a_chosen_backend(folder):
    settings.path().write_text('allow = ["a.test"]\nmemory = "1g"\nimage = "none"')
    assert hutch("run", "--backend", "local", "true").returncode == 0
    assert hutch("run", "--host", "touch a").returncode == 0
    assert (folder / "a").exists()


def test_an_image_outranks_a_saved_backend_that_has_none():
    settings.path().write_text('backend = "Local"')
    assert "backend" not in options_of("--image", "some")
    assert options_of()["backend"] == "local"


def test_a_path_to_hide_that_is_not_there_is_refused(folder):
    (folder / "key").write_text("secret")
    done = hutch("run", "-C", folder.name, "--hide", f"{folder.name}/key", "cat key", cwd=folder.parent)
    assert done.returncode == 2 and f"no such path in {folder}" in done.stderr
    assert hutch("run", "--hide", "/bin/sh", "true").returncode == 2  # Only the folder and --read paths are masked.
    assert "denied" in hutch("run", "--hide", "key", "--hide", "*.pem", "cat key").stderr


def test_hosts_as_people_list_them():
    options = options_of("--allow", "A.test, b.test,", "--allow", "https://c.test/?ids=1,2")
    assert Policy.parse(options["network"]).entries == ["a.test", "b.test", "c.test"]


def test_a_terminal_gets_escapes_as_text_and_cannot_be_reached():
    with Terminal("run", r"printf 'a\033[2J\377\0b\rc\n'; echo x > /dev/tty; read y < /dev/tty") as terminal:
        assert terminal.finish() != 0
    assert terminal.text.startswith("a\\x1b[2J\ufffd\\x00b\nc\n")
    assert "x" not in terminal.text.splitlines()


def test_ctrl_c_stops_the_code_and_keeps_its_changes():
    with Terminal("run", "touch a; echo started; sleep 60") as terminal:
        terminal.expect("started")
        terminal.type("\x03")
        assert terminal.finish() == 130
    assert hutch("diff", "--list").stdout.split() == ["added", "a"]


def test_a_named_computer_lasts_and_its_changes_outlast_it(folder, tmp_path):
    assert "hutch apply box" in hutch("run", "--name", "box", "A=kept; touch a").stderr
    settings.path().write_text('allow = ["a.test"]')  # A running computer is not held to new settings.
    assert hutch("run", "--name", "box", "echo $A", cwd=tmp_path).stdout == "kept\n"
    entry = json.loads(hutch("ls", "--json").stdout)
    assert (entry["name"], entry["backend"], entry["changes"], entry["folder"]) == ("box", "local", 1, str(folder))
    assert hutch("apply").returncode == 0
    assert hutch("undo", "box", cwd=tmp_path).returncode == 0
    assert "still waiting" in hutch("rm", "box").stderr
    assert hutch("ls").stdout.splitlines()[1].split()[:2] == ["box", "stopped"]
    assert hutch("run", "--name", "box", "ls", cwd=tmp_path).stdout == "a\n"
    assert not (folder / "a").exists()
    assert hutch("apply", "box", cwd=tmp_path).returncode == 0
    assert (folder / "a").exists()


def test_flags_can_be_repeated_after_the_settings_have_grown():
    flags = ["--name", "box", "--allow", "b.test", "--env", "B=2"]
    settings.path().write_text('allow = ["A.test"]\nenv = ["A=1"]')
    assert hutch("run", *flags, "C=3").returncode == 0
    settings.remember("allow", ["always.test"])
    settings.remember("env", ["A=later"])
    assert hutch("run", *flags, "echo $A$B$C").stdout == "123\n"
    assert "is running with network" in hutch("run", *flags, "--allow", "other.test", "true").stderr


def test_rm_with_force_drops_the_changes():
    hutch("run", "--name", "box", "touch a")
    hutch("run", "--name", "other", "true")
    assert hutch("rm", "--force", "box", "other").returncode == 0
    assert hutch("ls").stdout == ""


def test_shell_is_a_real_terminal(folder):
    with Terminal("shell") as terminal:
        terminal.answer("[hutch]", "stty size; touch made")
        terminal.expect("24 80")
        terminal.child.setwinsize(30, 100)
        terminal.answer("[hutch]", "until stty size | grep 100; do sleep 0.1; done; tr a-z A-Z")
        terminal.answer("30 100", "typed")
        terminal.answer("TYPED", "\x03")  # To one process: a shell script can lose a Ctrl-C while it forks.
        terminal.answer("[hutch]", "exit 5")
        terminal.answer("Apply this change?", "y")
        assert terminal.finish() == 5
    assert (folder / "made").exists()
