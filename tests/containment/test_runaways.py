"""Limits at which the kernel ends nothing, so that hutch has to."""

import os
import subprocess
import time

import pytest

from hutch import Computer
from hutch.backends import limits

START_MANY = """
import os, subprocess
started = []
try:
    for _ in range(64):
        %s
except OSError:
    pass
"""


@pytest.mark.parametrize(
    ("start", "status"),
    [
        ("started.append(subprocess.Popen(['sleep', '60']))", "{-15}"),
        ("os.fork() or os.execvp('sleep', ['sleep', '60'])", "set()"),
    ],
    ids=["Popen", "fork"],
)
def test_what_python_started_past_the_process_limit_makes_room_again(as_each_user, start, status):
    @as_each_user
    def check():
        with Computer(backend="local", processes=32, timeout=20) as pc:
            assert "limit of 32 processes" in pc.python(START_MANY % start).notice
            after = pc.shell("/bin/echo ok | cat | cat")
            assert (after.output, after.notice) == ("ok\n", "")
            assert pc.python("{each.wait() for each in started}").value == status


def test_a_runaway_that_outlives_its_call_is_ended_once_nothing_else_can_start(as_each_user):
    @as_each_user
    def check():
        with Computer(backend="local", processes=32, timeout=20) as pc:
            pc.shell("kept=1; tail -f /dev/null & (read -t 0.5 <> <(:); while :; do sleep 99 & done) &")
            give_up = time.monotonic() + 30
            while "had filled the computer" not in pc.shell("/bin/true").notice:
                assert time.monotonic() < give_up
                time.sleep(0.3)
            assert pc.shell("echo $kept | cat; pgrep -c tail; pgrep -c sleep").output == "1\n1\n0\n"


@pytest.fixture
def small_disk(tmp_path):
    if os.geteuid():
        pytest.skip("only root can mount a disk")
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def assert_stopped_before_the_disk_is_full(pc):
    """The folder is on a disk of 256 MiB."""
    pc.shell("kept=yes")
    result = pc.shell("for i in $(seq 150); do head -c 2M /dev/zero; sleep 0.02; done > big")
    assert not result.ok and "The disk has only" in result.notice
    assert 128 < pc.files.stat("big").size / 2**20 < 250
    after = pc.shell("rm big; echo $kept")
    assert (after.output, after.notice) == ("yes\n", "")


@pytest.mark.parametrize("live", [True, False], ids=["live", "staged"])
def test_a_call_is_stopped_before_it_fills_the_disk(small_disk, monkeypatch, live):
    monkeypatch.setenv("HUTCH_HOME", str(small_disk / "home"))
    (small_disk / "project").mkdir()
    with Computer(small_disk / "project", backend="local", live=live) as pc:
        assert_stopped_before_the_disk_is_full(pc)


def test_only_a_fall_into_the_reserve_counts(monkeypatch):
    monkeypatch.setattr(limits, "_DISK_INTERVAL", 0)
    looks = [(9000, 0), (2100, 0), (2000, 1), (1990, 0), (None, 0), (1980, 1), (1980, 0), (5000, 0), (2020, 1)]
    free = iter([2**40, *(mebibytes and mebibytes * 2**20 for mebibytes, _ in looks)])
    watch = limits.DiskWatch(free.__next__)
    assert [len(watch.hits()) for _ in looks] == [hits for _, hits in looks]
