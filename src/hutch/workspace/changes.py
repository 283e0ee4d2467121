"""Changes as the user sees them: one for each file, and one for a whole git folder."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hutch.errors import WorkspaceError
from hutch.workspace import kinds, paths
from hutch.workspace.edits import Edit, Edits, implied
from hutch.workspace.stage import Stage
from hutch.workspace.state import is_folder
from hutch.workspace.tree import digest_of

_MAX_CONFIG = 1 << 20
_SETTINGS = ("config", "commondir")


@dataclass(frozen=True)
class Change:
    path: str  # relative to the folder
    kind: Literal["added", "modified", "deleted"]
    type: Literal["file", "link", "folder", "git"] = "file"
    conflicts: tuple[str, ...] = ()  # paths in this change that the user has changed too
    risky: tuple[str, ...] = ()  # paths in this change that the host would later run unasked
    commits: tuple[str, ...] = ()  # the new commits of a git folder, the latest first
    bulk: str | None = None  # the folder of generated files in which it lies, such as ".venv"


class Applied(NamedTuple):
    changes: list[Change]
    held: list[Change]  # risky changes that still wait for a yes of their own


class RefusedPaths(WorkspaceError):
    def __init__(self, message: str, paths: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.paths = sorted(paths)


class ConflictError(RefusedPaths):
    """The user has changed these `paths` too. Nothing was written."""


class Unit(NamedTuple):
    """A change, with the edits that it stands for."""

    change: Change
    path: str
    edits: list[Edit]


def units(stage: Stage, edits: Edits, protected: Container[str]) -> list[Unit]:
    """Group edits into changes. Writing to a `protected` path is risky."""
    groups = defaultdict(list)
    silent = implied(edits)
    for path, edit in edits.items():
        if git := git_folder(stage, path):
            groups[git].append(edit)
        elif path not in silent:
            groups[path].append(edit)
    risk = _Risk(stage, protected)
    return [Unit(_change(stage, path, group, risk), path, group) for path, group in sorted(groups.items())]


def git_folder(stage: Stage, path: str) -> str | None:
    outer = stage.layout.git
    return outer if outer and paths.below(path, outer) else kinds.git_folder(path)


def _change(stage: Stage, path: str, group: list[Edit], risk: "_Risk") -> Change:
    shown = stage.layout.shown
    own = group[0] if group[0].path == path else None
    state = own and (own.after or own.before)
    is_git = not state or (is_folder(state) and git_folder(stage, path))
    return Change(
        shown(path),
        "modified" if not own or (own.before and own.after) else "added" if own.after else "deleted",
        "git" if is_git else state.kind if state and state.kind in ("link", "folder") else "file",
        conflicts=tuple(shown(edit.path) for edit in group if edit.conflict),
        risky=tuple(shown(edit.path) for edit in group if risk.applies_to(edit)),
        bulk=kinds.bulk_folder(shown(path)),
    )


class _Risk:
    def __init__(self, stage: Stage, protected: Container[str]) -> None:
        self._stage, self._protected = stage, protected
        config = stage.host.read(f"{stage.layout.git or '.git'}/config", _MAX_CONFIG)
        hooks = re.findall(rb'^\s*hookspath\s*=\s*"?([^"\r\n]+)', config, re.IGNORECASE | re.MULTILINE)
        top = "../" * stage.layout.prefix.count("/")
        self._hooks = {stage.layout.parse(os.path.join(top, os.fsdecode(path.strip()))) for path in hooks}

    def applies_to(self, edit: Edit) -> bool:
        path, after = edit.path, edit.after
        if not after or after.kind == "folder":
            return False
        if git := git_folder(self._stage, path):
            if path == git or after.kind == "link":  # it would send git somewhere else
                return True
            return kinds.git_runs_unasked(path[len(git) + 1 :]) and not self._is_new_plain_config(edit)
        if paths.within(path, self._protected) or (self._hooks and paths.within(path, self._hooks)):
            return True
        if kinds.runs_unasked(path, after.kind == "link"):
            return "node_modules" not in path.split("/")  # packages ship their authors' editor settings
        return self._completes_a_repository(edit)

    def _completes_a_repository(self, edit: Edit) -> bool:
        """Git takes a folder of any name for one if it holds a HEAD, and obeys its settings, whichever came first."""
        folder, _, name = edit.path.rpartition("/")
        host = self._stage.host
        if name.lower() in _SETTINGS:
            head = paths.join(folder, "HEAD")
            return bool(self._stage.version(head) or host.state(head))
        is_new_head = name.upper() == "HEAD" and not edit.before
        return is_new_head and any(host.state(paths.join(folder, settings)) for settings in _SETTINGS)

    def _is_new_plain_config(self, edit: Edit) -> bool:
        if edit.before or not edit.after or not edit.path.endswith("/config"):
            return False
        text = self._stage.upper.read(edit.path, _MAX_CONFIG)
        return digest_of(edit.path, text) == edit.after.content and kinds.is_plain_git_config(text)
