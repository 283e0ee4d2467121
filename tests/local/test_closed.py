"""What a local sandbox cannot see or do, whoever starts it."""

import os
import sys
from pathlib import Path

import pytest

from hutch import Computer
from hutch.errors import OptionError


def test_no_variables_no_home_and_a_read_only_system(as_each_user):
    def check():
        os.environ["HOST_SECRET"] = "swordfish"
        Path("diary").write_text("swordfish")
        Path("project").mkdir()
        with Computer("project", backend="local") as pc:
            assert "swordfish" not in pc.shell("env; cat /proc/*/environ /proc/*/cmdline; grep -r sword ~").output
            assert "HOST_SECRET" not in pc.python("import os; os.environ").value
            assert pc.shell("ls -A ~").stdout == "project\n"
            for path in (
                "/x",
                "/usr/x",
                "/etc/x",
                "/dev/x",
                f"{sys.prefix}/bin/x",
                f"{os.path.dirname(pytest.__file__)}/x",
            ):
                assert not pc.shell(f"touch {path}").ok, path
            assert pc.shell("mkdir -p ~/.cache/t && touch /tmp/x /var/tmp/x /dev/shm/x").ok
            assert pc.python("import socket; [name for _, name in socket.if_nameindex()]").value == "['lo']"
        assert not Path(".cache").exists()

    as_each_user(check)


def test_no_privilege_is_left(as_each_user):
    def check():
        with Computer(backend="local", read=["/etc"]) as pc:
            status = pc.shell("cat /proc/self/status /proc/1/status").stdout.splitlines()
            assert {line.split()[1] for line in status if line.startswith("Cap")} == {"0" * 16}
            assert pc.shell("id -u").stdout != "0\n"
            for test in (
                "-w /proc/sys/kernel/core_pattern",
                "-w /proc/sysrq-trigger",
                "-r /etc/shadow",
                "-O /dev/null",
            ):
                assert not pc.shell(f"test {test}").ok, test

    as_each_user(check)


@pytest.mark.parametrize("live", [False, True])
def test_a_private_folder_is_fully_usable(as_each_user, live):
    def check():
        os.umask(0o077)
        for folder in ("project/sub", "data"):
            os.makedirs(folder)
            Path(folder, "file").write_text("mine\n")
        os.symlink("data", "shortcut")
        with Computer("project", backend="local", live=live, read=["shortcut"]) as pc:
            result = pc.shell("cat ../shortcut/file >> sub/file && mkdir sub/new && ! touch ../data/x")
            assert result.ok, result.output
            if not live:
                assert Path("project/sub/file").read_text() == "mine\n"
                pc.apply()
        assert Path("project/sub/file").read_text() == "mine\nmine\n"
        assert {os.stat(path).st_uid for path in ("project/sub/file", "project/sub/new")} == {os.geteuid()}

    as_each_user(check)


def test_the_home_folder_as_workdir(as_each_user):
    def check():
        Path("notes").write_text("a\n")
        with Computer(Path.home(), backend="local", staging="overlay") as pc:
            assert pc.shell("echo b >> ~/notes; mkdir -p ~/.cache; ls ~/.hutch/state").exit_code
            assert [change.path for change in pc.apply().changes] == [".cache", "notes"]
        assert Path("notes").read_text() == "a\nb\n"

    as_each_user(check)


def test_mount_at(tmp_path):
    (tmp_path / "file").write_text("a")
    with Computer(tmp_path, backend="local", mount_at="/srv/app") as pc:
        assert pc.shell(f"pwd; cat file; ls {tmp_path}").stdout == "/srv/app\na"


@pytest.mark.parametrize("options", [{"mount_at": "/usr/src/no-such-app"}, {"read": ["/"]}, {"read": ["/dev/null"]}])
def test_a_place_that_is_the_systems_is_refused_by_name(options):
    with pytest.raises(OptionError, match=f"{next(iter(options))} cannot"):
        Computer(backend="local", **options).start()


def test_reading_a_folder_that_holds_part_of_the_system():
    with Computer(backend="local", read=["/sys"]) as pc:
        assert pc.shell("ls /sys/kernel").ok


def test_the_hardware_can_be_inspected():
    model = next(
        line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith(("model name", "CPU"))
    )
    with Computer(backend="local") as pc:
        assert model in pc.shell("cat /proc/cpuinfo").stdout
        assert pc.shell("ls /sys/class /sys/bus /sys/devices/system/cpu").ok
