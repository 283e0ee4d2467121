"""`hutch ls` and `hutch rm`."""

import json
import shlex
import time
from dataclasses import asdict, dataclass
from pathlib import Path

from hutch import settings
from hutch.cli import review
from hutch.cli.flags import NAME
from hutch.cli.screen import note, out
from hutch.cli.syntax import Flag, Words, command, switch
from hutch.cli.text import count, duration, exact
from hutch.core import named
from hutch.errors import HutchError
from hutch.workspace import list_waiting, open_waiting

_BACKEND = Flag("--backend", "With kubernetes, look in the cluster too.", "NAME", str.lower)


@dataclass
class Entry:
    name: str
    """A computer's name, or the id of changes that an unnamed one left."""
    backend: str
    idle_seconds: float | None
    changes: int
    folder: Path | None


@command(switch("--json", "Print one JSON object a line.", key="as_json"), _BACKEND, words=NAME)
def ls(name: str | None, as_json: bool, backend: str | None) -> None:
    """List the named computers that run, and all changes that wait; or only those of NAME."""
    chosen = [entry for entry in entries(_or_setting(backend)) if name in (None, entry.name)]
    if name and not chosen:
        raise HutchError(f"There is no computer named {name!r}.")
    if as_json:
        for entry in chosen:
            out.line(json.dumps(asdict(entry), default=str))
    elif chosen:
        _print_table([["NAME", "BACKEND", "IDLE", "CHANGES", "FOLDER"], *map(_cells, chosen)])
    else:
        note("No computers run, and no changes wait.")


@command(
    switch("-f --force", "Also discard its waiting changes."),
    switch("--forget", "Also delete its conversations."),
    _BACKEND,
    words=Words("names", "NAME", required=True, many=True, kind="computer"),
)
def rm(names: tuple[str, ...], force: bool, forget: bool, backend: str | None) -> None:
    """Remove the computer NAME. Its waiting changes and its conversations stay."""
    if unknown := [name for name in dict.fromkeys(names) if not _remove(name, force, forget, backend)]:
        raise HutchError(f"There is no computer named {' or '.join(map(repr, unknown))}. hutch ls lists them.")


def _remove(name: str, force: bool, forget: bool, backend: str | None) -> bool:
    if found := named.remove(name, _or_setting(backend)):
        note(f"Removed {name}.")
    for waiting in list_waiting():
        if name in (waiting.name, waiting.id):
            found = True
            if force:
                with open_waiting(waiting.workdir, waiting.id) as workspace:
                    review.discard(workspace)
            else:
                note(f"{count(waiting.changes, 'change')} still waiting: hutch apply {shlex.quote(name)}")
    if forget:
        from hutch.agent import Conversation

        while conversation := Conversation.find(name):
            found = True
            conversation.delete()
    return found


def _or_setting(backend: str | None) -> str | None:
    return backend or settings.load().get("backend")


def entries(backend: str | None) -> list[Entry]:
    found = {
        (each.name, each.workdir): Entry(each.name, each.backend, each.idle_seconds, 0, each.workdir)
        for each in named.running(backend)
    }
    for waiting in list_waiting():
        name = waiting.name or waiting.id
        state, idle = ("in use", 0.0) if waiting.in_use else ("stopped", time.time() - waiting.updated)
        entry = found.setdefault((name, waiting.workdir), Entry(name, state, idle, 0, waiting.workdir))
        entry.changes = waiting.changes
    return list(found.values())


def _cells(entry: Entry) -> list[str]:
    folder = entry.folder
    if folder and out.is_terminal and folder.is_relative_to(Path.home()):
        folder = "~" / folder.relative_to(Path.home())
    return [
        exact(entry.name),
        entry.backend,
        "-" if entry.idle_seconds is None else duration(entry.idle_seconds),
        f"{entry.changes:,}",
        exact(str(folder or "-")),
    ]


def _print_table(rows: list[list[str]]) -> None:
    """On a narrow screen, the last column gets a line of its own."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    gap, last_gap = ("  ", "  ") if sum(widths) + 2 * len(widths) <= out.width else (" ", "\n  ")
    for number, (*cells, last) in enumerate(rows):
        line = gap.join(map(str.ljust, cells, widths)) + last_gap + last
        out.line(out.paint(line, "plain" if number else "dim"))
