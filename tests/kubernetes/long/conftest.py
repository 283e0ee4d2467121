"""Runs the tests of staged changes on the cluster."""

import pytest

from tests.workspace.conftest import folder, pc  # noqa: F401


@pytest.fixture
def staging():
    return "copy"


@pytest.fixture
def start(make_computer, folder, staging):  # noqa: F811
    return lambda **options: make_computer(**{"workdir": folder, "staging": staging, **options})


def pytest_collection_modifyitems(items):
    """Leaves out those that use no computer, or choose their own backend."""
    borrowed = "long/test_staged_changes.py"
    items[:] = [item for item in items if "start" in item.fixturenames or not str(item.path).endswith(borrowed)]
