from tests.workspace.test_jobs import *  # noqa: F403
