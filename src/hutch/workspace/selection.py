"""Which of the user's files a copy sends: not secrets, and not what git ignores."""

import itertools
import os
from collections.abc import Container, Mapping
from typing import NamedTuple

from hutch.errors import WorkspaceError
from hutch.workspace import gitindex, kinds, paths
from hutch.workspace.gitignore import Rules, is_ignored, read_rules
from hutch.workspace.hidden import Secrets
from hutch.workspace.layout import find_repository
from hutch.workspace.stage import Stage
from hutch.workspace.state import State

MAX_BYTES = 2 << 30
MAX_ENTRIES = 200_000


class Selection(NamedTuple):
    sent: dict[str, State]
    ignored: list[str]
    withheld: list[str]  # secrets, and what cannot be copied


def select(stage: Stage, secrets: Secrets, hidden: Container[str], already_sent: Mapping[str, State]) -> Selection:
    """What was sent before stays selected: a `.venv` does not vanish from the sandbox when it is applied."""
    layout, host = stage.layout, stage.host
    selection = Selection({}, [], [])
    tracked = _tracked(stage, layout.folder)
    size = 0
    pending = [(folder, _outer_rules(stage), False) for folder in layout.staged]
    while pending:
        folder, rules, in_ignored = pending.pop()
        entries = host.entries(folder)
        if kinds.git_folder(folder) or (layout.git and paths.within(folder, [layout.git])):
            rules, in_ignored = [], False
        elif paths.join(folder, ".git") in entries:  # a repository within another has rules of its own
            rules, in_ignored = read_rules(host, folder), False
            tracked |= _tracked(stage, folder) if folder != layout.folder else set()
        elif paths.join(folder, ".gitignore") in entries:
            rules = read_rules(host, folder) + rules
        for path, state in entries.items():
            if kinds.is_git_lock(path):
                continue
            ignored = in_ignored or is_ignored(rules, path, state.kind == "folder")
            is_new = path not in already_sent
            inner = paths.below(path, layout.folder)
            is_secret = inner and secrets.holds(inner) and not _has(stage, path, state, already_sent.get(path))
            if path in hidden or is_secret or (is_new and not _can_be_copied(stage, path, state)):
                selection.withheld.append(path)
            elif ignored and is_new and path not in tracked:
                selection.ignored.append(path)
            else:
                selection.sent[path] = state
                size += state.size if is_new and state.kind == "file" else 0
                if state.kind == "folder":
                    pending.append((path, rules, ignored))
        if size > MAX_BYTES or (len(selection.sent) > MAX_ENTRIES and not already_sent):
            raise WorkspaceError(
                f"{layout.workdir} is too large to copy into the sandbox: the limit is {MAX_BYTES >> 30} GiB and "
                f"{MAX_ENTRIES:,} files. List what is not needed in .gitignore, choose a smaller folder (--workdir), "
                "show the large part read-only (--read), or work on the folder itself (--live)"
            )
    return selection


def _has(stage: Stage, path: str, state: State, given: State | None) -> bool:
    """Whether the sandbox has these very bytes. It can take any name, so having the name gives it no right to them."""
    return state.kind == "file" and stage.host.matches(path, state, given)


def _can_be_copied(stage: Stage, path: str, state: State) -> bool:
    needs = os.R_OK | os.X_OK if state.kind == "folder" else os.R_OK
    return state.kind == "link" or (state.kind != "special" and os.access(f"{stage.host.root}/{path}", needs))


def _outer_rules(stage: Stage) -> Rules:
    """Those of the folders above a subfolder. If they ignore the very folder that the user chose, none count."""
    layout, rules = stage.layout, Rules()
    for outer, inner in itertools.pairwise([*reversed(layout.above), layout.folder]):
        rules = read_rules(stage.host, outer) + rules
        if is_ignored(rules, inner, is_folder=True):
            return []
    return rules


def _tracked(stage: Stage, folder: str) -> set[str]:
    """Git ignores no file that it tracks."""
    root = stage.host.root
    found = find_repository(root / folder)
    if not found or not found.top.is_relative_to(root) or not found.git.is_relative_to(root):
        return set()
    top = stage.layout.parse(found.top)
    names = gitindex.names(stage.host.read_index(stage.layout.parse(found.git / "index")))
    return paths.with_ancestors(paths.join(top, os.fsdecode(name)) for name in names)
