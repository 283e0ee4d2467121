"""`hutch diff`, `apply`, `discard` and `undo`: waiting changes, with or without their computer."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hutch.cli import review, start
from hutch.cli.flags import NAME, OR_FOLDER, folder
from hutch.cli.listing import list_changes
from hutch.cli.screen import err, note, out
from hutch.cli.syntax import Flag, UsageError, command, switch
from hutch.computer import Computer
from hutch.errors import WorkspaceError
from hutch.workspace import Review, list_waiting, open_waiting, store
from hutch.workspace.paths import listed, within

_PATHS = Flag("-p --path", "Only this file or folder, as the list of changes names it.", "PATH", many=True, key="paths")


@command(OR_FOLDER, _PATHS, switch("-l --list", "List every changed path, with no patch.", key="names"), words=NAME)
def diff(name: str | None, workdir: str | None, paths: review.Paths, names: bool) -> None:
    """Show the changes of the computer NAME, or this folder's latest.

    In a terminal, bulk such as .venv is summed up. Anywhere else, the output is a whole patch for `git apply`.
    """
    with staged_changes(name, workdir) as staged:
        paths = _as_listed(staged, paths)
        if not (changes := staged.changes()):
            _say_none_wait()
        elif names:
            list_changes(out, review.select(changes, paths), every=True)
        elif out.is_terminal:
            _note_as_shown(staged, paths, review.show_diff(out, staged, paths))
        else:
            git = [change for change in review.select(changes, paths) if change.type == "git"]
            shown = staged.review(paths or [".", *(change.path for change in git)], patch=True)
            _note_as_shown(staged, paths, shown)
            sys.stdout.buffer.write(shown.patch.encode())
            sys.stdout.buffer.flush()
            list_changes(err, git)


@command(
    OR_FOLDER,
    _PATHS,
    Flag("--trust", "Apply this path, though it could later run.", "PATH", many=True),
    switch("--keep-mine", "Where you changed a file too, keep yours and drop the sandbox's."),
    switch("--overwrite", "Where you changed a file too, replace yours; undo brings it back."),
    switch("-y --yes", "Ask nothing: stop at a conflict, and leave risky changes waiting."),
    words=NAME,
)
def apply(
    name: str | None,
    workdir: str | None,
    paths: review.Paths,
    trust: tuple[str, ...],
    keep_mine: bool,
    overwrite: bool,
    yes: bool,
) -> None:
    """Write the changes of the computer NAME, or this folder's latest, to your folder.

    Straight after `hutch diff`, it stops if they are no longer what was shown.
    """
    if keep_mine and overwrite:
        raise UsageError("--keep-mine and --overwrite contradict each other.")
    with staged_changes(name, workdir) as staged:
        paths = _as_listed(staged, paths)
        if not (changes := staged.changes()):
            _say_none_wait()
            return
        list_changes(err, review.select(changes, paths))
        on_conflict = "keep" if keep_mine else "overwrite" if overwrite else None
        applied = review.apply(staged, paths, trust, on_conflict, ask=not yes, shown=_still_as_shown(staged, paths))
        if not (paths or applied.held):
            start.last_diff(_workdir(staged)).unlink(missing_ok=True)
        sys.exit(bool(applied.held))


@command(OR_FOLDER, _PATHS, words=NAME)
def discard(name: str | None, workdir: str | None, paths: review.Paths) -> None:
    """Drop the changes of the computer NAME, or this folder's latest, for good."""
    with staged_changes(name, workdir) as staged:
        with suppress(WorkspaceError):  # Changes that cannot be listed can still be dropped.
            if not staged.changes():
                _say_none_wait()
                return
        review.discard(staged, _as_listed(staged, paths))


@command(OR_FOLDER, words=NAME)
def undo(name: str | None, workdir: str | None) -> None:
    """Take back the last apply to this folder, or to that of the computer NAME. Its changes wait again."""
    with staged_changes(name, workdir) as staged:
        review.undo(staged)


@contextmanager
def staged_changes(name: str | None, workdir: str | None) -> Iterator[review.Staged]:
    """A running computer is asked for its changes. Others are read from disk, with no sandbox."""
    here = Path(folder(workdir))
    owner = name or next((waiting.name for waiting in list_waiting(here)), None)
    if start.backend_running(owner):
        with Computer(name=owner) as pc:
            yield pc
    else:
        with open_waiting(here, name) as workspace:
            yield workspace


def _as_listed(staged: review.Staged, paths: review.Paths) -> review.Paths:
    """The paths as the list of changes names them, however they were typed."""
    if "" in (paths or ()):
        raise UsageError("The path is empty.")
    workdir = _workdir(staged)
    return [os.path.relpath(p, workdir) if os.path.isabs(p) else os.path.normpath(p) for p in paths or ()] or None


def _note_as_shown(staged: review.Staged, paths: review.Paths, shown: Review) -> None:
    under = ["" if path == "." else path for path in paths or ["."]]
    store.save(start.last_diff(_workdir(staged)), owner=_owner(staged), under=under, versions=shown.versions)


def _still_as_shown(staged: review.Staged, paths: review.Paths) -> Review | None:
    """The changes, if `hutch diff` has just shown some of them. Those must be the same, or this raises, once."""
    file = start.last_diff(_workdir(staged))
    if not file.exists() or (shown := store.load(file))["owner"] != _owner(staged):
        return None
    now, under = staged.review(paths), set(shown["under"])
    differing = (path for path, version in now.versions.items() if version != shown["versions"].get(path))
    if unseen := [path for path in differing if within(path, under)]:
        file.unlink()
        raise WorkspaceError(
            f"{listed(unseen)} changed since hutch diff; a background job may still be writing. Nothing was applied. "
            "Look again with hutch diff, or repeat this command to apply the changes as they are."
        )
    return now


def _workdir(staged: review.Staged) -> Path:
    return Path(staged.options.workdir or "") if isinstance(staged, Computer) else staged.workdir


def _owner(staged: review.Staged) -> list[str | None]:
    return [str(_workdir(staged)), staged.options.name if isinstance(staged, Computer) else staged.name]


def _say_none_wait() -> None:
    note("No changes are waiting here." + " hutch ls lists others." * bool(list_waiting()))
