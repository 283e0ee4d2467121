import contextvars
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hutch import Computer, HutchError
from hutch.core import named
from hutch.errors import ComputerLost
from hutch.stream.steps import INTERRUPT
from hutch.workspace import list_waiting
from tests.helpers import eventually, host_processes
from tests.users import as_ordinary_user


@pytest.fixture
def name():
    return f"test/{os.urandom(4).hex()} é"


def in_another_process(options, code):
    script = f"import pickle, hutch; pc = hutch.Computer(**pickle.loads({pickle.dumps(options)!r})); print({code})"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.strip()


def keeper_of(name):
    lock = str(named.place(name).with_suffix(".lock"))
    for pid in host_processes("hutch.core.keeper"):
        if any(os.path.realpath(f"/proc/{pid}/fd/{fd}") == lock for fd in os.listdir(f"/proc/{pid}/fd")):
            return pid
    return None


def is_listed(name, options):
    return name in [computer.name for computer in named.running(options["backend"])]


def test_the_state_is_there_for_any_process(make_computer, backend_options, name):
    in_another_process({**backend_options, "name": name}, "pc.shell('a=1'), pc.python('x = 2'), pc.spawn('cat')")
    with make_computer(name=name) as pc:
        assert (pc.shell("echo $a").stdout, pc.python("x").value, pc.info.fresh) == ("1\n", "2", False)
        pc.files.write("big", bytes(6_000_000))
        assert pc.shell("cat big big", on_bytes=lambda *_: None).truncated
        pc.jobs()[0].write("hi")
        assert pc.jobs()[0].read(10) == "hi"
    assert is_listed(name, backend_options)
    pc.destroy()
    assert not is_listed(name, backend_options) and keeper_of(name) is None
    assert not pc.shell("true").restarted


def test_simultaneous_first_calls_make_one_computer(make_computer, backend_options, name):
    code = "pc.shell('n=$((n + 1)); echo $n').stdout"
    with ThreadPoolExecutor() as threads:
        counts = threads.map(lambda _: in_another_process({**backend_options, "name": name}, code), range(4))
    assert sorted(counts) == ["1", "2", "3", "4"]


@pytest.mark.isolated
def test_other_isolation_settings_are_refused_and_missing_ones_inherited(make_computer, tmp_path, name):
    make_computer(name=name, workdir=tmp_path / "cwd", env={"A": "secret"}, timeout=7).start()
    for other in ({"network": True}, {"workdir": tmp_path}, {"backend": "host"}, {"memory": "1g"}, {"env": {}}):
        with pytest.raises(HutchError, match="is running with") as refusal:
            Computer(name=name, **other).start()
        assert "secret" not in str(refusal.value)
    with Computer(name=name, network=False) as pc:
        assert (pc.options.workdir, pc.options.timeout) == (tmp_path / "cwd", 7)


def test_a_host_computer_is_never_attached_to_unasked(name):
    Computer(name=name, backend="host").start()
    with pytest.raises(HutchError, match="not a sandbox"):
        Computer(name=name).shell("true")


def test_it_expires_with_no_owner_but_not_during_a_call(make_computer, backend_options, name):
    pc = make_computer(name=name, idle_timeout=1)
    assert pc.shell("kept=1; sleep 1.5; echo ok").stdout == "ok\n"
    assert pc.shell("echo $kept").stdout == "1\n"
    eventually(lambda: not pc.running and keeper_of(name) is None)
    after = make_computer(name=name).shell("echo [$kept]")
    assert (after.stdout, after.restarted) == ("[]\n", True)
    assert pc.shell("echo ok").stdout == "ok\n"


@pytest.mark.isolated
def test_changes_outlive_the_keeper(make_computer, tmp_path, name):
    pc = make_computer(name=name, workdir=tmp_path / "cwd")
    pc.shell("echo staged > file")
    pc.changes()
    with pytest.raises(ComputerLost):
        pc.shell("echo a; sleep 99", on_output=lambda _: os.kill(keeper_of(name), signal.SIGKILL))
    after = pc.shell("cat file")
    assert (after.stdout, after.restarted) == ("staged\n", True)
    pc.destroy()
    assert [(waiting.name, waiting.changes) for waiting in list_waiting()] == [(name, 1)]


def test_removal_from_outside_is_told(make_computer, name):
    pc = make_computer(name=name)
    pc.shell("kept=1")
    make_computer(name=name).destroy()
    eventually(lambda: not pc.running)
    assert pc.shell("true").restarted


def test_a_client_that_dies_frees_the_shell(make_computer, backend_options, name):
    code = "pc.shell('kept=1; echo a; sleep 99', on_output=lambda _: __import__('os')._exit(0))"
    in_another_process({**backend_options, "name": name}, code)
    assert make_computer(name=name).shell("echo $kept", timeout=20).stdout == "1\n"


def test_a_failed_start_is_reported_and_leaves_nothing(name):
    with pytest.raises(HutchError, match="container backend"):
        Computer(name=name, backend="local", image="any").start()
    assert named.running() == []


def test_another_user_cannot_attach(hutch_home, name):
    if os.geteuid():
        pytest.skip("the tests were not started by root")
    Computer(name=name, backend="local").shell("secret=1")
    for folder in (hutch_home, *hutch_home.parents[:2]):
        folder.chmod(folder.stat().st_mode | 0o011)

    def attach():
        os.environ["HUTCH_HOME"] = str(hutch_home)
        with pytest.raises(HutchError, match="Permission denied"):
            Computer(name=name).shell("echo $secret")

    as_ordinary_user(attach)


def test_one_that_is_not_lasting_ends_with_its_last_user(make_computer, backend_options, name):
    first = make_computer(name=name, lasting=False).start()
    assert in_another_process({**backend_options, "name": name}, "pc.shell('a=1').ok") == "True"
    assert first.shell("echo $a").stdout == "1\n"
    first.close()
    eventually(lambda: not is_listed(name, backend_options), 30)


@pytest.mark.parametrize("backend", ["local"])
def test_a_quick_call_that_succeeds_still_hears_the_keepers_notices(make_computer, name):
    pc = make_computer(name=name, network=["allowed.invalid"])
    assert pc.shell(":").notice == ""
    assert pc.spawn("python3 -c 'import urllib.request as r; r.urlopen(\"http://b.invalid\")'").wait(30) == 1
    assert "b.invalid" in pc.shell(":").notice
    assert pc.shell(":").notice == ""


@pytest.mark.parametrize("backend", ["local"])
def test_a_folder_replaced_under_one_clients_shell_is_new_wherever_another_has_been(make_computer, tmp_path, name):
    for folder in "ab":
        (tmp_path / "project" / folder).mkdir(parents=True)
    first, second = (make_computer(workdir=tmp_path / "project", name=name) for _ in range(2))
    first.shell("cd a")
    second.shell("cd ../b")
    first.shell("cd ../a")
    (tmp_path / "project/a").rmdir()
    (tmp_path / "project/a").mkdir()
    (tmp_path / "project/a/new").touch()
    assert first.shell("ls").stdout == "new\n"


@pytest.mark.parametrize("attempt", [lambda name: Computer(name=name).start(), lambda name: named.running(name=name)])
def test_an_interrupted_attempt_to_reach_a_keeper_leaves_no_connection(name, attempt):
    def interrupted():
        INTERRUPT.set(interrupt := threading.Event())
        interrupt.set()
        attempt(name)

    with Computer(name=name, backend="local", lasting=False):
        threads = set(threading.enumerate())
        with pytest.raises(KeyboardInterrupt):
            contextvars.copy_context().run(interrupted)
        eventually(lambda: set(threading.enumerate()) <= threads)


@pytest.mark.parametrize("options", [{}, {"name": "a", "lasting": False}])
def test_a_programs_default_timeout_for_sockets_does_not_cut_its_computer_off(options):
    socket.setdefaulttimeout(0.05)
    try:
        with Computer(backend="local", **options) as pc:
            assert pc.shell("sleep 0.2; echo still").stdout == "still\n"
    finally:
        socket.setdefaulttimeout(None)
