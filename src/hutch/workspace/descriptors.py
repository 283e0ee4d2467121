"""Single entries, reached through the descriptor of their folder so that no link is followed."""

import errno
import os
import stat
import sys
from collections.abc import Iterator

from hutch.guest import linux
from hutch.workspace.state import State, kind_of

_OPEN_AT_ONCE = 200
_BLOCK = 1 << 18
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_PASS_THROUGH = getattr(os, "O_PATH", os.O_RDONLY)


class unless_gone:
    """Leave the block quietly if its path has vanished, or leads through something that is no folder."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        return isinstance(error, OSError) and error.errno in _ABSENT


class Held:
    """An open entry. One that shuts out its own owner, as mode 000 does, is opened up until it is released."""

    descriptor: int | None = None
    mode: int | None = None

    def __enter__(self) -> int:
        assert self.descriptor is not None
        return self.descriptor

    def __exit__(self, *_: object) -> None:
        self.release()

    def leap(self, path: str) -> bool:
        """Hold a folder to pass through, if the kernel can reach it in one step and with no link on the way."""
        if "\0" not in path and sys.platform == "linux":
            try:
                self.descriptor = linux.open_without_links(f"{path}/.")
            except FileNotFoundError:
                raise
            except OSError:  # a link, a folder that must be opened up, or an old kernel
                pass
        return self.descriptor is not None

    def open(self, folder: int | None, name: str, flags: int, needs: int) -> int:
        if user := os.geteuid():
            found = os.stat(name, dir_fd=folder, follow_symlinks=False)
            will_open = stat.S_ISDIR(found.st_mode) or (stat.S_ISREG(found.st_mode) and not flags & os.O_DIRECTORY)
            if will_open and found.st_uid == user and found.st_mode & needs != needs:
                self.mode = stat.S_IMODE(found.st_mode)
                os.chmod(name, self.mode | needs | 0o400, dir_fd=folder, follow_symlinks=False)
        if self.mode is None and flags & os.O_DIRECTORY and not needs & 0o400:
            flags |= _PASS_THROUGH
        self.descriptor = os.open(name, flags | os.O_NOFOLLOW, dir_fd=folder)
        return self.descriptor

    def move(self, name: str, flags: int, needs: int) -> int:
        """Hold an entry of the folder that is held now, in its place."""
        inner = Held()
        descriptor = inner.open(self.descriptor, name, flags, needs)
        self.release()
        self.descriptor, self.mode = descriptor, inner.mode
        return descriptor

    def release(self) -> None:
        descriptor, self.descriptor = self.descriptor, None
        if descriptor is not None:
            try:
                if self.mode is not None:
                    os.fchmod(descriptor, self.mode)
            finally:
                os.close(descriptor)


def state_at(folder: int, name: str) -> State | None:
    try:
        found = os.stat(name, dir_fd=folder, follow_symlinks=False)
        kind = kind_of(found.st_mode)
        target = os.readlink(name, dir_fd=folder) if kind == "link" else None
    except FileNotFoundError:
        return None
    mode = stat.S_IMODE(found.st_mode)
    return State(kind, mode, found.st_size, found.st_mtime_ns, found.st_ctime_ns, found.st_ino, target)


def blocks(file: int, size: int) -> Iterator[tuple[int, bytes]]:
    """The blocks that hold anything but zeros, with their offsets. Holes cost nothing, however large."""
    offset = 0
    while offset < size:
        try:
            offset = os.lseek(file, offset, os.SEEK_DATA) // _BLOCK * _BLOCK
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
        block = os.pread(file, max(0, min(_BLOCK, size - offset)), offset)
        if block != bytes(len(block)):
            yield offset, block
        offset += _BLOCK


def blocks_of(data: bytes) -> Iterator[tuple[int, bytes]]:
    """What `blocks` gives for a file that holds `data`."""
    every = ((offset, data[offset : offset + _BLOCK]) for offset in range(0, len(data), _BLOCK))
    return ((offset, block) for offset, block in every if block != bytes(len(block)))


def remove_at(folder: int, name: str) -> None:
    """Remove an entry and all that it holds, at any depth."""
    pending = [name]
    while pending:
        _remove(folder, pending.pop(), folder, pending, _OPEN_AT_ONCE)


def _remove(folder: int, name: str, top: int, pending: list[str], depth_left: int) -> None:
    state = state_at(folder, name)
    if state is None:
        return
    if state.kind != "folder":
        os.unlink(name, dir_fd=folder)
        return
    held = Held()
    try:
        inner = held.open(folder, name, os.O_DIRECTORY, 0o700)
        if not depth_left:  # carry the rest to the top, so that neither the stack nor the descriptors run out
            pending.append(f".hutch-{os.urandom(8).hex()}")
            os.rename(name, pending[-1], src_dir_fd=folder, dst_dir_fd=top)
            return
        for child in os.listdir(inner):
            _remove(inner, child, top, pending, depth_left - 1)
    finally:
        held.release()
    os.rmdir(name, dir_fd=folder)
