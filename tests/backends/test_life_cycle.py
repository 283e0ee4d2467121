import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from hutch.backends.container import DockerBackend, PodmanBackend
from hutch.errors import ComputerLost, StartError
from hutch.home import state_dir
from tests.backends.containers import container_of, fact, left_behind, on_docker, on_each_engine
from tests.engines import DEFAULT, engine
from tests.helpers import eventually, host_processes, make_wheel

OWNER = """
import sys, hutch
pc = hutch.Computer(backend=sys.argv[1])
twin = pc.fork() if sys.argv[2:] else None
print(pc.files.read("/etc/hostname").decode().strip(), twin and twin.options.snapshot, flush=True)
pc.shell("sleep 99")
"""


def owner_of_a_computer(backend, *more):
    return subprocess.Popen([sys.executable, "-c", OWNER, backend, *more], stdout=subprocess.PIPE, text=True)


def has_image(backend, image):
    return subprocess.run([backend, "image", "inspect", image], capture_output=True).returncode == 0


def nothing_is_left(backend, log):
    label = log.read_text().partition("--label=")[2].split()[0]
    eventually(lambda: not host_processes(label), 30)  # the client and the reaper
    eventually(lambda: not left_behind(backend, log), 30)  # the engine may still be carrying out `--rm`
    return not os.listdir(state_dir("shortcuts"))


@pytest.mark.parametrize(("backend", "delay"), [("docker", 0), ("docker", 0.05), ("docker", 0.2), ("podman", 0.1)])
def test_an_owner_killed_during_start_up_leaves_no_container(backend, wrap_engine, delay):
    log = wrap_engine()
    with owner_of_a_computer(backend) as owner:
        eventually(log.read_text)
        time.sleep(delay)
        owner.kill()
    assert nothing_is_left(backend, log)


@on_each_engine
def test_a_container_that_was_created_late_and_never_started_is_removed(backend, wrap_engine):
    log = wrap_engine('[ "$1" = run ] && { sleep 1; shift; set -- create "$@"; exec >/dev/null; }')
    with owner_of_a_computer(backend) as owner:
        eventually(log.read_text)
        owner.kill()
    assert nothing_is_left(backend, log) and "rm -fv" in log.read_text()


@on_each_engine
def test_a_guest_that_will_not_exit_goes_with_its_killed_owner(backend, wrap_engine):
    log = wrap_engine()
    with owner_of_a_computer(backend) as owner:
        container = owner.stdout.readline().split()[0]
        os.kill(int(engine(backend, "inspect", "--format={{.State.Pid}}", container)), signal.SIGSTOP)
        owner.kill()
    assert nothing_is_left(backend, log)


@on_each_engine
def test_closing_leaves_no_container_or_volume(backend, make_computer, wrap_engine, tmp_path):
    log = wrap_engine()
    with make_computer(workdir=tmp_path / "cwd") as pc:
        volume = fact(pc, "{{range .Mounts}}{{.Name}}{{end}}")
        assert volume in engine(backend, "volume", "ls", "-q").split()
    assert not left_behind(backend, log)
    assert volume not in engine(backend, "volume", "ls", "-q").split()


@on_each_engine
def test_a_container_removed_from_outside_is_replaced(backend, make_computer, tmp_path):
    pc = make_computer(workdir=tmp_path / "cwd")
    pc.shell("kept=1; echo staged > file")
    pc.changes()
    container, volume = container_of(pc), fact(pc, "{{range .Mounts}}{{.Name}}{{end}}")

    def remove(_):
        engine(backend, "rm", "--force", *["--time=0"] * (backend == "podman"), container)

    with pytest.raises(ComputerLost):
        pc.shell("echo a; sleep 99", on_output=remove)
    after = pc.shell("cat file; echo [$kept]")
    assert (after.stdout, after.restarted) == ("staged\n[]\n", True) and "gone" in after.notice
    assert volume not in engine(backend, "volume", "ls", "-q").split()


@on_docker
def test_a_call_right_after_the_removal_gets_a_new_container(backend, make_computer, wrap_engine):
    real = shutil.which(backend)
    wrap_engine(f'[ "$1" = run ] && {{ {real} "$@"; exec sleep 0.2; }}')  # the stream outlives the container
    pc = make_computer()
    engine(backend, "rm", "--force", container_of(pc))
    after = pc.shell("echo ok")
    assert (after.stdout, after.restarted) == ("ok\n", True)


@on_docker
def test_a_named_computers_container_is_recognisable_and_expires(backend, make_computer, wrap_engine):
    log = wrap_engine()
    with make_computer(name="my project/é", idle_timeout=2) as pc:
        assert fact(pc, "{{.Name}}").lstrip("/").startswith("hutch-my-project-")
    assert nothing_is_left(backend, log)


@on_each_engine
def test_a_name_that_is_taken_is_an_error_and_its_holder_is_kept(backend, make_computer):
    name = f"taken-{os.urandom(4).hex()}"
    kind = {"docker": DockerBackend, "podman": PodmanBackend}[backend]
    engine(backend, "create", "--name", name, DEFAULT)
    try:
        with pytest.raises(StartError, match=f"Another container is called {name}"):
            make_computer(name=name, backend=kind(exact_name=True)).start()
    finally:
        assert engine(backend, "rm", name)


@on_each_engine
def test_a_fork_has_the_packages_and_leaves_no_image(backend, make_computer, tmp_path):
    wheel = make_wheel(tmp_path / "cwd")
    pc = make_computer(workdir=tmp_path / "cwd")
    assert pc.shell(f"pip install --no-index {wheel}").ok
    with pc.fork() as twin, twin.fork() as grandchild:
        snapshots = [twin.options.snapshot, grandchild.options.snapshot]
        pc.close()
        twin.close()
        assert grandchild.python("import tiny; tiny.VALUE").value == "7"
        assert grandchild.changes() == []
        images = [engine(backend, "image", "inspect", "--format={{.Id}}", snapshots[1])]
        images += [engine(backend, "image", "inspect", "--format={{.Parent}}", snapshots[1])]
    assert not any(has_image(backend, image) for image in (*snapshots, *images))


@on_docker
def test_a_lost_fork_starts_again_from_the_first_image(backend, make_computer):
    with make_computer(image="python:3.10-slim").fork() as twin:
        engine(backend, "kill", container_of(twin))
        eventually(lambda: not twin.running)
        assert twin.shell("python -V").stdout.startswith("Python 3.10.")


@on_docker
def test_a_killed_owner_leaves_no_snapshot(backend, wrap_engine):
    log = wrap_engine()
    with owner_of_a_computer(backend, "fork") as owner:
        snapshot = owner.stdout.readline().split()[1]
        assert has_image(backend, snapshot)
        owner.kill()
    eventually(lambda: not has_image(backend, snapshot), 30)
    assert nothing_is_left(backend, log)
