from tests.workspace.test_crashes import *  # noqa: F403
