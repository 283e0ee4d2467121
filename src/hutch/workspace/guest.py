"""What a workspace needs from a running sandbox, and what it asks a backend to mount."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple, Protocol


class Mount(NamedTuple):
    """An overlay over the host's `source`, at `target` in the sandbox. With no `upper`, a read-only bind."""

    source: Path
    target: str
    upper: Path | None = None
    work: Path | None = None


class Entry(NamedTuple):
    path: str
    mode: int  # with the type, as in st_mode
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


class Guest(Protocol):
    """`folder` is an absolute path in the sandbox, and `paths` are relative to it. No call follows a link."""

    def refresh(self) -> None:
        """Make the overlays forget what they have looked up, except for entries that are in use."""

    def standing_in(self) -> set[str]:
        """The overlay's subfolders in which the last calls left the shell and the interpreter. It asks nothing."""

    def in_use_at_rest(self) -> Iterable[str] | None:
        """The absolute paths that are in use, or None while any call or job is running."""

    def stepped_out(self) -> AbstractContextManager[Iterable[str]]:
        """Move the shell and the interpreter out of the folder for the block, and refresh before they go back.

        Gives the absolute paths that are still in use: open files, and other processes' working folders.
        """

    def exists(self, path: str) -> bool: ...

    def scan(self, folder: str) -> Iterable[Entry]:
        """Every entry under the folder."""

    def send(self, host_root: Path, paths: Sequence[str], folder: str) -> None:
        """Copy these entries in with their modes and times; a folder comes without what it holds."""

    def fetch(self, paths: Sequence[str], folder: str, host_root: Path) -> None:
        """Copy these entries out, skipping any that have vanished."""

    def remove(self, paths: Sequence[str], folder: str) -> None:
        """Remove these entries and all that they hold."""
