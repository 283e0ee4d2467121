"""A view is how a sandbox sees a stage. This one has no sandbox: it serves the changes that a computer left."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hutch.workspace import paths
from hutch.workspace.edits import Edits
from hutch.workspace.guest import Guest, Mount
from hutch.workspace.stage import Stage
from hutch.workspace.upper import Survey, restage


class View:
    def __init__(self, stage: Stage, target: str = "") -> None:
        self.stage = stage
        self.mounts: list[Mount] = []
        self.notes: list[str] = []
        self._guest: Guest | None = None
        layout = stage.layout
        # Where the sandbox finds each staged folder.
        self._targets = {folder: str(layout.root / folder) for folder in layout.staged} | {layout.folder: target}

    def attach(self, guest: Guest) -> None:
        self._guest = guest
        layout = self.stage.layout
        # Git in a subfolder needs the rules above it. They go as copies, since `git reset --hard` rewrites them.
        for folder in layout.above:
            if self.stage.host.state(paths.join(folder, ".gitignore")):
                with suppress(OSError):  # it is a `read` path, so the user's own is there
                    guest.send(layout.root / folder, [".gitignore"], str(layout.root / folder))

    def is_adrift(self) -> bool:
        """Whether the sandbox is tied to a folder that the user has replaced. Only a new one can see theirs."""
        return False

    def before_call(self) -> None:
        """Runs before a call, so it must be quick."""

    def refresh(self) -> None:
        """Make the sandbox look at the folder anew. Unlike the rest, this needs no lock."""

    def after_call(self) -> None:
        """Runs after a call. It must be quick too, and must not wait for the guest."""

    def collect(self) -> None:
        """Bring the stage up to date with the sandbox, and the sandbox with the user's edits."""
        Survey(self.stage, mounted=False).everything()
        if self.stage.claimed:
            self.stage.ledger.complete_ns = time.time_ns()
            self.stage.ledger.save()

    @contextmanager
    def held(self) -> Iterator[None]:
        """The block in which `show` may be called, and the user's folder changed."""
        yield

    def show(self, edits: Edits) -> None:
        """Make the sandbox see the user's folder with these edits and no others."""
        restage(self.stage, edits, whiteouts=False)

    def close(self) -> None:
        """Leave all of the sandbox's changes in the stage."""
        self._guest = None

    def _by_folder(self, wanted: Iterable[str]) -> Iterator[tuple[Path, list[str], str]]:
        """Paths sorted by staged folder: its place in the stage, the paths within it, its place in the sandbox."""
        groups = defaultdict(list)
        for path in sorted(wanted):
            for folder in self._targets:
                if inner := paths.below(path, folder):
                    groups[folder].append(inner)
        return ((Path(folder), inner, self._targets[folder]) for folder, inner in groups.items())
