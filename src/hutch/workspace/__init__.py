"""Staged changes: a sandbox works on a private view of the user's folder, and the user takes or drops what it did.

A *stage* holds the sandbox's version of each path that it has taken over, and a *ledger* of the versions it started
from. A *view*, the overlay or the copy, keeps the stage and the sandbox in step. Everything else is the same for both:
comparing the stage with the folder gives *edits*, which are grouped into *changes* and applied in a *transaction*.
"""

from hutch.workspace.changes import Applied, Change, ConflictError
from hutch.workspace.guest import Entry, Guest, Mount
from hutch.workspace.hidden import hidden_paths
from hutch.workspace.live import LiveWorkspace, open_workspace
from hutch.workspace.review import OutdatedError, Review
from hutch.workspace.waiting import Waiting, list_waiting, open_waiting
from hutch.workspace.workspace import Workspace

__all__ = [
    "Applied",
    "Change",
    "ConflictError",
    "Entry",
    "Guest",
    "LiveWorkspace",
    "Mount",
    "OutdatedError",
    "Review",
    "Waiting",
    "Workspace",
    "hidden_paths",
    "list_waiting",
    "open_waiting",
    "open_workspace",
]
