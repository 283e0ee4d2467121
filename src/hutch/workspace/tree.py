"""A folder on the host that is read and written without ever following a link, whatever changes in it meanwhile."""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from hutch.errors import WorkspaceError
from hutch.workspace import gitindex, paths
from hutch.workspace.descriptors import Held, blocks, blocks_of, remove_at, state_at, unless_gone
from hutch.workspace.state import CLOCK_TICK_NS, State

MAX_DEPTH = 200
_MAX_INDEX = 256 << 20


class Tree:
    """Paths are relative to `root`. When root runs hutch, what is made here is given to `owner`."""

    def __init__(self, root: Path, owner: tuple[int, int] | None = None) -> None:
        self.root = root
        self._owner = owner if os.geteuid() == 0 else None
        self.in_use: Container[str] = ()  # files that may be mapped into memory, where a write can leave no stamp
        self._digests: dict[tuple[int, ...], str] = {}

    def folder(self, path: str, needs: int = 0o500) -> Held:
        """For a block: a descriptor of the folder, on which the owner's permission bits `needs` hold."""
        held, root = Held(), str(self.root)
        if needs == 0o100 and held.leap(f"{root}/{path}"):
            return held
        *above, name = [root, *path.split("/")] if path else [root]
        try:
            if not (len(above) > 1 and held.leap("/".join(above))):
                for step in above:
                    held.move(step, os.O_DIRECTORY, 0o100)
            held.move(name, os.O_DIRECTORY, needs)
        except BaseException:
            held.release()
            raise
        return held

    @contextmanager
    def _at(self, path: str, needs: int = 0o100) -> Iterator[tuple[int, str]]:
        above, _, name = path.rpartition("/")
        with self.folder(above, needs) as folder:
            yield folder, name

    @contextmanager
    def _file(self, path: str, flags: int = os.O_RDONLY) -> Iterator[int]:
        held = Held()
        try:
            with self._at(path) as (folder, name):
                file = held.open(folder, name, flags | os.O_NONBLOCK | os.O_NOCTTY, 0o200 if flags else 0o400)
            if not stat.S_ISREG(os.fstat(file).st_mode):
                raise FileNotFoundError(errno.ENOENT, "No longer a regular file", path)
            yield file
        finally:
            held.release()

    def state(self, path: str) -> State | None:
        above, _, name = path.rpartition("/")
        with unless_gone(), self.folder(above, 0o100) as folder:
            return state_at(folder, name)
        return None

    def entries(self, path: str) -> dict[str, State]:
        """What the folder holds, by path. Anything but a folder holds nothing."""
        found = {}
        with unless_gone(), self.folder(path) as folder:
            for name in sorted(os.listdir(folder)):
                if state := state_at(folder, name):
                    found[paths.join(path, name)] = state
        if found:
            check_depth(path)
        return found

    def walk(self, path: str) -> Iterator[tuple[str, State]]:
        """Everything under the folder, parents first."""
        pending = [path]
        while pending:
            for child, state in self.entries(pending.pop()).items():
                yield child, state
                if state.kind == "folder":
                    pending.append(child)

    def read(self, path: str, limit: int) -> bytes:
        """Up to `limit` bytes of a regular file. Anything else is empty."""
        with unless_gone(), self._file(path) as file, open(file, "rb", closefd=False) as stream:
            return stream.read(min(limit, os.fstat(file).st_size))
        return b""

    def read_index(self, path: str) -> bytes:
        return self.read(path, _MAX_INDEX)

    def seal(self, path: str, state: State, name: str | None = None) -> State:
        """`state` with the digest of its content. `name` is the real path of a file that stands under another."""
        if state.kind != "file" or state.content:
            return state
        digest = self._digests.get(state.stamp)
        if not digest or path in self.in_use:
            settled = time.time_ns() - state.ctime_ns > CLOCK_TICK_NS
            digest = self._digest(path, name or path)
            if settled:
                self._digests[state.stamp] = digest
        return state._replace(content=digest)

    def _digest(self, path: str, name: str) -> str:
        if _is_git_index(name):
            return digest_of(name, self.read_index(path))
        with unless_gone(), self._file(path) as file:
            size = os.fstat(file).st_size
            return _digest(size, blocks(file, size))
        return "gone"

    def forget_digests(self) -> None:
        """For when any file may have been written through memory."""
        self._digests.clear()

    def matches(self, path: str, now: State | None, known: State | None, name: str | None = None) -> bool:
        """Whether `now`, the state of `path`, is the version `known`. One that is not sealed is known by its stamp."""
        if now is None or known is None:
            return now is known
        if not _could_match(name or path, now, known):
            return False
        if now.kind == "file" and not known.content:
            return now.stamp == known.stamp
        return self.seal(path, now, name).content == known.content

    def agrees(self, path: str, now: State | None, other: "Tree", there: State | None) -> bool:
        """Whether `other` holds the same version at `path`."""
        if now and there and _could_match(path, now, there):
            there = other.seal(path, there)
        return self.matches(path, now, there)

    def create(self, path: str, state: State, source: "Source") -> None:
        """Make a new entry like `state`. A file's bytes come from `source`."""
        with self._at(path, 0o300) as (folder, name):
            if state.kind == "file":
                file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
                try:
                    self._fill(file, state, source)
                finally:
                    os.close(file)
                return
            if state.kind == "folder":
                os.mkdir(name, 0o700, dir_fd=folder)
            elif state.kind == "link":
                os.symlink(state.content or "", name, dir_fd=folder)
            else:
                os.mkfifo(name, state.permissions, dir_fd=folder)
            if self._owner:
                os.chown(name, *self._owner, dir_fd=folder, follow_symlinks=False)
        if state.kind == "folder":
            self.chmod(path, state.mode)

    def overwrite(self, path: str, state: State, source: "Source") -> None:
        """Replace a file's bytes in place, so that whoever holds it open sees them."""
        with self._file(path, os.O_WRONLY) as file:
            os.ftruncate(file, 0)
            self._fill(file, state, source)
        self.chmod(path, state.mode)

    def write(self, path: str, data: bytes) -> None:
        """Replace the bytes of a file that exists."""
        with self._file(path, os.O_WRONLY) as file, open(file, "wb", closefd=False) as stream:
            stream.write(data)
            stream.truncate()

    def _fill(self, file: int, state: State, source: "Source") -> None:
        with source.tree._file(source.path) as original, open(file, "wb", closefd=False) as stream:
            size = os.fstat(original).st_size
            for offset, block in blocks(original, size):
                stream.seek(offset)
                stream.write(block)
            stream.truncate(size)
        if self._owner:
            os.fchown(file, *self._owner)
        os.fchmod(file, state.mode)
        if state.mtime_ns:
            os.utime(file, ns=(state.mtime_ns, state.mtime_ns))

    def share(self, path: str, state: State, source: "Source") -> None:
        """Like `create`, but by a hard link where that works: it takes no room, and keeps owner and attributes."""
        if state.kind in ("file", "special"):
            with suppress(OSError), source.tree._at(source.path) as (there, old), self._at(path, 0o300) as (here, new):
                os.link(old, new, src_dir_fd=there, dst_dir_fd=here, follow_symlinks=False)
                return
        self.create(path, state, source)

    def whiteout(self, path: str) -> None:
        """Make the overlay's mark for a deleted entry."""
        with self._at(path, 0o300) as (folder, name):
            os.mknod(name, stat.S_IFCHR, 0, dir_fd=folder)

    def move(self, source: "Source", path: str) -> None:
        with source.tree._at(source.path, 0o300) as (there, old), self._at(path, 0o300) as (here, new):
            os.rename(old, new, src_dir_fd=there, dst_dir_fd=here)

    def chmod(self, path: str, mode: int) -> None:
        held = Held()
        with self._at(path) as (folder, name):
            held.open(folder, name, os.O_NONBLOCK, 0o400)
        held.mode = mode
        held.release()

    def flush(self, path: str) -> None:
        with self._file(path) as file:
            os.fsync(file)

    def remove(self, path: str) -> None:
        with unless_gone(), self._at(path, 0o300) as (folder, name):
            remove_at(folder, name)


class Source(NamedTuple):
    tree: Tree
    path: str


def digest_of(path: str, data: bytes) -> str:
    """The digest with which a file at `path` is sealed if it holds `data`."""
    if _is_git_index(path):
        data = gitindex.content(data)
    return _digest(len(data), blocks_of(data))


def _digest(size: int, content: Iterable[tuple[int, bytes]]) -> str:
    digest = hashlib.sha256(size.to_bytes(8))
    for offset, block in content:
        digest.update(offset.to_bytes(8))
        digest.update(block)
    return digest.hexdigest()


def check_depth(path: str) -> None:
    if path.count("/") >= MAX_DEPTH:
        top = path.partition("/")[0]
        raise WorkspaceError(f"{top!r} holds folders nested more than {MAX_DEPTH} deep: flatten or remove it")


def _could_match(path: str, one: State, other: State) -> bool:
    if (one.kind, one.permissions) != (other.kind, other.permissions):
        return False
    return one.kind != "file" or one.size == other.size or _is_git_index(path)


def _is_git_index(path: str) -> bool:
    """The git folder of a worktree may have any name, such as `.bare`."""
    return path.endswith("/index") and (".git/" in path or "/worktrees/" in path) and "/refs/" not in path
