"""Puts a local sandbox together: what it sees, as whom it runs, and what confines it."""

import copy
import json
import os
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

from hutch.backends.base import Plan, Sandbox, guest_command
from hutch.backends.limits import DiskWatch
from hutch.backends.local import cgroups, identity, installs, python, seccomp
from hutch.backends.local.layout import COVERS, PRIVATE, Layout, Mount, cover_for, masks, places
from hutch.backends.local.paths import KERNEL, SYSTEM, follow, home, within, within_any
from hutch.backends.local.sockets import bound_sockets
from hutch.errors import OptionError, StartError
from hutch.guest import linux, tree
from hutch.options import Options

_GIT_CONFIG = "/.hutch/etc/gitconfig"
_GIT_EXCLUDES = "/.hutch/etc/gitignore"
_RESERVED = (*SYSTEM, *KERNEL, "/.hutch/venv")
_DEFAULT_PATH = ("/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin")


class LocalSandbox(Sandbox):
    def __init__(self, bwrap: str, plan: Plan, packages: Path | None, bound_scratch: bool) -> None:
        limits = plan.options.memory, plan.options.cpus, plan.options.processes, set(plan.options.given)
        self._confinement = cgroups.confine(*limits)
        try:
            self._launch(bwrap, plan, packages, bound_scratch)
        except StartError:
            if not self._confinement.scoped:
                raise
            # systemd can be in sight and out of reach, as from a container that shares the host's /run.
            self._confinement = cgroups.confine(*limits, systemd=False)
            self._launch(bwrap, plan, packages, bound_scratch)

    def _launch(self, bwrap: str, plan: Plan, packages: Path | None, bound_scratch: bool) -> None:
        options, user = plan.options, identity.sandbox_user()
        self._lock = threading.Lock()
        self._overlays: list[int] = []
        self._guest = -1
        with ExitStack() as temporary, ExitStack() as on_failure:
            on_failure.callback(self._confinement.close)
            plan = _furnished(plan, user)
            layout = _layout(plan, user, packages)
            self._direct_mounts = [mount for mount in layout.mounts if not mount.layers]
            ours, theirs = map(temporary.enter_context, socket.socketpair())
            data = {path: _in_memory(content, temporary) for path, content in _own_settings(user).items()}
            info = _in_memory(b"", temporary)
            layout.build(options.scratch_size if bound_scratch else None, data)
            if plan.hidden and (options.live or options.read):
                layout.keep_covers(str(options.workdir) if options.live else None, list(map(str, plan.hidden)))
            orders = layout.orders()
            privileged = bool(user.outside or orders["mounts"] or any(port < 1024 for port in plan.ports))
            plan.confinement = orders | {
                "privileged": privileged,
                "user": (user.uid, user.gid),
                "outside_id": user.outside,
                "handover": theirs.fileno(),
                "ports": list(plan.ports),
                "cgroups": list(self._confinement.descriptors),
                "near_host_sockets": bool(options.live or options.read or options.network is True),
                "rlimits": self._confinement.rlimits,
                "seccomp": seccomp.program(
                    self._confinement.pinned,
                    forbid_setuid=options.live and bool(user.outside),
                    overlaid=any(mount.layers for mount in layout.mounts),
                ),
            }
            argv = [bwrap, *_namespaces(user, privileged, options.network is True), "--info-fd", str(info)]
            argv += [*layout.arguments, "--chdir", "/", "--", *guest_command(python.executable())]
            fds = [info, theirs.fileno(), *data.values(), *self._confinement.descriptors]
            super().__init__(
                self._confinement.wrap(argv), plan, env={"LANG": "C.UTF-8"}, pass_fds=fds, same_python=True
            )

            on_failure.callback(self.stop)
            self._guest_pid = json.loads(os.pread(info, 4096, 0))["child-pid"]
            self._guest = linux.open_process(self._guest_pid)
            if any(mount["layers"] for mount in orders["mounts"]):
                with suppress(BlockingIOError):
                    ours.setblocking(False)
                    self._overlays = socket.recv_fds(ours, 1, 16, socket.MSG_CMSG_CLOEXEC)[1]
            self._confinement.started(self.process.pid)
            on_failure.pop_all()
        self.limits = dict(self._confinement.enforced)
        written = [options.workdir] if options.live else [overlay.upper for overlay in plan.overlays]
        self._disk = DiskWatch(partial(_free_space, written))
        if bound_scratch:
            self.limits["scratch"] = f"{options.scratch_size / 2**20:,.0f} MiB (tmpfs)"
        self.portable = [python.VENV]

    def refresh(self) -> None:
        with self._lock:
            for overlay in self._overlays:
                linux.reconfigure(overlay)

    def mask(self, path: Path) -> bool:
        with self._lock, suppress(OSError), open(f"/proc/{self._guest_pid}/ns/mnt", "rb") as mounts:
            linux.signal_process(self._guest, 0)  # It lives, so that process id was still its own.
            command = [sys.executable, "-P", "-m", "hutch.backends.local.remask", str(mounts.fileno())]
            command += [f"{COVERS}/{cover_for(str(path))}", *places(self._direct_mounts, str(path))]
            return subprocess.run(command, pass_fds=[mounts.fileno()], capture_output=True).returncode == 0
        return False

    def limits_hit(self, errors: str) -> dict[str, str]:
        with self._lock:
            hits = self._confinement.hits(errors) | self._disk.hits()
        if "No space left on device" in errors and "scratch" in self.limits:
            hits["scratch"] = (
                f"Scratch space, such as /tmp and the home folder, is limited to {self.limits['scratch']}. "
                "The user can raise the limit with --scratch."
            )
        return hits

    def stop(self) -> None:
        with self._lock:
            guest, self._guest = self._guest, -1
            overlays, self._overlays = self._overlays, []
        self.link.close()
        if guest >= 0:  # a guest that was taken over would not go of its own accord
            with suppress(ProcessLookupError):
                linux.signal_process(guest, signal.SIGKILL)
            # Its cgroups can be removed only once it is gone, and bubblewrap may have been killed before it.
            ending = select.poll()
            ending.register(guest)
            ending.poll(5000)
            os.close(guest)
        super().stop()
        for overlay in overlays:
            os.close(overlay)
        with self._lock:
            self._confinement.close()


def _namespaces(user: identity.User, privileged: bool, share_network: bool) -> list[str]:
    # As process 1 the guest cannot be killed from inside, and everything inside ends with it.
    arguments = ["--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    arguments += [] if share_network else ["--unshare-net"]
    if not user.outside:
        uid, gid = (0, 0) if privileged else (user.uid, user.gid)
        arguments += ["--unshare-user", "--uid", str(uid), "--gid", str(gid)]
    return [*arguments, "--cap-add" if privileged else "--cap-drop", "ALL"]


def _free_space(folders: Sequence[Path | None]) -> int | None:
    with suppress(OSError):
        return min((shutil.disk_usage(folder).free for folder in folders if folder), default=None)
    return None


def _in_memory(content: bytes, stack: ExitStack) -> int:
    fd = linux.memory_file()
    stack.callback(os.close, fd)
    os.pwrite(fd, content, 0)
    return fd


def _furnished(plan: Plan, user: identity.User) -> Plan:
    """The plan with the sandbox's own variables and files. None of the host's variables gets in, but its PATH."""
    plan = copy.copy(plan)
    workdir = str(plan.options.workdir) if plan.options.workdir else None
    path = [f"{python.VENV}/bin", *([f"{python.REQUIREMENTS}/bin"] if plan.options.requirements else [])]
    plan.inherit_env, plan.private, plan.links = False, PRIVATE, dict(plan.links)
    plan.files = plan.files | {
        _GIT_CONFIG: (0o644, identity.git_config(workdir, _GIT_EXCLUDES)),
        _GIT_EXCLUDES: (0o644, identity.git_excludes(workdir, plan.hidden)),
    }
    plan.env = {
        "PATH": ":".join(dict.fromkeys([*path, *installs.search_path(), *_DEFAULT_PATH])),
        "HOME": home(),
        "USER": user.name,
        "LANG": "C.UTF-8",
        "GIT_CONFIG_SYSTEM": _GIT_CONFIG,
        **({"RUSTUP_HOME": os.environ["RUSTUP_HOME"]} if "RUSTUP_HOME" in os.environ else {}),
        **plan.env,
    }
    return plan


def _own_settings(user: identity.User) -> dict[str, bytes]:
    """What the sandbox has in place of these files of the host's."""
    files = {"/etc/passwd": user.passwd(home()), "/etc/group": user.group()}
    if not os.path.islink("/etc/profile"):
        files["/etc/profile"] = b""  # in a login shell, it would take the sandbox's Python off the PATH
    return {path: content for path, content in files.items() if os.path.exists(path)}


def _check_places(options: Options) -> None:
    folder = options.folder
    if any(within(path, folder) for path in _RESERVED) or within_any(folder, ("/proc", "/sys")):
        raise OptionError(f"The folder cannot be {folder}, which holds the sandbox's system. Choose one inside it.")
    if within_any(folder, (*SYSTEM, "/dev")) and not (options.workdir and os.path.isdir(folder)):
        raise OptionError(f"mount_at cannot be {folder}, in the read-only system. Choose one such as /app, or Docker.")
    for path in map(str, options.read):
        if path == "/" or (within_any(path, ("/dev", "/proc")) and not within(path, "/dev/shm")):
            raise OptionError(f"read cannot hold {path}: the sandbox has its own /dev and /proc. Name other folders.")


def _layout(plan: Plan, user: identity.User, packages: Path | None) -> Layout:
    options, folder = plan.options, plan.options.folder
    workdir = str(options.workdir) if options.workdir else None
    _check_places(options)
    tools = installs.on_path(workdir)
    python.add_environment(plan, tools.environments)
    tools.update(python.host_installs())
    sources = python.editable_installs()
    shown = {path for path in tools.paths if not within_any(os.path.dirname(path), tools.paths)}
    shown |= {path for path in sources.paths if not (workdir and within(path, workdir))}  # the project stays writable
    shown |= set(map(str, options.read))
    links = tools.links | sources.links
    for spelling in options.spellings:
        follow(spelling, links)
    if options.network is True and os.path.exists(resolver := follow("/etc/resolv.conf", links)):
        shown |= {resolver} - {"/etc/resolv.conf"}
    if options.mount_at and options.mount_at != workdir and any(within(path, folder) for path in shown):
        raise OptionError(f"mount_at cannot be {folder}: it would cover tools or read paths that the sandbox needs.")
    if workdir and not (options.live or plan.overlays):
        shown -= {path for path in sources.paths if within(folder, path)} - set(map(str, options.read))
        if above := [path for path in shown if within(folder, path)]:
            raise OptionError(
                f"The folder is staged by copy, which has no place under the read-only {above[0]}. "
                "Read only the paths beside the folder, or put the copy elsewhere with mount_at."
            )

    def read_only(source: str, target: str) -> Mount:
        # Root's private files stay closed, unless what was named is itself private: then it was meant to be read.
        return Mount(source, target, as_own=bool(user.outside) and not os.stat(source).st_mode & stat.S_IROTH)

    mounts = [read_only(path, path) for path in shown]
    if packages:
        mounts.append(read_only(str(packages), python.REQUIREMENTS))
    if options.live:
        mounts.append(Mount(str(workdir), folder, writable=True, as_own=bool(user.outside)))
    for overlay in plan.overlays:
        if overlay.upper and overlay.work:
            for leftover in overlay.work.iterdir():  # a volatile overlay refuses a work folder that was used before
                tree.remove(str(leftover))
            layers = str(overlay.upper), str(overlay.work)
            mounts.append(Mount(str(overlay.source), overlay.target, as_own=bool(user.outside), layers=layers))
        else:
            mounts.append(read_only(str(overlay.source), overlay.target))
    sockets = bound_sockets() if options.live or options.read else ()  # an overlay carries no connection
    mounts += masks(mounts, {*map(str, plan.hidden), *tools.hidden, *sources.hidden, *sockets})
    scratch = ["/tmp", "/var/tmp", home(), folder, python.VENV, os.path.dirname(_GIT_CONFIG), *plan.folders]
    if options.workdir and not options.live:
        scratch += _places_for_git(options.workdir, folder)
    return Layout(mounts, links, scratch)


def _places_for_git(workdir: Path, folder: str) -> list[str]:
    """An outer git folder may be copied in, and `git stash` in a subfolder writes to the work tree around it."""
    from hutch.workspace import layout

    staged = layout.Layout.of(workdir, at_own_path=folder == str(workdir))
    return [str(staged.root / path) for path in (staged.git, *staged.above)] if staged.git else []
