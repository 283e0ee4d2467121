"""A folder's applies: the journal of the one under way, and what it takes to undo the earlier ones.

The journal's name is the phase that has been reached, so moving on is one rename and needs no room on the disk.

preparing.json  new entries are being built          after a crash they are removed
swapping.json   entries are being swapped            after a crash they are swapped back
cleaning.json   all are swapped                      after a crash the old ones are removed
<token>/        apply.json, size.json, and the files that this apply replaced
"""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from hutch import home
from hutch.errors import WorkspaceError
from hutch.workspace import store
from hutch.workspace.layout import Layout
from hutch.workspace.review import OutdatedError
from hutch.workspace.state import State, load_state
from hutch.workspace.transaction import Step, Transaction
from hutch.workspace.tree import Source, Tree

# Undo data is kept within these bounds. The latest apply of a folder is kept whatever its size.
MAX_AGE_DAYS = 7
MAX_APPLIES = 20
MAX_BYTES = 1 << 30

_PHASES = ("preparing.json", "swapping.json", "cleaning.json")


class Past(NamedTuple):
    """An apply that can be undone."""

    token: str
    name: str | None
    layout: Layout
    steps: list[Step]
    overwrote: list[str]  # paths that were in conflict

    @classmethod
    def load(cls, document: dict[str, Any]) -> "Past":
        steps = [Step(path, load_state(before), load_state(after)) for path, before, after in document["steps"]]
        return cls(document["token"], document["name"], Layout.load(document["layout"]), steps, document["overwrote"])


class History:
    def __init__(self, layout: Layout, host: Tree) -> None:
        self._layout, self._host = layout, host
        self._folder = home.state_dir("applies") / store.key(layout.workdir)
        self._preparing, self._swapping, self._cleaning = (self._folder / phase for phase in _PHASES)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other applies off the folder for the block, having finished or rolled back any that was cut short."""
        self._folder.mkdir(exist_ok=True)
        lock = os.open(self._folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._settle()
            yield
        finally:
            os.close(lock)

    def recover(self) -> None:
        with suppress(FileNotFoundError):
            if not set(os.listdir(self._folder)).isdisjoint(_PHASES):
                with self.locked():
                    pass

    def apply(
        self, steps: list[Step], name: str | None, overwrote: list[str], build: Callable[[Step, State, str], None]
    ) -> list[Step]:
        """Carry out the steps, with new entries made by `build`. Returns them with the versions really written.

        A version that is sealed is written with that very content, or nothing is.
        """
        transaction = Transaction.plan(self._host, f"{time.time_ns():x}", list(steps))
        saved = Tree(self._folder / transaction.token)

        def prepare() -> None:
            saved.root.mkdir()
            for number, (path, before, _) in enumerate(steps):
                if before and before.kind in ("file", "special"):
                    saved.share(str(number), before, Source(self._host, path))
            transaction.prepare(lambda number, state, draft: build(steps[number], state, draft))
            if altered := [
                step.path for step, built in zip(steps, transaction.steps, strict=True) if _strays(step, built)
            ]:
                raise OutdatedError.at([self._layout.shown(path) for path in altered])

        self._run(transaction, prepare, name=name, overwrote=overwrote, undoes=None)
        with suppress(OSError):
            _expire()
        return transaction.steps

    def latest(self) -> Past | None:
        return next((Past.load(store.load(file)) for file in _applies(self._folder)), None)

    def reversal(self, past: Past) -> Transaction:
        steps = [Step(path, after, before) for path, before, after in past.steps]
        return Transaction.plan(self._host, f"{time.time_ns():x}", steps)

    def undo(self, past: Past, reversal: Transaction) -> None:
        saved = Tree(self._folder / past.token)

        def restore(number: int, state: State, draft: str) -> None:
            self._host.share(draft, state, Source(saved, str(number)))

        self._run(reversal, lambda: reversal.prepare(restore), name=None, overwrote=[], undoes=past.token)

    def _run(self, transaction: Transaction, prepare: Callable[[], None], **about: object) -> None:
        def write_journal() -> None:
            plan = {"token": transaction.token, "steps": transaction.steps, "modes": transaction.modes}
            store.save(self._preparing, durable=True, layout=self._layout.dump(), **plan, **about)

        try:
            write_journal()
            prepare()
            write_journal()
            self._preparing.rename(self._swapping)
            transaction.swap()
            self._swapping.rename(self._cleaning)
        finally:
            self._settle()

    def _settle(self) -> None:
        """Bring whatever the journal describes to an end, one way or the other."""
        journal = next((file for file in (self._preparing, self._swapping, self._cleaning) if file.exists()), None)
        if not journal:
            return
        document = store.load(journal)
        past = Past.load(document)
        transaction = Transaction(Tree(past.layout.root), past.token, past.steps, document["modes"])
        swapped = journal == self._cleaning
        try:
            if journal == self._swapping:
                transaction.swap_back()
                journal = journal.rename(self._preparing)
            transaction.clean(swapped)
            if swapped and not document["undoes"]:
                journal.rename(self._folder / past.token / "apply.json")
            else:
                _remove(self._folder / (document["undoes"] if swapped else past.token))
                journal.unlink()
        except OSError as error:
            raise WorkspaceError(
                f"An apply in {self._layout.workdir} could not be {'finished' if swapped else 'rolled back'} "
                f"({error}). Nothing is lost: once that is put right, the next hutch command there completes it"
            ) from error


def _strays(step: Step, built: Step) -> bool:
    return bool(step.after and built.after and step.after.content not in (None, built.after.content))


def last_applied_by(name: str) -> Layout | None:
    """The folder to which the computer of this name last applied changes."""
    documents = map(store.load, _applies(home.state_dir("applies"), "*/*"))
    return next((Layout.load(document["layout"]) for document in documents if document["name"] == name), None)


def _applies(folder: Path, pattern: str = "*") -> list[Path]:
    """The records under `folder` that are young enough to undo, the latest first."""
    files = [file for file in folder.glob(f"{pattern}/apply.json") if not _is_expired(file.parent)]
    return sorted(files, key=lambda file: file.parent.name, reverse=True)


def _is_expired(record: Path) -> bool:
    return time.time_ns() - int(record.name, 16) > MAX_AGE_DAYS * 86_400 * 10**9


def _expire() -> None:
    for folder in home.state_dir("applies").iterdir():
        size = 0
        for count, file in enumerate(sorted(folder.glob("*/apply.json"), reverse=True)):
            size += _size(file.parent)
            if _is_expired(file.parent) or count >= MAX_APPLIES or (count and size > MAX_BYTES):
                _remove(file.parent)


def _size(record: Path) -> int:
    """Counted once, so that a small apply does not pay for the large ones before it."""
    noted = record / "size.json"
    with suppress(OSError, WorkspaceError):
        return int(store.load(noted)["bytes"])
    size = sum(entry.stat(follow_symlinks=False).st_blocks * 512 for entry in os.scandir(record))
    with suppress(OSError):  # a full disk is the worst time to stop clearing away
        store.save(noted, bytes=size)
    return size


def _remove(record: Path) -> None:
    (record / "apply.json").unlink(missing_ok=True)
    Tree(record.parent).remove(record.name)
