"""The computers of `hutch serve`, within the bounds that its operator has set.

Every one is a named computer, and the backend knows which exist. This process holds only attachments, which it can make
again at any time, so a restarted server or a second one serves the same computers.
"""

import os
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

from hutch import home
from hutch.computer import Computer
from hutch.core import named
from hutch.core.records import NamedComputer
from hutch.errors import HutchError, OptionError
from hutch.integrations import etendo
from hutch.workspace import hidden_paths, list_waiting

PREFIX = "served-"
"""Keeps the names that clients choose apart from the operator's own computers."""
NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}"
"""What a client may choose: it needs no quoting in an address or a shell."""

_PER_COMPUTER = ("workdir", "live", "env", "hide")
_BOUNDS = ("network", "read", "reveal", "memory", "cpus", "processes")


class NoSuchComputer(HutchError):
    pass


class Forbidden(HutchError):
    """A client asked for more than the operator allows."""


class Mismatch(HutchError):
    """A computer of this name runs, but with other options."""


class Full(HutchError):
    """As many computers run as the operator allows."""


class Fleet:
    """`options` are the operator's arguments for `Computer`. Every method but `at_hand` may block."""

    def __init__(
        self, options: Mapping[str, Any], roots: Sequence[Path], capacity: int, on_progress: Callable[[str], object]
    ) -> None:
        self.roots = [root.resolve() for root in roots]
        self._given = dict(options)
        self._live = bool(self._given.pop("live", False))
        self._capacity = capacity
        # A trial finds a broken backend, and pulls any image, before the first client comes.
        with Computer(**self._options(), on_progress=on_progress) as trial:
            self.options, self.info = trial.options, trial.info
        self._given.setdefault("backend", self.info.backend)
        self._lock = threading.Lock()
        self._attached: dict[str, Computer] = {}
        self._starting: list[str] = []
        self._others: set[str] = set()
        self._listed_at = 0.0

    def running(self, but: Collection[str] = ()) -> list[NamedComputer]:
        everything = named.running(self._given["backend"], but=but)
        return [each for each in everything if each.name.startswith((PREFIX, etendo.PREFIX))]

    def at_hand(self, name: str) -> Computer | None:
        """The computer of this name, if it can be had with no wait."""
        computer = self._attached.get(name)
        return computer if computer and computer.running else None

    def find(self, name: str) -> Computer:
        """The computer of this name, which must be running."""
        if computer := self.at_hand(name):
            return computer
        self._insist_on(name)
        return self._attach(Computer(**self._common_options(), name=name))

    def ensure(self, name: str, resume: bool = False) -> Computer:
        """The computer of this name, started with the operator's options if it is not running.

        With `resume`, one that a client had given a folder comes back there if its changes wait.
        """
        if computer := self.at_hand(name):
            return computer
        with self._room_for(name) as is_running:
            own = self._last_folder_options(name) if resume and not is_running else {}
            if self.info.backend == "local" and name.startswith(etendo.PREFIX):
                own["backend"] = etendo.LocalWithRoots(self.roots)
            try:  # even one that runs may end at any moment, and would be started again with only what is given here
                return self._attach(Computer(**self._options(**own), name=name))
            except Mismatch:
                if not is_running:
                    raise
            return self._attach(Computer(**self._common_options(), name=name))

    def create(self, name: str, workdir: str | None = None, env: Mapping[str, str] | None = None) -> Computer:
        """Starts a computer as a client wishes. If it runs already, it must be such a one."""
        options = self._options(**self._folder_options(workdir) if workdir is not None else {})
        if env:
            options["env"] = {**options.get("env", {}), **env}
        computer = Computer(**options, name=name)
        with self._room_for(name):
            return self._attach(computer)

    def remove(self, name: str) -> None:
        """Ends a computer. Its waiting changes stay."""
        if not self.at_hand(name):
            self._insist_on(name)
        Computer(name=name, backend=self._given["backend"]).destroy()
        with self._lock:
            self._attached.pop(name, None)

    def close(self) -> None:
        """Lets go of the computers, which run on until they have been idle for long enough."""
        with self._lock:
            for computer in self._attached.values():
                computer.close()

    def _insist_on(self, name: str) -> None:
        asked_at = monotonic()
        with self._lock:
            running = self._names(asked_at)
        if name not in running:
            raise NoSuchComputer(
                f"No computer named {name.removeprefix(PREFIX)!r} is running. One that goes unused for "
                f"{self.options.idle_timeout:g} s is removed."
            )

    def _names(self, asked_at: float) -> set[str]:
        """Of the running computers. Those who waited for the lock share one listing, which skips the attached ones."""
        if self._listed_at < asked_at:
            listed_at = monotonic()
            self._attached = {name: computer for name, computer in self._attached.items() if computer.running}
            self._others = {computer.name for computer in self.running(but=self._attached)}
            self._listed_at = listed_at
        return self._others.union(self._attached)

    @contextmanager
    def _room_for(self, name: str) -> Iterator[bool]:
        """Holds a place for a computer while it starts, and says whether it was running already."""
        asked_at = monotonic()
        with self._lock:
            running = self._names(asked_at)
            names = running.union(self._starting)
            if name not in names and len(names) >= self._capacity:
                raise Full(f"This server runs at most {self._capacity} computers. Remove one, or try again later.")
            self._starting.append(name)
        try:
            yield name in running
        finally:
            with self._lock:
                self._starting.remove(name)

    def _attach(self, computer: Computer) -> Computer:
        try:
            held = computer.start().options
        except OptionError as error:
            raise Mismatch(str(error)) from None
        # It may be from before a restart, when the operator allowed more.
        differing = [key for key in _BOUNDS if getattr(held, key) != getattr(self.options, key)]
        differing += ["live"] * (held.live and not (self._live or self.options.live))
        if held.workdir not in (None, self.options.workdir) and not self._root_of(Path(str(held.workdir))):
            differing.append("workdir")
        if differing:
            computer.close()
            raise Mismatch(f"The server no longer allows this computer's option {differing[0]!r}. Remove it first.")
        with self._lock:
            self._attached[str(held.name)] = computer  # any that it replaces lets go when its last call has ended
        return computer

    def _options(self, **own: Any) -> dict[str, Any]:
        options = self._given | own
        return options | {"live": True} if self._live and options.get("workdir") else options

    def _common_options(self) -> dict[str, Any]:
        """Those that a running computer must have, whichever client started it."""
        return {key: value for key, value in self._given.items() if key not in _PER_COMPUTER}

    def _root_of(self, path: Path) -> Path | None:
        return next((root for root in self.roots if path.is_relative_to(root)), None)

    def _last_folder_options(self, name: str) -> dict[str, Any]:
        for waiting in list_waiting() if self.roots else ():
            if waiting.name == name and waiting.workdir.is_dir() and self._root_of(waiting.workdir):
                return self._folder_options(str(waiting.workdir))
        return {}

    def _folder_options(self, workdir: str) -> dict[str, Any]:
        folder = Path(os.path.realpath(workdir))
        if not (root := self._root_of(folder)):
            raise Forbidden(f"{workdir!r} is not under a folder that the server's operator has listed with --root.")
        # What is hidden in the root stays hidden, however far down a client starts.
        hidden = hidden_paths(root, self.options.hide, self.options.reveal)
        if any(folder.is_relative_to(path) for path in (*hidden, *map(Path.resolve, home.own_dirs()))):
            raise Forbidden(f"{workdir!r} is hidden from computers.")
        return {"workdir": folder, "hide": [*self.options.hide, *(path for path in hidden if folder in path.parents)]}
