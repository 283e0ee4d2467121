from tests.workspace.test_changes import *  # noqa: F403
