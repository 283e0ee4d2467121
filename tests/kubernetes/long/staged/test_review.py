from tests.workspace.test_review import *  # noqa: F403
