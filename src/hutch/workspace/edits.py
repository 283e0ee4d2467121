"""Edits: where the sandbox's version differs from the user's, entry by entry."""

from collections.abc import Iterable
from typing import NamedTuple

from hutch.workspace import kinds, paths
from hutch.workspace.stage import Stage
from hutch.workspace.state import UNKNOWN, State, is_folder
from hutch.workspace.tree import Source


class Edit(NamedTuple):
    path: str
    base: State | None  # the user's version when the sandbox took the path over
    before: State | None  # the user's version now
    after: State | None  # the sandbox's version
    conflict: bool = False
    source: Source | None = None  # where the bytes of `after` are, if not in the stage

    @property
    def removes_folder(self) -> bool:
        return is_folder(self.before) and not is_folder(self.after)

    @property
    def makes_folder(self) -> bool:
        return is_folder(self.after) and not is_folder(self.before)


Edits = dict[str, Edit]


def compare(stage: Stage) -> Edits:
    """The stage's edits, parents first."""
    host, upper, records = stage.host, stage.upper, stage.ledger.records
    edits: Edits = {}
    frame = stage.layout.frame
    for path, (base, deleted, _) in records.items():
        after = stage.version(path)
        if path in frame or not (after or deleted) or upper.matches(path, after, base):
            continue
        if after and path.endswith("/config"):  # its text decides whether it is risky, so it must not change
            after = upper.seal(path, after)
        before = host.state(path)
        if not _is_git_noise(path, before, after) and not host.agrees(path, before, upper, after):
            edits[path] = Edit(path, base, before, after, conflict=not host.matches(path, before, base))

    # The user may have removed a folder in which the sandbox works...
    for folder in {folder for edit in edits.values() if edit.after for folder in paths.ancestors(edit.path)}:
        if folder not in edits and not is_folder(before := host.state(folder)):
            base = records[folder].base if folder in records else None
            edits[folder] = Edit(folder, base, before, stage.version(folder), conflict=before is not None)
    # ...or added to one that the sandbox has removed.
    for edit in list(edits.values()):
        if edit.removes_folder and not ((above := edits.get(paths.parent(edit.path))) and above.removes_folder):
            for path, before in host.walk(edit.path):
                edits.setdefault(path, Edit(path, UNKNOWN, before, None, conflict=True))
    _spare_git_objects(edits)
    return dict(sorted(edits.items()))


def _spare_git_objects(edits: Edits) -> None:
    """Git touches each object that a new commit reuses. A `git gc` in the sandbox must leave those, and new ones."""
    removed = {path: name for path, edit in edits.items() if not edit.after and (name := kinds.git_object(path))}
    needed = {
        name
        for path, name in removed.items()
        if _mtime(edits[path].base) != _mtime(edits[path].before) and paths.parent(paths.parent(path)) not in edits
    }
    for path, name in removed.items():
        if name in needed:
            del edits[path]
            edits.pop(paths.parent(path), None)


def _mtime(state: State | None) -> int | None:
    return state.mtime_ns if state else None


def _is_git_noise(path: str, before: State | None, after: State | None) -> bool:
    """A lock would only jam the user's git, and an object that they have is named by its content."""
    if not after or after.kind != "file":
        return False
    return bool(kinds.git_object(path)) if before else kinds.is_git_lock(path)


def implied(edits: Edits) -> set[str]:
    """Folders that come and go with what they hold, and so need no mention."""
    holders = {paths.parent(path) for path in edits}
    return {path for path, edit in edits.items() if path in holders and not (edit.before and edit.after)}


def closure(edits: Edits, chosen: Iterable[str]) -> Edits:
    """The chosen edits as a set that can stand alone: with the folders that they need, and that they empty."""
    taken = set(chosen)
    taken |= {path for path in paths.with_ancestors(taken) if path in edits and edits[path].makes_folder}
    silent = implied(edits)
    occupied: set[str] = set()
    for path, edit in reversed(edits.items()):
        if edit.removes_folder and path in occupied:
            taken.discard(path)
        elif edit.removes_folder and path in silent:
            taken.add(path)
        if path not in taken:
            occupied.add(paths.parent(path))
    return {path: edit for path, edit in edits.items() if path in taken}
