"""Runs the tests of staged changes on the cluster."""

from pathlib import Path

import pytest

from tests.workspace.conftest import folder, pc  # noqa: F401


@pytest.fixture
def staging():
    return "copy"


@pytest.fixture
def start(make_computer, folder, staging):  # noqa: F811
    def start(**options):
        if options.get("read"):
            pytest.skip("a pod cannot mount a read path")
        return make_computer(**{"workdir": folder, "staging": staging, **options})

    return start


def pytest_collection_modifyitems(items):
    """Leaves out those that use no computer, or choose their own backend."""
    items[:] = [item for item in items if item.path.parent != Path(__file__).parent or "start" in item.fixturenames]
