from tests.workspace.test_changes import *  # noqa: F403
from tests.workspace.test_crashes import *  # noqa: F403
from tests.workspace.test_git import *  # noqa: F403
from tests.workspace.test_jobs import *  # noqa: F403
from tests.workspace.test_review import *  # noqa: F403
