"""What a container sees of the host, and whose files it makes there."""

import csv
import io
import os
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field

from hutch.backends.base import Plan
from hutch.backends.container.engine import Engine
from hutch.backends.local.paths import KERNEL, parents, within, within_any
from hutch.backends.local.sockets import bound_sockets
from hutch.errors import OptionError
from hutch.options import Options

_SYSTEM = ("/bin", "/etc", "/lib", "/sbin", "/usr/bin", "/usr/lib", "/usr/local/bin", "/usr/local/lib")
_SCRATCH = "/tmp"
_PINS = "/.hutch-pins"


@dataclass
class Mounts:
    flags: list[str] = field(default_factory=list)
    user: tuple[int, int] | None = None
    """The ids to run as, where root would have more power over the host's files than their user has."""
    volume: str = ""
    scratch: int | None = None
    """The size of /tmp, unless the user's folder is there."""


def check(options: Options) -> None:
    folder = options.folder
    for path in (folder, *map(str, options.read)):
        if any(within(system, path) for system in _SYSTEM) or within_any(path, KERNEL):
            raise OptionError(f"{path} cannot be shown in a container: it would cover the image's own system.")
    for path in map(str, options.read):
        if options.workdir and within(path, folder) and not (options.live and folder == str(options.workdir)):
            raise OptionError(f"The read path {path} is inside the folder, which a container cannot make read-only.")


def arrange(engine: Engine, plan: Plan, token: str) -> Mounts:
    options, mounts = plan.options, Mounts()
    folder = options.folder
    copy = folder if options.workdir and not options.live else None
    read_only = {target: source for target, source in _read_only(plan).items() if not (copy and within(target, copy))}
    binds = ({folder: str(options.workdir)} if options.live else {}) | read_only  # the source of each target

    for target, source in binds.items():
        mounts.flags.append(mount("type=bind", f"src={source}", f"dst={target}", *["ro"] * (target in read_only)))
    for target, is_folder in _masks(plan, binds, copy).items():
        cover = f"type=tmpfs,tmpfs-mode=0{engine.tmpfs_options}" if is_folder else f"type=bind,src={os.devnull}"
        mounts.flags.append(mount(*cover.split(","), f"dst={target}", "ro"))
    if copy:  # a volume of its own stays out of snapshots
        mounts.volume = f"hutch-{token}"
        mounts.flags.append(mount("type=volume", f"src={mounts.volume}", f"dst={copy}"))
    if _SCRATCH not in (folder, *binds):
        mounts.scratch = options.scratch_size
        mounts.flags.append(f"--tmpfs={_SCRATCH}:exec,mode=1777,size={mounts.scratch}")
    # The engine kills nothing for a full tmpfs, so the two together stay at half of the memory.
    mounts.flags.append(f"--shm-size={max(options.scratch_size // 4, 8 * 2**20)}")

    if binds:
        setting = engine.setting()
        if setting.remote:
            raise OptionError(
                f"{engine.name.title()} runs on another machine, so it cannot mount {next(iter(binds.values()))}. "
                "Leave out live, read and local packages: the folder is then copied."
            )
        # SELinux would need the user's files to be relabelled for good.
        mounts.flags += ["--security-opt=label=disable", *setting.flags]
        mounts.user = None if setting.root_is_user else _owner(options)
    return mounts


def _owner(options: Options) -> tuple[int, int] | None:
    if os.geteuid():
        return os.geteuid(), os.getegid()
    status = os.stat(options.workdir) if options.live and options.workdir else None
    return (status.st_uid, status.st_gid) if status and status.st_uid else None


def _read_only(plan: Plan) -> dict[str, str]:
    options, workdir = plan.options, str(plan.options.workdir)
    paths = [str(path) for path in options.read]
    binds = {path: path for path in paths}
    for spelling in options.spellings:  # on macOS, /tmp is a link to /private/tmp
        if os.path.realpath(spelling) in paths and not within_any(spelling, [options.folder, *paths]):
            binds[spelling] = os.path.realpath(spelling)
    if options.live:
        # Moved deeper, a secret would escape the next search. A folder that is a mount point anywhere cannot be moved.
        ways = {way for path in map(str, plan.hidden) for way in parents(path) if within(os.path.dirname(way), workdir)}
        binds |= {_PINS + way.removeprefix(workdir): way for way in ([workdir, *sorted(ways)] if ways else [])}
    # An engine binds what is mounted inside a path too, but older ones leave that writable.
    return binds | _shown(_mount_points() if binds else [], binds)


def _mount_points() -> list[str]:
    if sys.platform != "linux":
        return []
    with open("/proc/self/mounts", "rb") as table:
        escaped = [line.split()[1] for line in table]
    return [os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), point)) for point in escaped]


def _shown(paths: Iterable[str], binds: dict[str, str]) -> dict[str, str]:
    """Each place where the binds show one of these host paths. A mount over what is not there would create it."""
    return {
        target + path.removeprefix(source): path
        for path in paths
        for target, source in binds.items()
        if within(os.path.dirname(path), source) and os.path.exists(path) and not os.path.islink(path)
    }


def _masks(plan: Plan, binds: dict[str, str], copy: str | None) -> dict[str, bool]:
    """The places to cover, and whether each is a folder. A socket takes connections even on a read-only mount."""
    sockets = bound_sockets() if binds and sys.platform == "linux" else ()
    masks = _shown([*map(str, plan.hidden), *sockets], binds)
    return {
        target: os.path.isdir(path)
        for target, path in masks.items()
        if not (target in binds or within_any(os.path.dirname(target), masks) or (copy and within(target, copy)))
    }


def mount(*fields: str) -> str:
    """Engines read this flag as a row of CSV, so a comma or a quote in a path stays part of it."""
    row = io.StringIO()
    csv.writer(row).writerow(fields)
    return f"--mount={row.getvalue().removesuffix(csv.excel.lineterminator)}"
