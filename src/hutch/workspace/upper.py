"""Keeping a stage's `upper` tree, in the overlay file system's format, in step with its ledger."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress

from hutch.workspace import paths
from hutch.workspace.descriptors import unless_gone
from hutch.workspace.edits import Edit, Edits
from hutch.workspace.ledger import Record
from hutch.workspace.stage import Stage
from hutch.workspace.state import UNKNOWN, State, is_folder
from hutch.workspace.tree import Source

_OPAQUE = "user.overlay.opaque"


class Survey:
    """Records what has appeared in `upper`. An overlay keeps no base, so the user's version is noted here."""

    def __init__(self, stage: Stage, mounted: bool, on_folder: Callable[[str], None] = lambda path: None) -> None:
        self._stage = stage
        self._mounted = mounted  # only then does every deletion have its whiteout
        self._on_folder = on_folder

    def everything(self) -> None:
        self._folder("", is_there=True, covered=False, newly=False)

    def path(self, path: str) -> None:
        self._note(path, self._stage.upper.state(path), self._stage.ledger.is_covered(path), newly=False)

    def _note(self, path: str, state: State | None, covered: bool, newly: bool) -> None:
        """`covered`: the user's version cannot show through. `newly`: it still could at the last look."""
        ledger = self._stage.ledger
        record = ledger.records.get(path)
        if state is None and not covered:
            if record and (self._mounted or not record.deleted):
                ledger.forget(path)
            return
        if not record:
            record = Record(None if covered and not newly else self._base(path, state, covered))
        if state is None and record.base is None:
            ledger.forget(path)
            return
        covers = covered or record.covers or not is_folder(state) or _is_opaque(self._stage, path)
        ledger.set(path, Record(record.base, state is None or state.kind == "special", covers))
        if is_folder(state) or is_folder(record.base) or ledger.children(path):
            self._folder(path, is_folder(state), covers, covers and not record.covers and is_folder(record.base))

    def _folder(self, path: str, is_there: bool, covered: bool, newly: bool) -> None:
        if is_there:
            self._on_folder(path)
        found = self._stage.upper.entries(path) if is_there else {}
        lost = self._stage.host.entries(path) if newly else {}
        for child in {*found, *lost, *self._stage.ledger.children(path)}:
            self._note(child, found.get(child), covered, newly)

    def _base(self, path: str, state: State | None, covered: bool) -> State | None:
        host = self._stage.host
        base = host.state(path)
        if base is None or base.kind == "folder":
            return base
        if self._may_have_moved(path, covered):
            return UNKNOWN
        if state and state.kind == "file":
            with suppress(PermissionError):
                base = host.seal(path, base)
        # If the user wrote it since the last look, there is no telling which side came first.
        now = host.state(path)
        return base if now and now.ctime_ns < self._stage.ledger.complete_ns else UNKNOWN

    def _may_have_moved(self, path: str, covered: bool) -> bool:
        """Whether the user may have moved a folder above `path` into place, which leaves its files' times alone.

        A move dates the folder's status and its parent's content. So does saving a file in both, which is taken for
        a move only in a folder that the sandbox has removed.
        """
        host, since = self._stage.host, self._stage.ledger.complete_ns
        for folder in paths.ancestors(path):
            here = host.state(folder)
            if here and here.ctime_ns >= since and (covered or here.mtime_ns != here.ctime_ns):
                above = host.state(paths.parent(folder) or ".")
                if above and above.ctime_ns >= since:
                    return True
        return False


def follow(stage: Stage, path: str) -> None:
    """Let the sandbox see what the user did to `path`, unless the sandbox has really changed it too."""
    host, upper, ledger = stage.host, stage.upper, stage.ledger
    record = ledger.records.get(path)
    if not record:
        if ledger.is_covered(path) and is_folder(upper.state(paths.parent(path))) and not upper.state(path):
            _adopt(stage, path)
        return
    theirs = host.state(path)
    if host.matches(path, theirs, record.base):
        return
    ours = stage.version(path)
    if not upper.matches(path, ours, record.base):
        if theirs and theirs.kind != "folder" and host.agrees(path, theirs, upper, ours):
            ledger.set(path, record._replace(base=host.seal(path, theirs)))
        elif not theirs and not ours and not is_folder(record.base):
            upper.remove(path)
            ledger.forget(path)
    elif ours and theirs and ours.kind == theirs.kind:
        stage.put(path, theirs, Source(host, path), in_place=True)
        ledger.set(path, record._replace(base=upper.seal(path, stage.version(path) or theirs)))
    else:
        for child in ledger.children(path):
            follow(stage, child)
        if not upper.entries(path):
            upper.remove(path)
            ledger.forget(path)
            follow(stage, path)


def follow_everything(stage: Stage) -> None:
    for path, record in list(stage.ledger.records.items()):
        follow(stage, path)
        if record.covers and is_folder(record.base) and not record.deleted:
            for child in stage.host.entries(path):
                if child not in stage.ledger.records:
                    follow(stage, child)


def _adopt(stage: Stage, top: str) -> None:
    """Copy in what the user has put where the overlay does not look."""
    found = stage.host.state(top)
    for path, state in [(top, found), *stage.host.walk(top)] if found else ():
        if state.kind != "special":
            stage.put(path, state, Source(stage.host, path))
            stage.ledger.set(path, Record(stage.host.seal(path, state), covers=True))


def restage(stage: Stage, edits: Edits, *, whiteouts: bool, busy: Collection[str] = ()) -> None:
    """Make the stage hold these edits and no others.

    A mounted overlay does not look again at an entry that is in use. So the `busy` ones stay in `upper`, and hold the
    user's version if they have no edit. A busy folder that the overlay knows only from `upper` holds all of it.
    """
    pinned = {path for path in busy if _is_detached(stage.ledger.records.get(path))}
    wanted = _with_surroundings(stage, edits, busy, pinned)
    placed = {path: edit.after for path, edit in wanted.items() if edit.source and edit.after}
    with stage.rewriting({path: state.mode for path, state in placed.items() if is_folder(state)}):
        _uncover(stage)
        _rewrite(stage, wanted, whiteouts, busy, pinned)
    stage.excuse_the_rest()  # a switch of branch makes new entries, for files that the next sandbox will not have


def _with_surroundings(stage: Stage, edits: Edits, busy: Collection[str], pinned: set[str]) -> Edits:
    """The edits, and the unchanged entries that `upper` must hold beside them."""
    host = stage.host
    wanted = dict(edits)
    kept = [*busy, *stage.layout.frame, *filter(None, [stage.layout.partial_index])]
    for path in kept:
        if path not in wanted and (state := host.state(path)):
            wanted[path] = _unchanged(stage, path, state)
    for top in pinned:
        if top in wanted and is_folder(wanted[top].after) and not paths.within(paths.parent(top), pinned):
            for path, state in host.walk(top):
                if path not in wanted and state.kind != "special":
                    wanted[path] = _unchanged(stage, path, state)
    for path in paths.with_ancestors(wanted) - wanted.keys():
        state = host.state(path)
        wanted[path] = (
            _unchanged(stage, path, state) if state and is_folder(state) else _missing_folder(stage, path, state)
        )
    return wanted


def _uncover(stage: Stage) -> None:
    """Let the user's files show through every folder, so that after a crash a missing entry does not look deleted."""
    ledger = stage.ledger
    for path, record in list(ledger.records.items()):
        if record.covers and _clear_opaque(stage, path):
            ledger.set(path, record._replace(covers=False))
    ledger.save()


def _rewrite(stage: Stage, wanted: Edits, whiteouts: bool, busy: Collection[str], pinned: set[str]) -> None:
    host, upper, ledger = stage.host, stage.upper, stage.ledger
    records, present = {}, {""}
    try:
        for path, edit in sorted(wanted.items()):
            covered = paths.within(path, pinned) if pinned else False
            above = paths.parent(path)
            if edit.after and above in present and (not above or is_folder(wanted[above].after)):
                if edit.source and not _holds(stage, edit):
                    stage.put(path, edit.after, edit.source, in_place=path in busy)
                records[path] = Record(edit.base, covers=covered or edit.after.kind != "folder")
                present.add(path)
            elif edit.base and not edit.after:
                records[path] = Record(edit.base, deleted=True, covers=True)
                shows = not above or (above in present and is_folder(wanted[above].after) and host.state(above))
                if whiteouts and shows and not paths.within(above, pinned):
                    upper.remove(path)
                    upper.whiteout(path)
                    present.add(path)
        _prune(stage, "", present)
    except BaseException:
        records = ledger.records | records
        raise
    finally:
        ledger.replace(records)
        ledger.save()


def _unchanged(stage: Stage, path: str, state: State) -> Edit:
    state = stage.host.seal(path, state)
    return Edit(path, state, state, state, source=Source(stage.host, path))


def _missing_folder(stage: Stage, path: str, in_its_place: State | None) -> Edit:
    return Edit(path, None, in_its_place, State("folder", 0o755), source=Source(stage.host, path))


def _holds(stage: Stage, edit: Edit) -> bool:
    return stage.upper.matches(edit.path, stage.version(edit.path), edit.after)


def _is_detached(record: Record | None) -> bool:
    return record is not None and (record.covers or not is_folder(record.base))


def _prune(stage: Stage, folder: str, present: set[str]) -> None:
    for path, state in stage.upper.entries(folder).items():
        if path not in present:
            stage.upper.remove(path)
        elif state.kind == "folder":
            _prune(stage, path, present)


def _is_opaque(stage: Stage, path: str) -> bool:
    if hasattr(os, "listxattr"):
        with unless_gone(), stage.upper.folder(path) as folder:
            return _OPAQUE in os.listxattr(folder)
    return False


def _clear_opaque(stage: Stage, path: str) -> bool:
    """Whether `path` is a folder in `upper`, which now lets the user's files show through."""
    if _is_opaque(stage, path):
        with stage.upper.folder(path, 0o700) as folder:
            os.removexattr(folder, _OPAQUE)
    return is_folder(stage.upper.state(path))
