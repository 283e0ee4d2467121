"""Plain values that describe a computer."""

from pathlib import Path
from typing import NamedTuple

LOSSES = "Its shell, variables, jobs, installed packages and files outside the folder are gone."
REPLACED = f"The computer of this name had ended, and this is a new one, with the options given now. {LOSSES}"


class Info(NamedTuple):
    backend: str
    isolated: bool
    staged: bool
    """Writes to the folder wait for `apply`."""
    cwd: str
    """The folder, as the sandbox sees it."""
    home: str
    shell: str
    hidden: tuple[Path, ...]
    """Host paths that hold credentials, and that the sandbox cannot read."""
    notes: tuple[str, ...]
    """What a user should know about this computer."""
    limits: dict[str, str]
    """How each limit is enforced. One that is not enforced is absent."""
    fresh: bool = True
    """False after attaching to a named computer that was already running."""


class Ending(NamedTuple):
    """How a call ended, for the machine that has the last word on it."""

    operation: str
    suspect: bool
    """It failed or took a while, so a limit may have been hit."""
    errors: str
    """The end of its stderr, if it failed."""
    last_words: str
    """The end of all its output."""
    cwd: str
    """The folder that it ended in, if that is not where the last one did."""


class Mark(NamedTuple):
    """A state that `rollback` can return to, any number of times."""

    id: int
    not_kept: tuple[str, ...] = ()
    """A sentence for each thing that a rollback will not bring back."""


class NamedComputer(NamedTuple):
    name: str
    backend: str
    workdir: Path | None
    idle_seconds: float | None
    """None in a cluster, where only the computer itself knows."""
