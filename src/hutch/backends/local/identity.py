"""Who the sandbox's user is: to the kernel, in /etc/passwd, and to git."""

import functools
import os
import re
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_STAND_IN = 1000
_UNCLAIMED_IDS = 1_900_000_000  # above what systemd and container tools hand out


@dataclass(frozen=True)
class User:
    name: str
    uid: int
    gid: int
    outside: int
    """Started by root, the sandbox runs on the host as this id, which nothing else has. Otherwise 0."""

    def passwd(self, home: str) -> bytes:
        rows = [f"{self.name}:x:{self.uid}:{self.gid}::{home}:/bin/bash", "root:x:0:0::/root:/bin/bash"]
        return os.fsencode("\n".join([*rows, "nobody:x:65534:65534::/nonexistent:/bin/false\n"]))

    def group(self) -> bytes:
        return os.fsencode(f"{self.name}:x:{self.gid}:\nroot:x:0:\nnogroup:x:65534:\n")


def sandbox_user() -> User:
    uid = os.geteuid()
    if uid:
        return User(_login_name(uid), uid, os.getegid(), 0)
    # The root of a rootless container is an ordinary user to the kernel, and does not own its settings.
    real_root = os.stat("/proc/sys/kernel").st_uid == 0
    return User("user", _STAND_IN, _STAND_IN, _UNCLAIMED_IDS + int.from_bytes(os.urandom(3)) if real_root else 0)


@functools.cache
def _login_name(uid: int) -> str:
    import pwd

    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return "user"


def git_excludes(workdir: str | None, hidden: Iterable[Path]) -> bytes:
    """What the user's git ignores everywhere, and the hidden files, at which `git add -A` would stop."""
    if not workdir:
        return b""
    usual = _content(os.path.expanduser(_git_settings(workdir).get("core.excludesfile", _git_file("ignore"))))
    inside = [str(path.relative_to(workdir)) for path in hidden if path.is_relative_to(workdir)]
    return usual + os.fsencode("".join("\n**/" + re.sub(r"[^\w/.]", r"\\\g<0>", path) for path in inside))


def git_config(workdir: str | None, excludes: str) -> bytes:
    """The system's git settings, and of the user's own only the name and the address: the rest may hold tokens."""
    settings, user = _git_settings(workdir), ""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n"})
    for key in ("name", "email"):
        if value := os.environ.get(f"GIT_AUTHOR_{key.upper()}") or settings.get(f"user.{key}"):
            user += f'{key} = "{value.translate(escapes)}"\n'
    ours = f"[safe]\ndirectory = *\n[core]\nexcludesFile = {excludes}\n"
    return os.fsencode(f"[include]\npath = /etc/gitconfig\n{ours}[user]\n{user}")


def _git_settings(workdir: str | None) -> dict[str, str]:
    files = (os.path.expanduser("~/.gitconfig"), _git_file("config"), os.environ.get("GIT_CONFIG_GLOBAL", ""))
    text = b"".join(map(_content, files))
    return _ask_git(workdir if b"includeif" in text.lower() else None, text) if text else {}


@functools.lru_cache(maxsize=32)
def _ask_git(workdir: str | None, text: bytes) -> dict[str, str]:
    """The `text` of the settings is here so that git is asked again when they change."""
    keys = r"^(user\.(name|email)|core\.excludesfile)$"
    command = ["git", "config", "--global", "--includes", "--null", "--get-regexp", keys]
    try:
        listing = subprocess.run(command, cwd=workdir or "/", capture_output=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    entries = (entry.partition("\n") for entry in os.fsdecode(listing).split("\0") if entry)
    return {key: value for key, _, value in entries}


def _git_file(name: str) -> str:
    return f"{os.environ.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/git/{name}"


def _content(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read()
    return b""
