import math
import subprocess
import sys

import pytest

from hutch import Computer, HutchError


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"workdir": "/no/such/folder"}, "does not exist"),
        ({"workdir": ""}, "does not exist"),
        ({"workdir": __file__}, "not a folder"),
        ({"live": True}, "needs a workdir"),
        ({"live": "yes"}, "True or False"),
        ({"backend": "vm"}, "one of local"),
        ({"image": "--privileged"}, "dash"),
        ({"read": ["/no/such"]}, "does not exist"),
        ({"requirements": "flask"}, "requirements file 'flask' does not exist"),
        ({"env": {"A": 1}}, "must be text"),
        ({"env": {"A=B": "c"}}, "name of an environment variable"),
        ({"env": ["A"]}, "mapping"),
        ({"memory": "lots"}, "512m"),
        ({"memory": 4}, "at least 32m"),
        ({"cpus": 0}, "from 0.01"),
        ({"processes": 1.5}, "whole number"),
        ({"timeout": -1}, "positive"),
        ({"timeout": math.nan}, "positive"),
        ({"name": "a\nb"}, "printable"),
        ({"env": {"A": "é" * 70_000}}, "128 KiB"),
        ({"mount_at": "relative"}, "absolute"),
        ({"network": 5}, "list"),
    ],
)
def test_a_malformed_option_is_named(options, cause):
    with pytest.raises(HutchError, match=cause) as refusal:
        Computer(**options)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("size", ["1.5g", "1.5 GB", "1536M", "1536MiB", 1536 * 2**20])
def test_sizes_as_people_write_them(size):
    assert Computer(memory=size).options.memory == 1536 * 2**20


@pytest.mark.parametrize("promise", [{"network": False}, {"network": ["a.test"]}, {"live": False}, {"memory": "1g"}])
def test_the_host_refuses_what_promises_isolation(promise, tmp_path):
    with pytest.raises(HutchError, match="host backend cannot"):
        Computer(tmp_path, backend="host", **promise).shell("touch marker")
    assert not (tmp_path / "marker").exists()


def test_the_host_has_the_users_own_variables_and_files(tmp_path, monkeypatch):
    monkeypatch.setenv("OWN", "mine")
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".bash_history").write_text("ls\n" * 1000)
    with Computer(tmp_path, backend=" Host ") as pc:
        pc.shell("echo $OWN > file")
        assert not pc.info.isolated and pc.changes() == []
    assert (tmp_path / "file").read_text() == "mine\n"
    assert (tmp_path / ".bash_history").read_text() == "ls\n" * 1000


def test_importing_loads_nothing_else():
    script = "import sys; before = set(sys.modules); import hutch; print(*set(sys.modules) - before)"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "hutch\n"
