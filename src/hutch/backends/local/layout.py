"""The sandbox's file system, as arguments for bubblewrap and orders for the guest.

The root is one bounded tmpfs, which holds all scratch space. bubblewrap makes every mount that it can. The guest makes
the rest before it gives up its privileges: overlays, since bubblewrap has them only from 0.11 and hands out nothing to
refresh them with; id-mapped mounts; and whatever has to lie on top of those.
"""

import functools
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hutch.backends.local.paths import KERNEL, SYSTEM, parents, within, within_any
from hutch.home import cache_dir

PRIVATE = "/.hutch/run"
STAGING = "/.hutch/mounts"
COVERS = "/.hutch/covers"
_HARDWARE = ("/sys/devices", "/sys/bus", "/sys/class", "/sys/block", "/sys/dev")
_PRIVATE_SIZE = 64 * 2**20


@dataclass(frozen=True)
class Mount:
    source: str
    target: str
    writable: bool = False
    as_own: bool = False
    """Show the source's owner as the sandbox's user. Only a sandbox that root started needs that."""
    layers: tuple[str, str] | None = None
    """The upper and work folders of an overlay."""

    @property
    def needs_guest(self) -> bool:
        return self.as_own or self.layers is not None


def cover_for(path: str) -> str:
    """The name, in `covers()` and in COVERS, of what can lie on this host path."""
    return "folder" if os.path.isdir(path) else "file"


def covers() -> str:
    """A host folder with a file and a folder that nobody can read."""
    folder = cache_dir("masks")
    if not (folder / "file").exists():
        (folder / "folder").mkdir(0, exist_ok=True)
        with suppress(FileExistsError):
            os.close(os.open(folder / "file", os.O_CREAT | os.O_EXCL, 0))
    return str(folder)


def places(mounts: list[Mount], path: str) -> list[str]:
    """Wherever the mounts show a host path."""
    showing = (mount for mount in mounts if within(os.path.dirname(path), mount.source))
    return [mount.target + path.removeprefix(mount.source) for mount in showing]


def masks(mounts: list[Mount], hidden: set[str]) -> list[Mount]:
    """Covers each hidden path wherever a mount shows it."""
    found = {
        target: path
        for path in sorted(hidden)
        for target in places(mounts, path)
        if os.path.exists(path) and not os.path.islink(path)
    }
    outermost = (target for target in found if not within_any(os.path.dirname(target), found))
    return [Mount(f"{covers()}/{cover_for(found[target])}", target) for target in outermost]


class Layout:
    def __init__(self, mounts: list[Mount], links: dict[str, str], scratch: list[str]) -> None:
        """Of two mounts at one place the later wins. `scratch` lists the folders that the user may write to."""
        self.mounts = sorted({mount.target: mount for mount in mounts}.values(), key=lambda mount: mount.target)
        self._covered = [*SYSTEM, *KERNEL, *(mount.target for mount in self.mounts)]
        self._links = {link: target for link, target in links.items() if not within_any(link, self._covered)}
        self._scratch = [folder for folder in scratch if not within_any(folder, self._covered)]
        self.arguments: list[str] = []
        self._late: list[dict[str, Any]] = []
        self._late_targets: list[str] = []

    def build(self, scratch_size: int | None, data: dict[str, int]) -> None:
        """`data` maps paths of files to descriptors that hold their content."""
        self._tmpfs("/", "0755", scratch_size)
        self.arguments += [*_system(), "--proc", "/proc", "--dev", "/dev"]
        self._tmpfs("/dev/shm", "1777", scratch_size and scratch_size // 4)
        self.arguments += ["--remount-ro", "/dev"]
        self._tmpfs(PRIVATE, "0777", scratch_size and _PRIVATE_SIZE)
        for path, fd in data.items():
            self.arguments += ["--perms", "0644", "--ro-bind-data", str(fd), path]
        for folder in self._scratch:
            self.arguments += ["--dir", folder]
        for link, target in self._links.items():
            self.arguments += ["--symlink", target, link]
        if any(mount.needs_guest for mount in self.mounts):
            self._tmpfs(STAGING, "0700", None)
        for mount in self.mounts:
            self._place(mount)

    def keep_covers(self, live: str | None, hidden: list[str]) -> None:
        """Has covers at hand for later masks, and keeps the folders that lead to a hidden path from being moved.

        Moved deeper, a credential would be out of the next sandbox's search. A folder cannot be renamed while it is a
        mount point anywhere in the namespace, so these mounts are made out of the way, and the covers go on top.
        """
        if live:
            self.arguments += ["--ro-bind", live, COVERS]
            ways = {folder for path in hidden if within(path, live) for folder in parents(path.removeprefix(live))}
            for folder in sorted(ways, reverse=True):
                self.arguments += ["--ro-bind", f"{covers()}/folder", COVERS + folder]
        self.arguments += ["--ro-bind", covers(), COVERS]

    def _tmpfs(self, path: str, mode: str, size: int | None) -> None:
        self.arguments += [*(["--size", str(size)] if size else []), "--perms", mode, "--tmpfs", path]

    def _place(self, mount: Mount) -> None:
        nested = within_any(mount.target, self._late_targets)
        place = f"{STAGING}/{len(self._late)}" if nested else mount.target
        self.arguments += ["--bind" if mount.writable else "--ro-bind", mount.source, place]
        if not (nested or mount.needs_guest):
            return
        layers = None
        if mount.layers:
            stage, staged_at = os.path.commonpath(mount.layers), f"{STAGING}/layers-{len(self._late)}"
            self.arguments += ["--bind", stage, staged_at]
            layers = (staged_at, *(os.path.relpath(layer, stage) for layer in mount.layers))
        status = os.stat(mount.source)
        owner = (status.st_uid, status.st_gid) if mount.as_own else None
        self._late.append({"source": place, "target": mount.target, "owner": owner, "layers": layers})
        self._late_targets.append(mount.target)

    def orders(self) -> dict[str, Any]:
        """The mounts left to the guest, and which of the folders that bubblewrap made are the user's."""
        ends = (*self._scratch, *self._links, *(mount.target for mount in self.mounts))
        made = {folder for end in ends for folder in parents(end) if not within_any(folder, self._covered)}
        above_system = {folder for end in (*SYSTEM, *_HARDWARE) if os.path.isdir(end) for folder in parents(end)}
        made |= {folder for folder in above_system if not within_any(folder, (each.target for each in self.mounts))}
        sealed = {"/", *(folder for folder in made if not within_any(folder, self._scratch))}
        # Whoever starts the sandbox, its user owns these: some programs distrust a path with a stranger's folder on it.
        owned = {*self._scratch, *made, *sealed}
        return {"mounts": self._late, "staging": STAGING, "owned": sorted(owned), "sealed": sorted(sealed)}


@functools.cache
def _system() -> list[str]:
    arguments = []
    for path in (*SYSTEM, *_HARDWARE):
        if os.path.islink(path) and within(os.path.realpath(path), "/usr"):
            arguments += ["--symlink", os.readlink(path), path]
        elif os.path.isdir(path):
            arguments += ["--ro-bind", path, path]
    return arguments
