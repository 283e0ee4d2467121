"""Small questions about host paths. They are on the way of every start, so they work on plain strings."""

import functools
import os
from collections.abc import Iterable

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/nix/store", "/var/lib/dpkg")
"""Seen read-only by every sandbox."""
KERNEL = ("/dev", "/proc", "/sys")
_MAX_LINKS = 40


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def within_any(path: str, folders: Iterable[str]) -> bool:
    return (path + "/").startswith(_prefixes(tuple(folders)))


@functools.lru_cache(maxsize=64)
def _prefixes(folders: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(folder.rstrip("/") + "/" for folder in folders)


def parents(path: str) -> list[str]:
    """Every folder above `path` but the root, outermost first."""
    return [path[:end] for end in range(1, len(path)) if path[end] == "/"]


def follow(path: str, links: dict[str, str]) -> str:
    """The real path. Each link on the way is added to `links`, so that the sandbox can have the same way."""
    real, pending, hops = "/", path.split("/")[::-1], 0
    while pending:
        step = os.path.normpath(os.path.join(real, pending.pop()))
        if hops < _MAX_LINKS and os.path.islink(step):
            hops += 1
            links[step] = target = os.readlink(step)
            real = "/" if target.startswith("/") else real
            pending += target.split("/")[::-1]
        else:
            real = step
    return real


def home() -> str:
    """The sandbox's home is empty, but has the real one's path, so that tools installed there find themselves."""
    return _home(os.path.expanduser("~"))


@functools.cache
def _home(spelling: str) -> str:
    path = os.path.realpath(spelling)
    unusable = path == "/" or within_any(path, (*SYSTEM, *KERNEL))
    return "/home/user" if unusable else path
