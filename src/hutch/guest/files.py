"""Operations on files. Every path is absolute: the host resolves relative ones."""

from __future__ import annotations

import errno
import os
from struct import Struct

from . import tree, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .channel import Channel

STATUS = Struct("!IqqqQ")
"""The mode, the size, the times of the last change to the content and to the status in nanoseconds, and the inode."""


def _status(status: os.stat_result) -> bytes:
    return STATUS.pack(status.st_mode, status.st_size, tree.mtime_of(status), status.st_ctime_ns, status.st_ino)


def _open(path: str, flags: int, user: str) -> int:
    if user:
        from .users import Account

        with Account(user):
            return _open(path, flags, "")
    if flags & os.O_CREAT and not os.path.lexists(os.path.dirname(path)):
        os.makedirs(os.path.dirname(path))
    return tree.open_regular(path, flags)


async def read(channel: Channel, path: str, limit: int, user: str = "") -> None:
    fd = _open(path, os.O_RDONLY, user)
    if os.fstat(fd).st_size > limit:
        os.close(fd)
        raise tree.error(errno.EFBIG, path, f"Too large to read into memory (over {limit:,} bytes), so use download")
    for data in tree.chunks(fd):
        await channel.send(wire.DATA, data)


async def write(channel: Channel, path: str, user: str = "") -> None:
    """Old content gives way only once the new is whole, unless that would cost the file its hard links or owner."""
    fd = _open(path, os.O_WRONLY | os.O_CREAT, user)
    old, real, draft = os.fstat(fd), os.path.realpath(path), ""
    try:
        folder = os.path.dirname(real)
        is_plain = old.st_nlink == 1 and (old.st_uid, old.st_gid) == (os.geteuid(), os.getegid())
        if old.st_size and is_plain and os.access(folder, os.W_OK):
            draft = f"{folder}/.hutch-{os.urandom(6).hex()}"
            fd, replaced = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), fd
            os.close(replaced)
            os.fchmod(fd, old.st_mode & 0o7777)
        os.ftruncate(fd, 0)
        await channel.pour_into(fd)
        if draft:
            _take_the_place(draft, real)
    except OSError as error:
        error.filename, error.filename2 = path, None
        raise
    finally:
        os.close(fd)
        if draft and os.path.exists(draft):
            os.unlink(draft)


def _take_the_place(draft: str, path: str) -> None:
    try:
        os.rename(draft, path)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        with open(path, "wb") as mounted:  # as /etc/hosts is in a container
            mounted.writelines(tree.chunks(os.open(draft, os.O_RDONLY)))


async def stat(channel: Channel, path: str, follow: bool) -> object:
    return _status(os.stat(path, follow_symlinks=follow))


async def listing(channel: Channel, path: str) -> object:
    found = []
    for name in sorted(os.listdir(path)):
        try:
            found.append((name, _status(os.lstat(os.path.join(path, name)))))
        except FileNotFoundError:
            continue
    return found


async def scan(channel: Channel, path: str) -> object:
    return [(name, _status(status)) for name, _, status in tree.walk(path, insist=True)]


async def mkdir(channel: Channel, path: str) -> None:
    os.makedirs(path, exist_ok=True)


async def remove(channel: Channel, path: str, recursive: bool) -> None:
    if recursive:
        tree.remove(path)
    elif os.path.isdir(path) and not os.path.islink(path):
        os.rmdir(path)
    else:
        os.unlink(path)


async def purge(channel: Channel, paths: list[str]) -> None:
    for path in paths:
        if os.path.lexists(path):
            tree.remove(path)


async def pack(channel: Channel, path: str, only: list[str] | None) -> None:
    for kind, payload in tree.pack(path, only, insist=only is not None):
        await channel.send(kind, payload)


async def unpack(channel: Channel, path: str, name: str) -> object:
    with tree.Unpacker(path, name) as unpacker:
        while True:
            kind, payload = await channel.receive()
            if kind == wire.EOF:
                return unpacker.skipped
            unpacker.feed(kind, payload)
