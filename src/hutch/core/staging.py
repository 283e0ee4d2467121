"""What a workspace may ask of the guest."""

import errno
import os
import posixpath
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hutch.backends.base import Sandbox
from hutch.core import transfer
from hutch.core.files import unpack_status
from hutch.guest import tree, wire
from hutch.home import state_dir
from hutch.stream.link import Channel, Link, request
from hutch.stream.steps import run
from hutch.workspace import Entry, Mount

_MAX_IN_USE = 100_000
_SLOW_DISK = 600.0
_RENAME_HINT = (
    "A folder of the user's cannot be renamed in one step here. Use `mv OLD NEW`, or shutil.move in Python. "
    "In place of `git mv`, use `mv OLD NEW && git add -A OLD NEW`."
)


class GuestFolder:
    def __init__(self, sandbox: Sandbox, overlays: Sequence[Mount]) -> None:
        self._overlay = overlays[0] if overlays else None
        self._footings: dict[str, tuple[str, object]] = {}  # each resident's folder, and what the host has there
        self._sandbox = sandbox
        self.refresh = sandbox.refresh

    @property
    def _link(self) -> Link:
        return self._sandbox.link

    def note_footing(self, resident: str, cwd: str) -> None:
        """Notes which of the user's subfolders the shell or the interpreter stands in."""
        if self._overlay and cwd.startswith(f"{self._overlay.target}/") and "/.." not in cwd:
            if self._footings.get(resident, ("",))[0] != cwd:
                self._footings[resident] = cwd, self._identity(cwd)
        else:
            self._footings.pop(resident, None)

    def catch_up(self) -> None:
        """A refresh misses a replaced folder for as long as a process stands in it, so the residents step out."""
        if self._footings:
            footings = {resident: (cwd, self._identity(cwd)) for resident, (cwd, _) in list(self._footings.items())}
            if footings != self._footings:
                self._footings = footings
                with self.stepped_out():
                    pass

    def _identity(self, cwd: str) -> object:
        """An inode's number alone would not do, since a new folder often gets that of the one just removed."""
        assert self._overlay
        try:
            status = os.lstat(f"{self._overlay.source}{cwd.removeprefix(self._overlay.target)}")
        except (OSError, ValueError):
            return None
        return status.st_ino, status.st_ctime_ns

    def standing_in(self) -> set[str]:
        return {cwd for cwd, _ in list(self._footings.values())}

    def in_use_at_rest(self) -> list[str] | None:
        with self._open("marks.in_use_at_rest") as channel:
            at_rest, in_use = run(channel.reply((int, [str])))
        return list(in_use) if at_rest else None

    def hints(self, output: str) -> dict[str, str]:
        """Notices for a call whose output ended so."""
        return {"rename": _RENAME_HINT} if self._overlay and os.strerror(errno.EXDEV) in output else {}

    def _open(self, operation: str, **arguments: object) -> Channel:
        return self._link.open(request(operation, **arguments))

    @contextmanager
    def stepped_out(self) -> Iterator[list[str]]:
        with self._open("marks.step_out") as channel:
            in_use: list[str] = []
            while (frame := run(channel.receive(wire.ENTRY, wire.EOF)))[0] == wire.ENTRY:
                in_use.append(os.fsdecode(frame[1][:4096]))
                if len(in_use) > _MAX_IN_USE:
                    raise self._link.broken("a list that does not end")
            try:
                yield in_use
            finally:
                self.refresh()
                channel.post(wire.EOF)
            run(channel.reply())

    def exists(self, path: str) -> bool:
        with self._open("files.stat", path=path, follow=False) as channel, suppress(FileNotFoundError):
            return bool(run(channel.reply(bytes)))
        return False

    def scan(self, folder: str) -> list[Entry]:
        with self._open("files.scan", path=folder) as channel:
            rows = run(channel.reply([(str, bytes)], _SLOW_DISK))
        if any("\0" in path or {"", ".", ".."} & set(path.split("/")) for path, _ in rows):
            raise self._link.broken("a path outside the folder")
        return [Entry(path, *unpack_status(self._link, status)) for path, status in rows]

    def send(self, host_root: Path, paths: Iterable[str], folder: str) -> None:
        with self._open("files.unpack", path=folder, name="") as channel:
            # A stage may hold files that the sandbox closed to everyone. The user's own are never opened by force.
            is_stage = host_root.is_relative_to(state_dir())
            run(transfer.send(channel, tree.pack(str(host_root), paths, insist=is_stage)))

    def fetch(self, paths: Iterable[str], folder: str, host_root: Path) -> None:
        with self._open("files.pack", path=folder, only=list(paths)) as channel:
            run(transfer.receive(channel, tree.Unpacker(str(host_root))))

    def remove(self, paths: Iterable[str], folder: str) -> None:
        with self._open("files.purge", paths=[posixpath.join(folder, path) for path in paths]) as channel:
            run(channel.reply((), _SLOW_DISK))
