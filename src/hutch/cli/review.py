"""Deciding about waiting changes: the one question, and the further ones for risks and conflicts."""

import shlex
from collections.abc import Sequence
from typing import Literal

from hutch.cli.listing import list_changes, show_patch
from hutch.cli.questions import can_ask, choose
from hutch.cli.screen import Screen, err, note, warn
from hutch.cli.text import count, exact
from hutch.computer import Computer
from hutch.errors import WorkspaceError
from hutch.workspace import Applied, Change, ConflictError, OutdatedError, Review, Workspace
from hutch.workspace.paths import with_ancestors, within

Staged = Computer | Workspace
Paths = Sequence[str] | None
Outcome = Applied | Literal["discarded", "waiting"] | None


def settle(pc: Computer, yes: bool = False) -> Outcome:
    """List what really changed and ask once what to do with it. Gives None if nothing did."""
    if not pc.info.staged:
        return None
    if not yes and can_ask():
        return _ask_and_settle(pc)
    if not (changes := pc.changes()):
        return None
    err.line()
    list_changes(err, changes)
    return apply(pc) if yes else "waiting"


def _ask_and_settle(pc: Computer) -> Outcome:
    restless: set[str] = set()  # Paths that changed while the user was deciding, with the folders above them.
    if (shown := pc.review()).changes:
        err.line()
        list_changes(err, shown.changes)
    while shown.changes:
        # To name a risky path is to trust it, so those wait as well.
        others = [change.path for change in shown.changes if change.path not in restless and not change.risky]
        choices = ["[y]es", *(["[o]thers only"] if restless and others else []), "[n]ot now", "[d]iff", "[discard]"]
        question = f"Apply {'this change' if len(shown.changes) == 1 else 'these changes'}?"
        match answer := choose(question, *choices, default="no"):
            case "yes" | "others":
                try:
                    applied = apply(pc, others if answer == "others" else None, shown=shown)
                except OutdatedError as error:
                    warn(f"{error} A background job may still be writing.")
                    restless |= with_ancestors(error.paths)
                    list_changes(err, (shown := pc.review()).changes)
                    continue
                if answer == "others":
                    note(f"Left {count(len(shown.changes) - len(others), 'change')} waiting.")
                return applied
            case "diff":
                shown = show_diff(err, pc)
            case "discard":
                discard(pc)
                return "discarded"
            case _:
                return "waiting"
    return None


def show_diff(screen: Screen, staged: Staged, paths: Paths = None) -> Review:
    """The patch, then the list. Bulk is in the list only, unless it is asked for by path."""
    shown = staged.review(paths or None, patch=True)
    show_patch(screen, shown.patch)
    if not paths:
        screen.line()
        list_changes(screen, shown.changes)
    return shown


def apply(
    staged: Staged,
    paths: Paths = None,
    trust: Sequence[str] = (),
    on_conflict: str | None = None,
    ask: bool = True,
    shown: Review | None = None,
) -> Applied:
    """Apply, asking about each conflict and each risk. `on_conflict` answers the first: "keep" or "overwrite".

    Once the user has been `shown` the changes or asked about them, only those very versions are applied.
    """
    ask = ask and can_ask()
    trusted = [*trust]
    if ask and not shown and any(change.risky for change in select(staged.changes(), paths)):
        shown = staged.review(paths)
    if ask and shown:
        trusted += _ask_about_risks(staged, shown, paths, trust)
    try:
        applied = staged.apply(paths, trust=trusted, reviewed=shown)
    except ConflictError as conflict:
        if on_conflict:
            answers = dict.fromkeys(conflict.paths, on_conflict)
        elif ask:
            shown = shown or staged.review(paths)
            answers = {path: _ask_about_conflict(staged, shown, path) for path in conflict.paths}
            shown.require(staged.review(paths).versions, shown.versions if paths is None else ())
        else:
            raise WorkspaceError(f"{conflict} To choose, add --keep-mine or --overwrite to hutch apply.") from None
        if mine := [path for path, answer in answers.items() if answer == "keep"]:
            staged.discard(mine)
            note(f"Kept your version of {count(len(mine), 'path')}.")
            left = with_ancestors(change.path for change in staged.changes())
            paths = paths and [path for path in paths if path == "." or path.rstrip("/") in left]
            if not left or paths == []:
                return Applied([], [])
            shown = shown and shown.narrowed(staged.review(paths))
        theirs = [path for path, answer in answers.items() if answer != "keep"]
        applied = staged.apply(paths, trust=trusted, overwrite=theirs, reviewed=shown)
    if applied.changes:
        err.say(f"Applied {count(len(applied.changes), 'change')}.", "green")
    for change in applied.held:
        flags = " ".join(f"--trust {shlex.quote(path)}" for path in change.risky)
        warn(exact(f"{change.path} needs a yes of its own. In a script, give hutch apply {flags}"))
    return applied


def discard(staged: Staged, paths: Paths = None) -> None:
    note(f"Discarded {count(len(staged.discard(paths)), 'change')}.")


def undo(staged: Staged) -> None:
    changes = staged.undo()
    list_changes(err, changes)
    note(f"Took back {count(len(changes), 'change')}, now waiting again.")


def select(changes: Sequence[Change], paths: Paths) -> list[Change]:
    """The changes at or under the paths."""
    wanted = {path.rstrip("/") for path in paths or ["."]}
    return [change for change in changes if "." in wanted or within(change.path, wanted)]


def _ask_about_risks(staged: Staged, shown: Review, paths: Paths, trust: Sequence[str]) -> list[str]:
    """The risky paths to which the user says yes."""
    trusted, named = [], {*trust, *(paths or ())}
    for change in select(shown.changes, paths):
        if risks := [path for path in change.risky if path not in named]:
            question = f"{exact(', '.join(risks))} could later run on your machine, unasked. Apply that too?"
            if _choose_with_diff(staged, shown, risks, question, "[y]es", "[n]o") == "yes":
                trusted += risks
    return trusted


def _ask_about_conflict(staged: Staged, shown: Review, path: str) -> str:
    question = f"You and the sandbox both changed {exact(path)}."
    answer = _choose_with_diff(staged, shown, [path], question, "[k]eep mine", "[o]verwrite mine", "[n]ot now")
    if answer not in ("keep", "overwrite"):
        raise WorkspaceError("Nothing was applied; the changes still wait.")
    return answer


def _choose_with_diff(staged: Staged, shown: Review, paths: list[str], question: str, *choices: str) -> str | None:
    while (answer := choose(question, *choices, "[d]iff", default="no")) == "diff":
        try:
            part = staged.review(paths, patch=True)
        except WorkspaceError as error:
            warn(str(error))
        else:
            show_patch(err, shown.narrowed(part).patch)
    return answer
