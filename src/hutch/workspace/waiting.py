"""Changes that computers have left waiting."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hutch.errors import WorkspaceError
from hutch.workspace.history import History, last_applied_by
from hutch.workspace.layout import Layout
from hutch.workspace.stage import Stage, stages, updated
from hutch.workspace.tree import Tree
from hutch.workspace.workspace import Workspace


class Waiting(NamedTuple):
    id: str
    name: str | None
    workdir: Path
    changes: int
    updated: float
    in_use: bool


def list_waiting(workdir: Path | None = None) -> list[Waiting]:
    """The waiting changes of one folder or of all, the latest first. Stages that hold none are cleared away."""
    found = []
    for stage in stages(workdir and _real(workdir)):
        with Workspace(stage) as workspace:
            when = updated(stage.folder)
            if count := _count(workspace, stage):
                found.append(Waiting(stage.folder.name, stage.name, workspace.workdir, count, when, not stage.claimed))
    return found


def open_waiting(workdir: Path, name: str | None = None) -> Workspace:
    """The changes with this name or id, else the folder's latest. With none waiting, it still serves to undo."""
    workdir = _real(workdir)
    for stage in stages(None if name else workdir):
        workspace = Workspace(stage)
        if name in (stage.name, stage.folder.name) if name else _count(workspace, stage):
            return workspace
        if name:
            stage.release()
        else:
            workspace.close()
    if name:
        layout = last_applied_by(name)
        if not layout:
            raise WorkspaceError(
                f"No changes are waiting under the name {name!r}. hutch ls lists the names; for a file, use --path."
            )
    else:
        past = History(Layout(workdir), Tree(workdir)).latest()
        layout = past.layout if past else Layout.of(workdir, at_own_path=True)
    try:
        return Workspace(Stage.create(layout, name))
    except OSError as error:
        raise WorkspaceError(f"Could not open the changes to {layout.workdir}: {error}") from error


def _count(workspace: Workspace, stage: Stage) -> int:
    with suppress(WorkspaceError):
        return len(workspace.changes())
    return len(stage.ledger.records) or 1  # what cannot be read must still be found, if only to be discarded


def _real(folder: Path) -> Path:
    return Path(os.path.realpath(folder))
