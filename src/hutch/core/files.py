"""The sandbox's files, from the host."""

import errno
import os
import posixpath
import stat
from typing import Literal, NamedTuple

from hutch.core import transfer
from hutch.core.session import Session
from hutch.errors import OptionError
from hutch.guest import tree, wire
from hutch.guest.files import STATUS
from hutch.options import StrPath, text, user_name
from hutch.stream.link import Link

MAX_READ = 2**30

Skipped = list[tuple[str, str]]
"""The entries that a copy left out, each with the reason."""


class FileInfo(NamedTuple):
    """An entry of a folder."""

    name: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    """The permission bits."""
    mtime: float


async def read(session: Session, path: StrPath, user: str | int | None = None, limit: int = MAX_READ) -> bytes:
    if not isinstance(limit, int) or limit < 0:
        raise OptionError(f"limit must be a number of bytes, not {limit!r}.")
    content, full = bytearray(), await session.resolve(path)
    with await session.open("files.read", path=full, limit=min(limit, MAX_READ), user=user_name(user)) as channel:
        paced = transfer.Paced(channel)
        while True:
            kind, data = await paced.receive(wire.DATA, wire.DONE)
            if kind == wire.DONE:
                return bytes(content)
            content += data
            if len(content) > MAX_READ or not data:
                raise channel.link.broken("a file that does not end")
            if len(content) > limit:  # its size was not known ahead, as in /proc
                raise OSError(errno.EFBIG, f"Over {limit:,} bytes", full)


async def write(session: Session, path: StrPath, data: str | bytes, user: str | int | None = None) -> None:
    if not isinstance(data, str | bytes | bytearray | memoryview):
        raise OptionError(f"A file's content must be bytes or text, not {type(data).__name__}.")
    content = memoryview(_encoded(data) if isinstance(data, str) else data).cast("B")
    with await session.open("files.write", path=await session.resolve(path), user=user_name(user)) as channel:
        for start in range(0, len(content), wire.MAX_PAYLOAD):
            if not await channel.send(wire.DATA, bytes(content[start : start + wire.MAX_PAYLOAD]), more=True):
                break
        await channel.send(wire.EOF)
        await channel.reply()


def _encoded(content: str) -> bytes:
    try:
        return content.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError as error:
        raise OptionError(f"A file's text must be valid Unicode: {error.reason} at {error.start}.") from None


async def listing(session: Session, path: StrPath) -> list[FileInfo]:
    with await session.open("files.listing", path=await session.resolve(path)) as channel:
        return [_describe(channel.link, name, status) for name, status in await channel.reply([(str, bytes)])]


async def status(session: Session, path: StrPath, follow: bool) -> FileInfo:
    full = await session.resolve(path)
    with await session.open("files.stat", path=full, follow=follow) as channel:
        return _describe(channel.link, posixpath.basename(full.rstrip("/")), await channel.reply(bytes))


def unpack_status(link: Link, packed: bytes) -> tuple[int, int, int, int, int]:
    if len(packed) != STATUS.size:
        raise link.broken("a malformed file status")
    return STATUS.unpack(packed)


def _describe(link: Link, name: str, packed: bytes) -> FileInfo:
    mode, size, changed, _, _ = unpack_status(link, packed)
    kinds: dict[int, Literal["file", "folder", "link"]] = {
        stat.S_IFREG: "file",
        stat.S_IFDIR: "folder",
        stat.S_IFLNK: "link",
    }
    return FileInfo(name, kinds.get(mode & 0o170000, "other"), size, mode & 0o7777, changed / 1e9)


async def mkdir(session: Session, path: StrPath) -> None:
    await session.ask_guest("files.mkdir", path=await session.resolve(path))


async def remove(session: Session, path: StrPath, recursive: bool) -> None:
    if not text("The path", path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), "")
    await session.ask_guest("files.remove", path=await session.resolve(path), recursive=recursive)


async def upload(session: Session, host_path: StrPath, path: StrPath) -> Skipped:
    source = await _on_host(session, host_path)
    os.stat(source)
    with await session.open("files.unpack", path=await session.resolve(path), name=os.path.basename(source)) as channel:
        return _said(await transfer.send(channel, tree.pack(source)))


async def download(session: Session, path: StrPath, host_path: StrPath) -> Skipped:
    source, destination = await session.resolve(path), await _on_host(session, host_path)
    destination += "/" if os.fspath(host_path).endswith("/") else ""
    unpacker = tree.Unpacker(destination, posixpath.basename(posixpath.normpath(source)), any_link=False)
    with await session.open("files.pack", path=source, only=None) as channel:
        return _said(await transfer.receive(channel, unpacker))


async def _on_host(session: Session, host_path: StrPath) -> str:
    """A link in the workdir may be the sandbox's work, so it is not followed out of there."""
    path = os.path.abspath(os.path.expanduser(text("The host path", host_path)))
    options = await session.ready()
    workdir, inside = options.workdir, False
    for end in range(1, len(path) + 1) if workdir and (await session.info()).isolated else ():
        if end == len(path) or path[end] == "/":
            was_inside, inside = (
                inside,
                os.path.commonpath([str(workdir), os.path.realpath(path[:end])]) == str(workdir),
            )
            if was_inside and not inside:
                raise PermissionError(errno.EACCES, "A link leads out of the workdir", path)
    return path


def _said(skipped: Skipped) -> Skipped:
    for path, reason in skipped[:20]:
        import logging

        logging.getLogger("hutch").warning("hutch skipped %r: %s", path, reason)
    return skipped
