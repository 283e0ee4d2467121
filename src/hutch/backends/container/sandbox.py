"""One container, with the guest as its first process."""

import copy
import os
import re
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from hutch.backends.base import Plan, Sandbox, guest_command
from hutch.backends.container import limits, mounts, shortcut
from hutch.backends.container.engine import Engine
from hutch.backends.container.reaper import Reaper
from hutch.backends.container.shortcut import Shortcut
from hutch.backends.limits import DiskWatch, size
from hutch.backends.local import identity
from hutch.errors import OptionError
from hutch.stream.link import Link

OWN_FOLDER = "/dev/shm/.hutch"
"""In memory, so that no snapshot keeps it."""
TOO_OLD = "hutch: too old: Python "

VERSION_CHECK = f"import sys;sys.version_info<(3,8) and sys.exit('{TOO_OLD}%d.%d'%sys.version_info[:2]);"
_CAPABILITIES = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "KILL", "SETGID", "SETUID")
"""What apt and pip need, and what the guest needs to stop a process that has changed its user."""
_ENV = {
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_BREAK_SYSTEM_PACKAGES": "1",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_ROOT_USER_ACTION": "ignore",
}
_EXIT_PATIENCE = 3.0


@dataclass
class Launch:
    image: str
    name: str | None = None
    python: str = "python3"
    as_root: bool = False
    shortcut: bool = False
    image_user: tuple[int, int] | None = None
    """The ids of the image's own user, once a start has shown that it is not root."""


class ContainerSandbox(Sandbox):
    def __init__(self, engine: Engine, plan: Plan, launch: Launch) -> None:
        options, token = plan.options, os.urandom(6).hex()
        arranged = mounts.arrange(engine, plan, token)
        if "scratch" in options.given and not arranged.scratch:
            raise OptionError("scratch cannot be enforced, since /tmp is one of your own folders here.")
        user = None if launch.as_root else arranged.user or launch.image_user
        plan = _furnished(plan, user)
        self._engine, self._image = engine, launch.image
        direct = self._shortcut = Shortcut(token) if launch.shortcut else None
        self._reaper = Reaper(engine, token, arranged.volume, str(direct.path) if direct else "")
        self.name = launch.name or _recognisable(options.name, token)
        self.python = launch.python
        _, *arguments, loader = guest_command(launch.python)
        argv = [
            *(engine.path, "run", "--interactive", "--rm", "--pull=never", "--log-driver=none", "--no-healthcheck"),
            *(f"--name={self.name}", f"--label={self._reaper.label}", "--init=false"),
            *(["--user=0:0"] if user or launch.as_root or options.live else []),  # the guest gives it up if need be
            *_guards(engine, plan),
            *limits.flags(options),
            *arranged.flags,
            *([direct.flag] if direct else []),
            *(f"--entrypoint={launch.python}", launch.image, *arguments, VERSION_CHECK + loader),
        ]
        with ExitStack() as on_failure:
            on_failure.callback(self._reaper.finish, container_is_gone=False)
            if direct:
                on_failure.callback(direct.close)
                direct.open()
                plan.shortcut = shortcut.INSIDE
            super().__init__(argv, plan, env=engine.env, pass_fds=[self._reaper.hold])
            on_failure.callback(self.stop)
            if direct and (connection := direct.accept()):
                relayed, self.link = self.link, Link(connection, self._explain)
                relayed.on_loss = self.link.duplex.close  # the computer ends with the engine's client either way
            if launch.image == options.snapshot:
                self._reaper.adopt(launch.image)
            self._limits = limits.Limits(self.link, options, partial(engine.inspect, "container", self.name))
            self._disk = DiskWatch(partial(limits.free_space, self.link, options.folder))
            on_failure.pop_all()
        self.limits = dict(self._limits.enforced)
        self._scratch = arranged.scratch and size(arranged.scratch)
        if self._scratch:
            self.limits["scratch"] = f"{self._scratch} in /tmp (tmpfs); elsewhere, a watch on the disk's free space"

    def limits_hit(self, errors: str) -> dict[str, str]:
        hits = self._limits.hits(errors) | self._disk.hits()
        if "No space left on device" in errors and self._scratch:
            hits["scratch"] = (
                f"Scratch space in /tmp is limited to {self._scratch}. The user can raise it with --scratch."
            )
        return hits

    def commit(self, image: str) -> None:
        """Saves the container's files as an image, all but its mounts."""
        failure = "The container's files could not be saved ({})."
        user = self._engine.inspect("image", self._image, "{{.Config.User}}") or "0"  # not the container's
        arguments = ["commit", f"--change=USER {user}", self.name, image]
        self._engine.follow(arguments, lambda _: None, failure, [self._reaper.hold])

    def fork_options(self) -> dict[str, Any]:
        snapshot = f"hutch-fork:{os.urandom(6).hex()}"
        self._reaper.adopt(snapshot)
        self.commit(snapshot)
        return {"snapshot": snapshot}

    def stop(self) -> None:
        self.link.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_EXIT_PATIENCE)
        self._reaper.finish(container_is_gone=self.process.returncode == 0)
        if self._shortcut:
            self._shortcut.close()
        super().stop()


def _recognisable(name: str | None, token: str) -> str:
    return "-".join(["hutch", *re.findall(r"[A-Za-z0-9_.]+", (name or "")[:60]), token])


def _guards(engine: Engine, plan: Plan) -> list[str]:
    options = plan.options
    flags = ["--cap-drop=ALL", *(f"--cap-add={name}" for name in _CAPABILITIES), "--security-opt=no-new-privileges"]
    flags += [f"--runtime={options.runtime}"] if options.runtime else []
    flags += ["--sysctl=net.ipv4.ip_unprivileged_port_start=0"]
    # Debian's ping asks for raw sockets, and cannot even start without them.
    return [*flags, *(["--cap-add=NET_RAW"] if options.network is True else ["--network=none", *engine.proxy_flags()])]


def _furnished(plan: Plan, user: tuple[int, int] | None) -> Plan:
    plan, options = copy.copy(plan), plan.options
    plan.env, plan.files = {**_ENV, **plan.env}, dict(plan.files)
    if authorities := plan.env.get("SSL_CERT_FILE"):  # apt reads none of the usual variables
        plan.env["APT_CONFIG"] = f"{OWN_FOLDER}/apt.conf"
        plan.files[f"{OWN_FOLDER}/apt.conf"] = 0o644, f'Acquire::https::CAInfo "{authorities}";\n'.encode()
    if options.workdir:  # so that a commit there is the user's, as on the local backend
        workdir, config, excludes = str(options.workdir), f"{OWN_FOLDER}/gitconfig", f"{OWN_FOLDER}/gitignore"
        plan.env.setdefault("GIT_CONFIG_SYSTEM", config)
        plan.files[config] = 0o644, identity.git_config(workdir, excludes)
        plan.files[excludes] = 0o644, identity.git_excludes(workdir, plan.hidden)
    seccomp = b""
    if options.live and sys.platform == "linux" and os.geteuid() == 0:  # its files reach the host as root's
        from hutch.backends.local.seccomp import program

        seccomp = program(forbid_setuid=True)
    own = "" if options.live else options.folder
    plan.container = {"folder": own, "for_copy": bool(own and options.workdir), "user": user, "seccomp": seccomp}
    return plan
