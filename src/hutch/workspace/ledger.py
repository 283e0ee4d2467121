"""For each path that the sandbox has taken over, the version of the user's that it started from."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from hutch.workspace import paths, store
from hutch.workspace.state import State, load_state


class Record(NamedTuple):
    base: State | None
    deleted: bool = False
    covers: bool = False  # nothing of the user's shows through from beneath this path


class Ledger:
    """Kept as a log with one line for each batch of updates, so that saving costs only what changed."""

    def __init__(self, file: Path, created_ns: int) -> None:
        self.records: dict[str, Record] = {}
        self.complete_ns = created_ns  # everything that the sandbox had taken over by then is recorded
        self._file = file
        self._children: defaultdict[str, set[str]] = defaultdict(set)
        self._unsaved: dict[str, Record | None] = {}
        self._appendable = False
        # A line with no end was cut short by a crash.
        for line in file.read_bytes().split(b"\n")[:-1] if file.exists() else ():
            batch = store.decode(line, file)
            self.complete_ns = batch["complete_ns"]
            for path, fields in batch["records"].items():
                if fields:
                    self.set(path, Record(load_state(fields[0]), *fields[1:]))
                else:
                    self._drop(path)
        self._unsaved.clear()

    def children(self, folder: str) -> list[str]:
        return sorted(self._children.get(folder, ()))

    def is_covered(self, path: str) -> bool:
        return any((record := self.records.get(folder)) and record.covers for folder in paths.ancestors(path))

    def set(self, path: str, record: Record) -> None:
        if self.records.get(path) != record:
            self.records[path] = self._unsaved[path] = record
            self._children[paths.parent(path)].add(path)

    def forget(self, path: str) -> None:
        """Drop the records of a path and of all under it."""
        for child in self.children(path):
            self.forget(child)
        self._drop(path)

    def replace(self, records: dict[str, Record]) -> None:
        for path in self.records.keys() - records.keys():
            self._drop(path)
        for path, record in records.items():
            self.set(path, record)
        self._appendable = False

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def save(self) -> None:
        if not self._unsaved:
            return
        appendable, self._appendable = self._appendable, False  # a failed write may leave half a line
        if appendable:
            with self._file.open("ab") as stream:
                stream.write(store.encode(complete_ns=self.complete_ns, records=self._unsaved))
        else:
            store.save(self._file, complete_ns=self.complete_ns, records=self.records)
        self._appendable = True
        self._unsaved.clear()

    def _drop(self, path: str) -> None:
        if self.records.pop(path, None):
            self._unsaved[path] = None
            self._children[paths.parent(path)].discard(path)
