"""What the adapters' tests share."""

import contextlib
import importlib.util
import os
from pathlib import Path

import pytest

from tests import engines

EXAMPLES = Path(__file__).parents[2] / "examples"
PNG = bytes.fromhex("89504e470d0a1a0a") + b"pixels"

# deepagents starts Python for each file operation, and the image has no bytecode until root imports something.
_WITHOUT_ROOT = f"""
FROM {engines.DEFAULT}
RUN useradd --create-home guest && python3 -c "import base64, fnmatch, json, shutil, tempfile"
USER guest
"""

# The name keeps clear of `backend`, which is a fixture in Pydantic AI's suite.
on_each_backend = pytest.mark.parametrize("hutch_backend", ["local", "docker"], scope="class")
despite_langchains_old_fixture = pytest.mark.filterwarnings("ignore:Class-scoped fixtures defined as instance methods")


def require(*modules):
    """Skips if a framework is not installed, or fails under HUTCH_TEST_STRICT=1."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            reason = f"{module} is not installed"
            if os.environ.get("HUTCH_TEST_STRICT") == "1":
                pytest.fail(reason)
            pytest.skip(reason, allow_module_level=True)


def options_for(backend):
    return {"backend": "local"} if backend == "local" else engines.container_options(backend)


def options_without_root(backend, folder):
    """The suites check file permissions, which a container's root would pass through."""
    options = options_for(backend)
    if backend != "local":
        options["dockerfile"] = folder / "Dockerfile"
        options["dockerfile"].write_text(_WITHOUT_ROOT)
    return options


@contextlib.contextmanager
def own_home(folder):
    """For a computer that outlives one test, and with it the usual HUTCH_HOME."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HUTCH_HOME", str(folder))
        yield
