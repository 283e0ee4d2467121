from tests.workspace.test_git import *  # noqa: F403
