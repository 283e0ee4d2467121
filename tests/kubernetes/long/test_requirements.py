import tempfile

import pytest

from hutch.backends.kubernetes import packages
from hutch.errors import OptionError
from tests.backends import test_requirements as everywhere
from tests.backends.test_requirements import no_index  # noqa: F401
from tests.helpers import make_wheel


def test_files_wheels_and_constraints(make_computer, tmp_path):
    everywhere.test_a_file_may_name_files_wheels_and_constraints(make_computer, tmp_path)


def test_a_project(make_computer, tmp_path):
    everywhere.test_a_project_is_built_in_a_copy_without_its_secrets(make_computer, tmp_path)


def test_a_failure(make_computer, objects):
    everywhere.test_a_failure_says_what_pip_said_and_is_not_cached(make_computer)
    assert objects("jobs") == []


def test_a_named_computer_and_its_fork_have_a_wheel_from_where_a_pod_cannot_write(make_computer):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        asked = {"name": "shared", "requirements": [str(make_wheel(folder))]}
        make_computer(**asked).start()
        assert make_computer(**asked).shell("tiny").ok
        with make_computer(name="shared").fork() as twin:
            assert twin.python("import tiny").ok
    with pytest.raises(OptionError, match="is running with requirements"):
        make_computer(name="shared", requirements=["other"]).start()


def test_too_much_is_refused_and_not_kept(make_computer, tmp_path, monkeypatch, hutch_home):
    monkeypatch.setattr(packages, "MAX_ARCHIVE", 100)
    with pytest.raises(OptionError, match="Install them in an image"):
        make_computer(requirements=[str(make_wheel(tmp_path))]).start()
    assert [file.suffix for file in (hutch_home / "cache/requirements").iterdir()] in ([], [".lock"])
