"""LangChain's, Pydantic AI's and Inspect's own suites, unchanged, on the cluster."""

import secrets

import pytest

from hutch import AsyncComputer, Computer
from tests.cluster import cluster_options
from tests.integrations.conftest import anyio_backend, nothing_leaves_the_machine  # noqa: F401
from tests.integrations.support import despite_langchains_old_fixture, require

require("deepagents", "inspect_ai", "langchain_tests")

from inspect_ai.util._sandbox.self_check import *  # noqa: E402, F403
from langchain_tests.integration_tests import SandboxIntegrationTests  # noqa: E402
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite  # noqa: E402

from hutch.integrations.deepagents import HutchSandbox  # noqa: E402
from hutch.integrations.inspect import HutchConfig, HutchSandboxEnvironment  # noqa: E402
from hutch.integrations.pydantic_ai import HutchWorkspace  # noqa: E402

pytestmark = pytest.mark.anyio

NEED_A_SECOND_USER = {"test_exec_as_user", "test_read_file_as_user", "test_write_file_as_user"}


@pytest.fixture(scope="module")
async def one_sample():
    config = HutchConfig(**cluster_options())
    environments = await HutchSandboxEnvironment.sample_init("check", config, {})
    yield environments["default"]
    await HutchSandboxEnvironment.sample_cleanup("check", config, environments, interrupted=False)


@pytest.fixture
def sandbox_env(one_sample, request):
    if request.node.originalname in NEED_A_SECOND_USER:
        request.applymarker(pytest.mark.xfail(reason="a restricted pod has one user, who is not root", strict=True))
    return one_sample


@despite_langchains_old_fixture
class TestLangChainSuite(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with Computer(**cluster_options()) as pc:
            yield HutchSandbox(pc)


# Without a parameter of such a name, the suite's fixture `backend` would be replaced with the backend suite's.
@pytest.mark.parametrize("hutch_backend", ["kubernetes"], scope="class")
class TestPydanticSuite(WorkspaceBackendSuite):
    @pytest.fixture(scope="class")
    @classmethod
    def fresh_backend(cls, hutch_backend):
        made = []

        def make():
            made.append(Computer(name=secrets.token_hex(4), **cluster_options()))
            return HutchWorkspace(made[-1])

        yield make
        for computer in made:
            computer.destroy()

    @pytest.fixture(scope="class")
    @classmethod
    def backend(cls, fresh_backend):
        return fresh_backend()

    @pytest.fixture
    def attach_backend(self):
        return lambda ref: HutchWorkspace.attach(ref, backend="kubernetes")

    @pytest.fixture
    def destroy_environment(self):
        return lambda backend: AsyncComputer(name=backend.ref.id, backend="kubernetes").destroy()
