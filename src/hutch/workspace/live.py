"""The workspace of a computer."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from hutch.errors import WorkspaceError
from hutch.workspace import paths
from hutch.workspace.guest import Guest
from hutch.workspace.hidden import Secrets
from hutch.workspace.layout import Layout
from hutch.workspace.snapshots import Snapshots
from hutch.workspace.stage import Stage, stages
from hutch.workspace.state import State
from hutch.workspace.tree import Source
from hutch.workspace.upper import restage
from hutch.workspace.workspace import Workspace

if TYPE_CHECKING:
    from hutch.options import Options


class LiveWorkspace(Workspace):
    def __init__(self, stage: Stage, options: Options, overlay: bool) -> None:
        super().__init__(stage)
        self._snapshots = Snapshots(stage)
        self._secrets = Secrets(self.workdir, options.hide, options.reveal)
        self.hidden: list[Path] = []
        try:
            with self._working("stage the changes"):
                self._open_view(options, overlay)
        except BaseException:
            self.close()
            raise
        self.mounts = self._view.mounts

    def _open_view(self, options: Options, overlay: bool) -> None:
        stage = self._stage
        stage.clear_scratch()
        self.hidden = self._secrets.search()
        hidden = set(map(stage.layout.parse, self.hidden))
        self._protected |= hidden
        target = options.mount_at or str(self.workdir)
        if overlay:
            from hutch.workspace.overlay import OverlayView

            self._view = OverlayView(stage, target, hidden)
        else:
            from hutch.workspace.copy import CopyView

            self._view = CopyView(stage, target, self._secrets, hidden, self._lock)

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the folder is staged."""
        return self._view.notes

    def attach(self, guest: Guest) -> None:
        """To be called after every start of the sandbox."""
        with self._working("stage the changes"):
            self._view.attach(guest)

    def is_adrift(self) -> bool:
        """Whether the user has replaced the folder, so that only a new sandbox can see it."""
        return self._view.is_adrift()

    def before_call(self) -> None:
        if self._lock.acquire(blocking=False):  # whoever holds it is taking a closer look
            try:
                self._view.before_call()
            finally:
                self._lock.release()
        else:
            self._view.refresh()

    def after_call(self) -> None:
        if self._lock.acquire(blocking=False):
            try:
                self._view.after_call()
            finally:
                self._lock.release()

    def snapshot(self) -> int:
        with self._working("make a checkpoint"):
            return self._snapshots.take(self._collect())

    def restore(self, token: int) -> None:
        with self._changing("roll back"):
            edits = self._snapshots.edits(token)
            with self._view.held():
                self._view.collect()
                self._view.show(edits)

    def forget(self, token: int) -> None:
        with self._working("drop a checkpoint"):
            self._snapshots.forget(token)

    def fork(self) -> str:
        """Copy the changes to a new stage. Returns its id, for the `resume` option of another computer."""
        with self._working("fork"):
            upper = self._stage.upper
            edits = {path: edit._replace(source=Source(upper, path)) for path, edit in self._collect().items()}
            stage = Stage.create(self._stage.layout, name=None)
            try:
                restage(stage, edits, whiteouts=False)
            except BaseException:
                stage.destroy()
                raise
            stage.release()
            return stage.folder.name

    def _hides(self, path: str) -> bool:
        inner = paths.below(path, self._stage.layout.folder)
        return super()._hides(path) or any(map(self._secrets.holds, paths.with_ancestors([inner] if inner else [])))

    def _changed_on_host(self, versions: dict[str, State | None]) -> None:
        self._snapshots.rebase(versions)


def open_workspace(options: Options, overlay: bool) -> LiveWorkspace:
    """Claim a stage for a computer: the one of its name, the one that it resumes, or else a new one."""
    workdir = options.workdir
    assert workdir, "only a folder of the user's is staged"
    try:
        stage = _earlier_stage(options) if options.name or options.resume else None
        stage = stage or Stage.create(_layout(workdir, options, overlay), options.name)
    except OSError as error:
        raise WorkspaceError(f"Could not stage changes to {workdir}: {error}") from error
    return LiveWorkspace(stage, options, overlay)


def _layout(workdir: Path, options: Options, overlay: bool) -> Layout:
    layout = Layout.of(workdir, options.mount_at in (None, str(workdir)))
    # No copy can be made where a `read` path shows the user's own git folder.
    is_shown = layout.git and any((layout.root / layout.git).is_relative_to(path) for path in options.read)
    return Layout(workdir) if is_shown and not overlay else layout


def _earlier_stage(options: Options) -> Stage | None:
    """A stage that holds nothing may have been cleared away, so finding none is no error."""
    for stage in stages(options.workdir):
        fits = stage.folder.name == options.resume if isinstance(options.resume, str) else stage.name == options.name
        if fits and stage.claimed:
            if stage.ledger.records or os.listdir(stage.upper.root):
                return stage
            stage.destroy()
        elif fits and isinstance(options.resume, str):
            raise WorkspaceError(f"The changes {options.resume} are in use by another computer or command")
        stage.release()
    return None
