"""Folders as a stream of frames, for both directions and both ends.

Each entry is an ENTRY frame, followed for a file by DATA frames. The top of the tree has the empty path. Everything
below it is reached through descriptors, so no link is ever followed, even one that appears during the transfer.
"""

from __future__ import annotations

import errno
import os
import stat

from . import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

ENTRY = (str, int, int, str)
"""The path, the mode, the time of the last change in nanoseconds, and a link's target."""
MAX_DEPTH = 200

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


def error(number: int, path: str, message: str = "") -> OSError:
    return OSError(number, message or os.strerror(number), path)


def open_regular(path: str, flags: int, folder: int | None = None) -> int:
    """Opens a file, and refuses a FIFO or a device, which could block or never end."""
    try:
        fd = os.open(path, flags | os.O_NONBLOCK, 0o666, dir_fd=folder)
    except OSError as failure:
        if failure.errno != errno.ENXIO:
            raise
    else:
        mode = os.fstat(fd).st_mode
        if stat.S_ISREG(mode):
            return fd
        os.close(fd)
        if stat.S_ISDIR(mode):
            raise error(errno.EISDIR, path)
    raise error(errno.EINVAL, path, "Not a regular file")


def chunks(fd: int) -> Iterator[bytes]:
    """Reads and closes a file. One that keeps growing is read up to about the size that it had."""
    try:
        left = os.fstat(fd).st_size or 64 * wire.MAX_PAYLOAD  # files in /proc claim to be empty
        while left > 0:
            data = os.read(fd, min(left, wire.MAX_PAYLOAD))
            if not data:
                return
            left -= len(data)
            yield data
    finally:
        os.close(fd)


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


def write_file(path: str, data: bytes, mode: int = 0o600) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode)
    try:
        write_all(fd, data)
    finally:
        os.close(fd)


def walk(
    root: str, only: Iterable[str] | None = None, insist: bool = False
) -> Iterator[tuple[str, int, os.stat_result]]:
    """Yields the relative path, the parent's descriptor and the status of each entry, a folder before its content.

    `only` narrows the walk to those paths and their parents. `insist` lends the owner the permissions that it lacks.
    """
    wanted: dict[str, set[str]] | None = None
    if only is not None:
        wanted = {}
        for path in only:
            while path:
                path, _, name = path.rpartition("/")
                wanted.setdefault(path, set()).add(name)

    def descend(folder: int, path: str, depth: int) -> Iterator[tuple[str, int, os.stat_result]]:
        try:
            if depth > MAX_DEPTH:
                raise error(errno.ENAMETOOLONG, path[:200], f"Folders are nested more than {MAX_DEPTH} deep")
            for name in sorted(os.listdir(folder) if wanted is None else wanted.get(path, ())):
                child = f"{path}/{name}" if path else name
                try:
                    status = os.lstat(name, dir_fd=folder)
                except FileNotFoundError:
                    continue
                needed = 0o500 if stat.S_ISDIR(status.st_mode) else 0o400 if wanted else 0
                lend = insist and ~status.st_mode & needed and not stat.S_ISLNK(status.st_mode)
                if lend:
                    os.chmod(name, status.st_mode | needed, dir_fd=folder)
                try:
                    yield child, folder, status
                    if stat.S_ISDIR(status.st_mode) and (wanted is None or child in wanted):
                        yield from descend(os.open(name, _FOLDER, dir_fd=folder), child, depth + 1)
                finally:
                    if lend:
                        os.chmod(name, status.st_mode, dir_fd=folder)
        finally:
            os.close(folder)

    return descend(os.open(root, os.O_RDONLY | os.O_DIRECTORY), "", 0)


def pack(root: str, only: Iterable[str] | None = None, insist: bool = False) -> Iterator[tuple[int, bytes]]:
    """Yields the frames of a file or a folder. A link is followed only if it is `root` itself."""
    top = os.stat(root)
    content = () if stat.S_ISDIR(top.st_mode) else chunks(open_regular(root, os.O_RDONLY))
    yield wire.ENTRY, wire.pack(("", top.st_mode, mtime_of(top), ""))
    for data in content:
        yield wire.DATA, data
    for path, folder, status in walk(root, only, insist) if stat.S_ISDIR(top.st_mode) else ():
        name, mode = path.rpartition("/")[2], status.st_mode
        target = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(mode) else ""
        yield wire.ENTRY, wire.pack((path, mode, mtime_of(status), target))
        if stat.S_ISREG(mode) and status.st_size:
            for data in chunks(open_regular(name, os.O_RDONLY | os.O_NOFOLLOW, folder)):
                yield wire.DATA, data


def mtime_of(status: os.stat_result) -> int:
    """In nanoseconds, held within 64 bits, which end in the year 2262."""
    return max(min(status.st_mtime_ns, 2**63 - 1), -(2**63))


class Unpacker:
    """Builds a tree from frames that it does not trust. A file takes its name only once it is whole.

    FIFOs, sockets and devices are skipped, and so are links that lead out of the tree, unless `any_link` is set.
    """

    def __init__(self, destination: str, name: str = "", any_link: bool = True) -> None:
        """A single file sent to a folder, which exists or ends in a slash, is put inside it, as `name`."""
        self.skipped: list[tuple[str, str]] = []
        self._destination = os.path.abspath(destination)
        self._into_folder = destination.endswith("/")
        self._name = name
        self._any_link = any_link
        self._root = self._parent = self._file = -1
        self._parent_path: str | None = None
        self._pending = ("", 0, 0)
        self._temporary = f".hutch-{os.urandom(6).hex()}"
        self._folders: list[tuple[str, int, int]] = []

    def __enter__(self) -> Unpacker:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None:
                self._finish_file()
                for path, mode, changed in reversed(self._folders):
                    _set_attributes(self._enter(path), mode, changed)
        finally:
            if self._file >= 0:
                os.unlink(self._temporary, dir_fd=self._parent)
            for fd in (self._file, self._parent, self._root):
                if fd >= 0:
                    os.close(fd)

    def feed(self, kind: int, payload: bytes) -> None:
        if kind == wire.DATA and self._file >= 0:
            return write_all(self._file, payload)
        if kind != wire.ENTRY:
            raise wire.WireError("content that belongs to no file")
        self._finish_file()
        path, mode, changed, target = wire.unpack(ENTRY, payload)
        parts = path.split("/")
        if "\0" in path + target or len(parts) > MAX_DEPTH + 1 or not 0 <= mode <= 0o177777:
            raise wire.WireError("a malformed entry")
        if self._root < 0 and self._parent < 0 and not path:
            return self._begin(mode, changed)
        if self._root < 0 or {"", ".", ".."} & set(parts):
            raise wire.WireError("a path outside the folder")
        try:
            self._add(path, mode, changed, target)
        except OSError as failure:
            failure.filename = os.path.join(self._destination, path)
            raise

    def _begin(self, mode: int, changed: int) -> None:
        destination = self._destination
        if stat.S_ISDIR(mode):
            if not os.path.isdir(destination):
                os.makedirs(destination)
                self._folders.append(("", mode, changed))
            self._root = os.open(destination, os.O_RDONLY | os.O_DIRECTORY)
            return
        into_folder = self._into_folder or os.path.isdir(destination)
        folder, name = (destination, self._name) if into_folder else os.path.split(destination)
        os.makedirs(folder, exist_ok=True)
        self._parent = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            self._start_file(name, mode, changed)
        except OSError as failure:
            failure.filename = os.path.join(folder, name)
            raise

    def _add(self, path: str, mode: int, changed: int, target: str) -> None:
        folder, _, name = path.rpartition("/")
        parent = self._enter(folder)
        if stat.S_ISREG(mode):
            self._start_file(name, mode, changed)
        elif stat.S_ISDIR(mode):
            try:
                os.mkdir(name, 0o700, dir_fd=parent)
            except FileExistsError:
                pass
            os.fchmod(self._enter(path), mode & 0o777 | 0o700)
            self._folders.append((path, mode, changed))
        elif not stat.S_ISLNK(mode):
            self.skipped.append((path, "not a regular file"))
        elif self._any_link or _stays_inside(path, target):
            os.symlink(target, self._temporary, dir_fd=parent)
            self._rename(name)
        else:
            self.skipped.append((path, "a link that leads out of the folder"))

    def _enter(self, path: str) -> int:
        if path != self._parent_path:
            fd = os.dup(self._root)
            for name in path.split("/") if path else ():
                try:
                    inner = os.open(name, _FOLDER, dir_fd=fd)
                finally:
                    os.close(fd)
                fd = inner
            if self._parent >= 0:
                os.close(self._parent)
            self._parent, self._parent_path = fd, path
        return self._parent

    def _start_file(self, name: str, mode: int, changed: int) -> None:
        self._file = os.open(self._temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=self._parent)
        self._pending = name, mode, changed

    def _finish_file(self) -> None:
        if self._file >= 0:
            name, mode, changed = self._pending
            _set_attributes(self._file, mode, changed)
            fd, self._file = self._file, -1
            os.close(fd)
            self._rename(name)

    def _rename(self, name: str) -> None:
        try:
            os.rename(self._temporary, name, src_dir_fd=self._parent, dst_dir_fd=self._parent)
        except OSError as failure:
            os.unlink(self._temporary, dir_fd=self._parent)
            raise error(failure.errno or errno.EIO, name) from None


def _set_attributes(fd: int, mode: int, changed: int) -> None:
    os.utime(fd, ns=(changed, changed))
    os.fchmod(fd, mode & 0o777)


def _stays_inside(path: str, target: str) -> bool:
    """`..` may only lead a target: after a name, which may be a link too, nobody can tell where it goes."""
    parts = [part for part in target.split("/") if part not in ("", ".")]
    ups = parts.count("..")
    return not target.startswith("/") and parts[:ups] == [".."] * ups and ups <= path.count("/")


def copy(source: str, destination: str) -> None:
    with Unpacker(destination) as unpacker:
        for kind, payload in pack(source):
            unpacker.feed(kind, payload)


def remove(path: str, keep_top: bool = False) -> None:
    """Removes a file, a link or a whole folder, whatever the permissions of what is in it."""
    folders = [path] if os.path.isdir(path) and not os.path.islink(path) else []
    if not folders:
        return os.unlink(path)
    for folder in folders:
        if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
            os.chmod(folder, 0o700)
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
            else:
                os.unlink(entry.path)
    for folder in reversed(folders[keep_top:]):
        os.rmdir(folder)
