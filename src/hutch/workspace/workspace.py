"""A folder's staged changes, and all that can be done with them."""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from hutch.errors import HutchError, OptionError, WorkspaceError
from hutch.workspace import paths as path_tools
from hutch.workspace.changes import Applied, Change, ConflictError, Unit, git_folder, units
from hutch.workspace.edits import Edit, Edits, closure, compare
from hutch.workspace.hidden import own_dirs_in
from hutch.workspace.history import History
from hutch.workspace.review import Review, sealed, versions
from hutch.workspace.stage import Stage
from hutch.workspace.state import UNKNOWN, State, is_folder
from hutch.workspace.transaction import Interfered, Step
from hutch.workspace.tree import Source
from hutch.workspace.view import View

Paths = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


class Workspace:
    """Safe to share between threads. With this class alone no computer is running: see `LiveWorkspace`."""

    def __init__(self, stage: Stage) -> None:
        self.workdir: Path = stage.layout.workdir
        self.name = stage.name
        self._stage = stage
        self._view = View(stage)
        self._lock = threading.RLock()
        self._history = History(stage.layout, stage.host)
        self._protected = set(map(stage.layout.parse, own_dirs_in(self.workdir)))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def changes(self) -> list[Change]:
        with self._working("read the changes"):
            return self._described(self._units(self._collect()))

    def diff(self, paths: Paths | None = None) -> str:
        """The changes as a patch for `git apply`. A file in a git folder is left out unless `paths` names it."""
        with self._working("read the changes"):
            wanted = self._wanted(paths)
            return self._patch(self._choose(self._units(self._collect()), wanted), wanted)[0]

    def review(self, paths: Paths | None = None, *, patch: bool = False) -> Review:
        """The changes for someone to decide on. With no `paths`, their patch leaves out bulk and binary data."""
        stage = self._stage
        with self._working("read the changes"):
            stage.upper.forget_digests()
            wanted, edits = self._wanted(paths), self._collect()
            chosen = self._choose(self._units(edits), wanted)
            in_patch = [unit for unit in chosen if paths is not None or not unit.change.bulk]
            text, digests = self._patch(in_patch, wanted, for_reading=paths is None) if patch else ("", {})
            edits = sealed(stage, _closure(edits, chosen), digests)
            return Review(self._described(chosen), versions(stage, edits), text)

    def apply(
        self,
        paths: Paths | None = None,
        *,
        trust: Paths | bool = (),
        overwrite: Paths | bool = (),
        reviewed: Review | None = None,
    ) -> Applied:
        """Write the changes, or those under `paths`, to the user's folder: all of them or none.

        A risky change is held back unless its risky paths are named in `trust` or `paths`. A conflict raises
        `ConflictError` unless it lies under `overwrite`. For either, True stands for every path. Any difference from
        what was `reviewed` raises `OutdatedError`.
        """
        with self._changing("apply the changes"), self._history.locked(), self._view.held():
            wanted, edits = self._wanted(paths), self._collect()
            found = self._units(edits)
            if reviewed is not None:
                edits |= self._as_reviewed(reviewed, _closure(edits, _under(found, wanted)), wanted)
            named = self._parse(trust) | wanted
            chosen: list[Unit] = []
            held: list[Unit] = []
            for unit in self._choose(found, wanted):
                is_trusted = trust is True or named >= self._parse(unit.change.risky)
                (chosen if is_trusted else held).append(unit)
            edits = _closure(edits, chosen)
            forced = self._parse(overwrite)
            conflicts = [path for path, edit in edits.items() if edit.conflict]
            if unsettled := [path for path in conflicts if not path_tools.within(path, forced)]:
                raise self._conflict(unsettled, "changed both in the sandbox and in your folder. Nothing was applied")
            applied = Applied(self._described(chosen), self._described(held))
            if edits:
                self._rebase(self._history.apply(self._steps(edits), self._stage.name, conflicts, self._build))
                self._view.show(self._collect())
            return applied

    def discard(self, paths: Paths | None = None) -> list[Change]:
        """Drop the changes, or those under `paths`."""
        with self._changing("discard the changes"), self._view.held():
            try:
                edits = self._collect()
            except WorkspaceError:
                if paths is not None:
                    raise
                edits = {}  # even what cannot be listed can be dropped
            found = self._units(edits)
            chosen = self._choose(found, self._wanted(paths))
            changes = self._described(chosen)
            dropped = {unit.path for unit in chosen}
            self._view.show(_closure(edits, [unit for unit in found if not path_tools.within(unit.path, dropped)]))
            return changes

    def undo(self) -> list[Change]:
        """Take back the folder's last apply, and put its changes back among those waiting."""
        stage = self._stage
        with self._changing("undo"), self._history.locked(), self._view.held():
            past = self._history.latest()
            if not past:
                raise WorkspaceError(f"There is no apply to undo in {self.workdir}")
            if past.layout.root != stage.layout.root:
                raise WorkspaceError(f"The last apply saw another git folder: run `hutch undo` in {self.workdir}")
            reversal = self._history.reversal(past)
            if conflicts := reversal.conflicts():
                raise self._conflict(conflicts, "changed in your folder since the apply. Nothing was undone")
            # The stage gets the changes before the folder loses them, so that a crash cannot lose both.
            edits = self._collect()
            bases = {path: before for path, before, _ in past.steps} | dict.fromkeys(past.overwrote, UNKNOWN)
            for path, before, after in past.steps:
                returned = Edit(path, bases[path], before, after, source=Source(stage.host, path))
                edits[path] = edits[path]._replace(base=bases[path]) if path in edits else returned
            self._view.show(edits)
            try:
                self._history.undo(past, reversal)
            except BaseException:
                self._rebase(past.steps)
                raise
            self._changed_on_host(bases)
            found = self._units(compare(stage))
            return self._described([unit for unit in found if any(edit.path in bases for edit in unit.edits)])

    def close(self) -> None:
        """Let go of the stage. It stays if it holds changes, or if that cannot be told."""
        stage = self._stage
        with self._lock:
            if not stage.claimed:
                return
            is_empty = False
            try:
                with suppress(HutchError, OSError):  # the sandbox may be gone; what reached the stage is kept
                    self._view.close()
                with suppress(HutchError, OSError):
                    stage.upper.forget_digests()
                    View(stage).collect()
                    is_empty = not compare(stage)
                with suppress(OSError):
                    if is_empty:
                        stage.destroy()
                    else:
                        stage.clear_scratch()
            finally:
                stage.release()

    @contextmanager
    def _working(self, purpose: str) -> Iterator[None]:
        with self._lock:
            try:
                self._history.recover()
                yield
            except Interfered as error:
                raise self._conflict(error.args, "changed in your folder just now. Nothing was written") from None
            except OSError as error:
                raise WorkspaceError(f"Could not {purpose} in {self.workdir}: {error}") from error

    @contextmanager
    def _changing(self, purpose: str) -> Iterator[None]:
        with self._working(purpose):
            if not self._stage.claimed:
                raise WorkspaceError(f"Could not {purpose}: a running computer is working on them")
            yield

    def _collect(self) -> Edits:
        if not self.workdir.is_dir():
            raise WorkspaceError(f"{self.workdir} no longer exists; its changes wait until it does, or are discarded")
        self._view.collect()
        return compare(self._stage)

    def _units(self, edits: Edits) -> list[Unit]:
        return units(self._stage, edits, self._protected) if edits else []

    def _described(self, chosen: list[Unit]) -> list[Change]:
        def describe(unit: Unit) -> Change:
            from hutch.workspace.commits import new_commits

            return replace(unit.change, commits=new_commits(self._stage, unit))

        return [describe(unit) if unit.change.type == "git" else unit.change for unit in chosen]

    def _parse(self, paths: Paths | bool) -> set[str]:
        if isinstance(paths, bool):
            return {""} if paths else set()
        given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        for path in given:
            if not isinstance(path, str | os.PathLike) or path == "":  # An unset variable must not stand for all.
                raise OptionError(f"{path!r} is not a path.")
        return set(map(self._stage.layout.parse, given))

    def _wanted(self, paths: Paths | None) -> set[str]:
        return self._parse(True if paths is None else paths)

    def _choose(self, found: list[Unit], wanted: set[str]) -> list[Unit]:
        if wanted == {""}:
            return found
        known = path_tools.with_ancestors(edit.path for unit in found for edit in unit.edits)
        if unknown := wanted - known - {"", self._stage.layout.folder}:
            raise WorkspaceError(f"No change is waiting at {path_tools.listed(map(self._stage.layout.shown, unknown))}")
        return _under(found, wanted)

    def _patch(self, chosen: list[Unit], named: set[str], for_reading: bool = False) -> tuple[str, dict[str, str]]:
        from hutch.workspace.patch import patch

        stage = self._stage
        edits = (edit for unit in chosen for edit in unit.edits)
        shown = (edit for edit in edits if edit.path in named or not git_folder(stage, edit.path))
        # A model may read the patch, so what it wrote over a secret is shown as new.
        safe = (edit._replace(before=None) if edit.conflict and self._hides(edit.path) else edit for edit in shown)
        return patch(stage, safe, for_reading)

    def _hides(self, path: str) -> bool:
        return path_tools.within(path, self._protected)

    def _as_reviewed(self, review: Review, edits: Edits, wanted: set[str]) -> Edits:
        """The edits, sealed with the content that was reviewed."""
        if not isinstance(review, Review):
            raise OptionError(f"reviewed must be what review() returned, not {type(review).__name__}.")
        stage = self._stage
        edits = sealed(stage, edits, {})
        expected = [path for path in review.versions if path_tools.within(stage.layout.parse(path), wanted)]
        review.require(versions(stage, edits), expected)
        return edits

    def _conflict(self, paths: Iterable[str], what: str) -> ConflictError:
        shown = [self._stage.layout.shown(path) for path in paths]
        return ConflictError(f"{path_tools.listed(shown)} {what}.", shown)

    def _steps(self, edits: Edits) -> list[Step]:
        host, ledger = self._stage.host, self._stage.ledger
        steps = []
        for path, _, before, after, conflict, _ in edits.values():
            if before and before.kind == "file":
                before, examined = host.seal(path, before), before
                if not host.matches(path, host.state(path), examined):
                    raise Interfered(path)
                if not conflict:  # an apply that is rolled back changes the file's stamp, but not its digest
                    ledger.set(path, ledger.records[path]._replace(base=before))
            if after:
                inherited = before.mode & 0o2000 if before and is_folder(before) else 0
                after = after._replace(mode=after.permissions | (inherited if is_folder(after) else 0))
            steps.append(Step(path, before, after))
        ledger.save()
        return steps

    def _build(self, step: Step, state: State, draft: str) -> None:
        stage = self._stage
        # Like git, give the file a new time, so that nothing built from the old version looks current.
        stage.host.create(draft, state._replace(mtime_ns=0), stage.export(step.path, state))
        if git_folder(stage, step.path) and state.kind == "file":
            now = stage.version(step.path)
            if not now or (now.size, now.mtime_ns, now.inode) != (state.size, state.mtime_ns, state.inode):
                raise WorkspaceError("Git is still at work in the sandbox. Nothing was applied; try again")

    def _rebase(self, steps: list[Step]) -> None:
        """Record that the user's folder now has the `after` of these steps."""
        ledger = self._stage.ledger
        for path, before, after in steps:
            if record := ledger.records.get(path):
                # The overlay may know a new folder only from `upper`.
                ledger.set(path, record._replace(base=after, covers=record.covers or not is_folder(before)))
        self._changed_on_host({path: after for path, _, after in steps})

    def _changed_on_host(self, versions: dict[str, State | None]) -> None:
        """Called with what an apply or an undo has left in the user's folder."""


def _under(found: list[Unit], wanted: set[str]) -> list[Unit]:
    """Naming a part of a git folder chooses all of it."""
    return [unit for unit in found if any(path_tools.within(edit.path, wanted) for edit in unit.edits)]


def _closure(edits: Edits, chosen: list[Unit]) -> Edits:
    return closure(edits, (edit.path for unit in chosen for edit in unit.edits))
