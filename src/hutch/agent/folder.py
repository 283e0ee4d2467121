"""What is really in the working folder, learnt through file calls alone: looking never runs a command."""

from __future__ import annotations

import posixpath
import re
from collections import deque
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hutch.tools.render import plain
from hutch.workspace.kinds import BULK
from hutch.workspace.paths import within

if TYPE_CHECKING:
    from hutch.computer import Computer

MAX_FOLDERS = 100
MAX_ENTRIES = 5000
MAX_READ = 256 * 2**10
_UNOPENED = BULK | {".git"}


@dataclass(frozen=True)
class Entry:
    kind: str
    size: int
    mode: int
    version: object
    """Differs when the content does."""


@dataclass(frozen=True)
class Survey:
    """The top of the folder at one moment, by relative path. Bulk folders are not opened."""

    entries: dict[str, Entry]
    unlisted: frozenset[str]
    """The folders that were left unopened when the survey had grown too large."""

    @classmethod
    def take(cls, computer: Computer, watched: frozenset[str] = frozenset()) -> Survey:
        """Files whose names are `watched` are compared by content, since a rewrite may change nothing."""
        entries: dict[str, Entry] = {}
        waiting = deque([""])
        for _ in range(MAX_FOLDERS):
            if not waiting or len(entries) > MAX_ENTRIES:
                break
            folder = waiting.popleft()
            try:
                listing = computer.files.list(folder or ".")
            except OSError:
                continue
            for info in sorted(listing, key=lambda info: info.name):
                path = posixpath.join(folder, info.name)
                version: object = info.mtime
                if info.kind == "folder" and info.name not in _UNOPENED:
                    waiting.append(path)
                    version = None
                elif info.kind == "file" and (info.name in watched or path in watched):
                    version = hash(read(computer, path) or info.mtime)
                entries[path] = Entry(info.kind, 0 if info.kind == "folder" else info.size, info.mode, version)
        return cls(entries, frozenset(waiting))

    @property
    def complete(self) -> bool:
        return not self.unlisted

    @property
    def files(self) -> list[str]:
        return [path for path, entry in self.entries.items() if entry.kind == "file"]

    def find(self, name: str) -> list[str]:
        """The entry at this path, or else those of this name in any subfolder."""
        name = posixpath.normpath(name)
        return [name] if name in self.entries else [path for path in self.entries if path.endswith(f"/{name}")]

    def changes_since(self, earlier: Survey) -> dict[str, str]:
        """Each changed path, and a verb for what was done to it."""
        changes = {path: "deleted" for path in earlier.entries if self._lacks(path)}
        for path, entry in self.entries.items():
            if path in earlier.entries:
                if replace(entry, mode=earlier.entries[path].mode) != earlier.entries[path]:
                    changes[path] = "changed"
                elif entry != earlier.entries[path]:
                    changes[path] = "set the mode of"
            elif earlier._lacks(path):
                changes[path] = "created"
        return {path: how for path, how in changes.items() if posixpath.basename(path) != "__pycache__"}

    def _lacks(self, path: str) -> bool:
        return path not in self.entries and not within(path, self.unlisted)

    def listing(self, limit: int) -> str:
        names = [
            f"{path}/" if entry.kind == "folder" else f"'{path}'" if " " in path else path
            for path, entry in self.entries.items()
            if posixpath.basename(path) != "__pycache__"
        ]
        more = ", and more" if len(names) > limit or not self.complete else ""
        return plain(", ".join(sorted(names[:limit]))) + more or "none, it is empty"


def read(computer: Computer, path: str) -> bytes | None:
    """The content of a small file, or None."""
    try:
        return computer.files.read(path) if computer.files.stat(path).size <= MAX_READ else None
    except OSError:
        return None


def preview(computer: Computer, path: str, whole: int = 400) -> str:
    """All of a text file of up to `whole` bytes, the start of a longer one, or the tables of a database."""
    data = read(computer, path)
    if data and data.startswith(b"SQLite format 3"):
        tables = re.findall(r"CREATE TABLE [^(\0]{1,80}\([ -~\s]{0,300}\)", data.decode("latin-1"))
        return "\n".join([f"{path} is an SQLite database:", *(" ".join(table.split()) for table in tables[:5])])
    if data is None or b"\0" in data:
        return ""
    content = plain(data.decode("utf-8-sig", "replace")).splitlines()
    if not content:
        return f"{path} is empty."
    if len(data) <= whole:
        return "\n".join([f"{path} contains:", *content])
    return "\n".join([f"{path} begins:", *(line[:120] for line in content[:4]), "..."])
