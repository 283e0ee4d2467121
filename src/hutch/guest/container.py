"""What only a container's guest does: giving up root, taking the host's shortcut, and reading its own limits."""

from __future__ import annotations

import _socket as socket
import os
import select
import sys

from . import tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .channel import Channel

NOT_ROOT = "hutch: the image's user is "
_PR_SET_DUMPABLE = 4
_HOME = "/var/lib/hutch"


def prepare(folder: str, for_copy: bool, user: tuple[int, int] | None, seccomp: bytes) -> None:
    """`folder` is the working folder, or empty where that is a mount of the host's."""
    if os.getuid():  # only root can make the folder, so the host starts again as root, and asks for these ids
        sys.exit(f"{NOT_ROOT}{os.getuid()}:{os.getgid()}")
    if for_copy:  # what the image has there would be taken for the sandbox's changes
        for name in os.listdir(folder):
            tree.remove(f"{folder}/{name}")
    if seccomp:
        from . import linux

        linux.load_seccomp(seccomp)
    if user:
        _become(*user, folder)


def _become(uid: int, gid: int, folder: str) -> None:
    """Takes these ids, with an account, a working folder, and a home folder that pip can install into."""
    from . import linux

    name, home = _account(uid, gid)
    above = [folder[:end] for end in range(1, len(folder)) if folder[end] == "/"]  # a .git may be copied to one
    for path in filter(None, (home, folder, *above)):
        os.makedirs(path, exist_ok=True)
        # Never a mount of the host's. Around a folder of the container's own, those are all read-only.
        is_own = not os.statvfs(path).f_flag & os.ST_RDONLY if folder else os.stat(path).st_dev == os.stat("/").st_dev
        if is_own:
            os.chown(path, uid, gid)
    os.setgroups([])
    os.setgid(gid)
    os.setuid(uid)
    linux.prctl(_PR_SET_DUMPABLE, 1)  # else its children's entries in /proc would be root's
    move_in(name, home)


def move_in(name: str, home: str) -> None:
    os.makedirs(f"{home}/.local/lib/python3.{sys.version_info[1]}/site-packages", exist_ok=True)
    os.environ.update(HOME=home, USER=name, PATH=f"{home}/.local/bin:{os.environ.get('PATH', os.defpath)}")


def _account(uid: int, gid: int) -> tuple[str, str]:
    """The name and the home folder of the image's account with this id, or of a new one."""
    for row in os.fsdecode(_read("/etc/passwd")).splitlines():
        fields = row.split(":")
        if fields[2:3] == [str(uid)]:
            status = os.stat(fields[5]) if os.path.isdir(fields[5]) else None
            is_own = status and (status.st_uid, status.st_dev) == (uid, os.stat("/").st_dev)
            return fields[0], fields[5] if is_own else _HOME
    for path, row in (("/etc/passwd", f"hutch:x:{uid}:{gid}::{_HOME}:/bin/sh\n"), ("/etc/group", f"hutch:x:{gid}:\n")):
        with open(path, "ab") as file:
            file.write(row.encode())
    return "hutch", _HOME


def connect(path: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    return None if connection.connect_ex(path) else connection


def is_taken(shortcut: socket.socket, reader: int) -> bool:
    """Waits for the host's first request, and says whether that comes by the shortcut."""
    select.select([shortcut.fileno(), reader], [], [])
    try:
        return bool(shortcut.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
    except OSError:
        return False


async def cgroup(channel: Channel, names: list[str]) -> object:
    """The content of these files of the container's cgroup. One that is not there is empty."""
    return [_read(f"/sys/fs/cgroup/{name}") for name in names]


async def free_space(channel: Channel, paths: list[str]) -> object:
    """The bytes that are left on the fullest of these paths' disks."""
    return min(disk.f_bavail * disk.f_frsize for disk in map(os.statvfs, paths))


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""
