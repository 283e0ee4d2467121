import gc
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time

import pytest

from hutch import Computer, HutchError
from hutch.errors import ComputerLost
from tests.helpers import eventually, host_processes
from tests.users import as_current_user

OWNER = """
import pickle, sys, hutch
pc = hutch.Computer(**pickle.loads(bytes.fromhex(sys.argv[1])))
print("starting", flush=True)
pc.shell(sys.stdin.readline(), on_output=lambda text: print(text, end="", flush=True))
"""


def unique_sleep():
    return f"sleep {random.SystemRandom().randrange(10**6, 10**7)}"


def cut_the_stream(pc):
    os.killpg(pc._session.site._sandbox.process.pid, signal.SIGKILL)


@pytest.mark.parametrize("delay", [0.005, 0.05, None])
def test_nothing_outlives_a_killed_owner(backend_options, tmp_path, delay):
    sleep = unique_sleep()
    options = pickle.dumps({**backend_options, "workdir": tmp_path}).hex()
    with subprocess.Popen([sys.executable, "-c", OWNER, options], stdin=-1, stdout=-1, text=True) as owner:
        print(f"setsid {sleep} & echo running; {sleep}", file=owner.stdin, flush=True)
        owner.stdout.readline()
        time.sleep(delay) if delay else owner.stdout.readline()
        owner.kill()
    eventually(lambda: not host_processes(sleep) and not host_processes(str(tmp_path)))


def test_close_ends_everything_and_is_final(pc):
    sleep = unique_sleep()
    with pc:
        pc.shell(f"setsid {sleep} &")
        pc.spawn(sleep)
    eventually(lambda: not host_processes(sleep))
    pc.close()
    with pytest.raises(HutchError, match="closed"):
        pc.shell("true")


def test_closing_ends_a_running_call(pc):
    with pytest.raises(ComputerLost, match="closed"):
        pc.shell("echo a; sleep 99", on_output=lambda _: threading.Thread(target=pc.close).start())


def test_a_forgotten_computer_is_closed(backend_options):
    sleep = unique_sleep()
    Computer(**backend_options).shell(f"{sleep} &")
    gc.collect()
    eventually(lambda: not host_processes(sleep))


def test_closing_leaves_no_descriptor_or_thread(make_computer, tmp_path):
    def use_one():
        with make_computer(workdir=tmp_path / "cwd") as pc:
            pc.shell("true", stdin=bytes(1_000_000))

    def held():
        return set(os.listdir("/proc/self/fd")), set(threading.enumerate())

    use_one()
    before = held()
    use_one()
    eventually(lambda: all(len(now) <= len(then) for now, then in zip(held(), before, strict=True)))


def test_a_job_of_a_lost_sandbox_is_not_taken_for_a_new_one(make_computer):
    pc = make_computer(idle_timeout=0.3)
    old = pc.spawn("sleep 99")
    eventually(lambda: not pc.running, 30)
    pc.spawn("sleep 99")
    with pytest.raises(HutchError, match="lost"):
        old.kill()


def test_a_fork_of_the_owner_can_neither_use_nor_end_it(pc):
    def in_the_fork():
        with pytest.raises(HutchError, match="forked"):
            pc.shell("true")
        pc.close()

    pc.shell("kept=1")
    as_current_user(in_the_fork)
    assert pc.shell("echo $kept").stdout == "1\n"


def test_closing_one_leaves_another_alone(make_computer):
    busy, other = make_computer(), make_computer().start()
    assert busy.shell("echo a; sleep 0.3; echo b", on_output=lambda _: other.close()).stdout == "a\nb\n"


def test_a_cut_stream_is_an_error_and_nothing_runs_again(make_computer, tmp_path):
    pc = make_computer(workdir=tmp_path / "cwd", live=True)
    with pytest.raises(ComputerLost):
        pc.shell("kept=1; echo once >> runs; echo a; sleep 2", on_output=lambda _: cut_the_stream(pc))
    after = pc.shell("cat runs; echo [$kept]")
    assert (after.stdout, after.restarted) == ("once\n[]\n", True)
    assert "gone" in after.notice and not pc.shell("true").restarted


@pytest.mark.isolated
def test_staged_changes_outlive_the_sandbox(make_computer, tmp_path):
    pc = make_computer(workdir=tmp_path / "cwd")
    pc.shell("echo staged > file")
    pc.changes()
    cut_the_stream(pc)
    eventually(lambda: not pc.running)
    assert pc.shell("cat file").stdout == "staged\n"
    assert os.listdir(tmp_path / "cwd") == []


def test_idle_time_counts_from_the_end_of_a_call(make_computer):
    pc = make_computer(idle_timeout=1)
    assert pc.shell("kept=1; sleep 1.5; echo ok").stdout == "ok\n"
    assert pc.shell("echo $kept").stdout == "1\n"
    eventually(lambda: not pc.running)
    after = pc.shell("echo [$kept]")
    assert (after.stdout, after.restarted) == ("[]\n", True) and "without a call" in after.notice


def test_slow_looks_at_the_limits_do_not_put_off_the_end_of_a_frozen_computer(monkeypatch):
    looks = []
    monkeypatch.setattr("hutch.core.calls._STOP_PATIENCE", 1)
    with Computer(backend="local") as pc:
        pc.shell("true")
        sandbox = pc._session.site._sandbox
        monkeypatch.setattr(sandbox, "limits_hit", lambda errors: looks.append(time.sleep(0.5)) or {})
        os.kill(sandbox._guest_pid, signal.SIGSTOP)
        with pytest.raises(ComputerLost, match="did not answer"):
            pc.shell("true", timeout=0.5)
    assert len(looks) <= 4


def test_signals_that_the_owner_blocks_still_work_inside(make_computer):
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD, signal.SIGURG, signal.SIGINT})
    try:
        pc = make_computer().start()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
    assert pc.exec(["true"], timeout=20).ok
    assert not pc.shell("while :; do :; done", timeout=0.3).restarted
