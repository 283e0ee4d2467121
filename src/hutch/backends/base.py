"""What a backend is: something that starts the guest somewhere, and stops it again."""

import os
import resource
import signal
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hutch.backends.bundle import bundle
from hutch.errors import HutchError, StartError
from hutch.guest.boot import LOADER
from hutch.options import Options
from hutch.stream.link import ENDED, Link
from hutch.stream.steps import run

if TYPE_CHECKING:
    from hutch.workspace import Mount

START_TIMEOUT = 120.0
CALM_ENV = {"TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}
"""Keeps programs from waiting for a person, and Python's output from waiting in a buffer."""


@dataclass
class Plan:
    """What one sandbox is to be. A backend adds what it needs to `env`, `files` and the rest, and passes it on."""

    options: Options
    overlays: Sequence["Mount"] = ()
    """Empty unless the backend said that it `can_overlay`. A copied folder is sent over the stream later."""
    hidden: Sequence[Path] = ()
    """Host paths, under a mounted workdir or `read` path, that the sandbox must not be able to read."""
    ports: Sequence[int] = ()
    """Loopback ports at which the guest will listen for the host's proxy."""
    env: dict[str, str] = field(default_factory=dict)
    """Variables of hutch's own. The user's, in `options.env`, win over them."""
    inherit_env: bool = True
    """Whether code also gets the variables that the guest was started with, such as an image's."""
    folders: list[str] = field(default_factory=list)
    files: dict[str, tuple[int, bytes]] = field(default_factory=dict)
    """The mode and content of files that the guest writes as it starts."""
    links: dict[str, str] = field(default_factory=dict)
    python: str | None = None
    """A virtual environment's interpreter, for the Python worker to act as. By default, the guest's own."""
    private: str | None = None
    """A folder for the guest's own use. By default, it makes one in /dev/shm."""
    shortcut: str | None = None
    """A socket that the guest connects to, if it can. The host may then go on there after the greeting."""
    confinement: dict[str, Any] | None = None
    container: dict[str, Any] | None = None
    pod: dict[str, Any] | None = None
    existing: Any = None
    """What a `SharedBackend` found running under the name: it is to be attached to, and nothing is to be started."""


@dataclass(frozen=True)
class Finding:
    """One line of `hutch doctor`."""

    topic: str
    ok: bool
    detail: str
    fix: str = ""


class OverlayUnavailable(StartError):
    """The folder could not be staged on an overlay, though a copy may work."""


class GuestFailed(StartError):
    """The guest did not start. A backend that knows the cause raises a better error in its place."""

    def __init__(self, output: str, failure: OSError | None = None) -> None:
        super().__init__(f"The computer did not start: {' '.join(output.split())[-500:] or 'no reason was given'}")
        self.output = output
        self.failure = failure


def guest_command(python: str) -> list[str]:
    """The command that becomes the guest once a `Sandbox` talks to its standard input and output."""
    return [python, "-S", "-c", LOADER]


class Sandbox:
    """A running guest, reached through the standard input and output of a command."""

    def __init__(
        self,
        argv: Sequence[str],
        plan: Plan,
        *,
        env: Mapping[str, str] | None = None,
        pass_fds: Sequence[int] = (),
        same_python: bool = False,
    ) -> None:
        """Runs `argv`, which leads to `guest_command`, and waits until the guest is ready."""
        self.limits: dict[str, str] = {}
        """How each limit is enforced. One that is not enforced is absent."""
        self.portable: list[str] = []
        """Folders, beside the user's, that a fork should get a copy of."""
        self.notes: list[str] = []
        self.fate = "The computer was lost"
        """What to tell the next call if the sandbox is gone."""
        self._connect(argv, None if plan.existing else partial(bundle, _setup(plan), same_python), env, pass_fds)

    def _connect(
        self,
        argv: Sequence[str],
        boot: Callable[[], bytes] | None,
        env: Mapping[str, str] | None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        """`boot` gives the first bytes to send, and runs while the command starts. A running guest needs none."""
        ours, theirs = socket.socketpair()
        theirs.setblocking(True)  # whatever socket.setdefaulttimeout says
        _keep_room_for_descriptors(theirs.fileno())
        with theirs:
            try:
                # A session of its own keeps the user's terminal, and its Ctrl-C, away from the sandbox.
                self.process = subprocess.Popen(
                    argv, stdin=theirs.fileno(), stdout=theirs.fileno(), stderr=subprocess.PIPE, env=env, cwd="/",
                    pass_fds=pass_fds, start_new_session=True,
                )  # fmt: skip
            except OSError as error:
                ours.close()
                raise GuestFailed(f"{argv[0]}: {error.strerror}") from error
        self._errors = b""
        self.link = Link(ours, self._explain)
        try:
            self.link.duplex.send(boot() if boot else b"")
            self.home, self.shell = run(self.link.greeting.reply((str, str), START_TIMEOUT))
        except BaseException as error:
            Sandbox.stop(self)
            if isinstance(error, OSError):
                raise GuestFailed(f"{error.filename}: {error.strerror}", error) from None
            if isinstance(error, HutchError):
                raise GuestFailed(self._errors.decode(errors="replace") or str(error)) from None
            raise

    def reconnect(self) -> bool:
        """Replaces a lost `link`, if the guest has outlived it. Raises `StartError` while that cannot be known."""
        return False

    def refresh(self) -> None:
        """Makes overlays show what the user has changed on the host."""

    def mask(self, path: Path) -> bool:
        """Hides one of `plan.hidden` again after the host has replaced it. A sandbox that cannot is started anew."""
        return False

    def limits_hit(self, errors: str) -> dict[str, str]:
        """A sentence for each of "memory", "processes" and "disk" that was hit since the last look.

        Called during a long call and after each one, with the end of its stderr if it failed.
        """
        return {}

    def fork_options(self) -> dict[str, Any]:
        """Options with which a new computer has what was installed in this one, beyond `portable`."""
        return {}

    def stop(self) -> None:
        """Ends the sandbox and frees all that it had. The guest exits when its stream ends."""
        self.link.close()
        try:
            self.process.wait(5)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self._read_errors()
        if self.process.stderr:
            self.process.stderr.close()

    def _read_errors(self) -> None:
        with suppress(OSError, ValueError):
            assert self.process.stderr
            os.set_blocking(self.process.stderr.fileno(), False)
            self._errors += os.read(self.process.stderr.fileno(), 65536)

    def _explain(self) -> str:
        self._read_errors()
        last_words = self._errors.decode(errors="replace").strip().rpartition("\n")[2][-300:]
        return f"{ENDED} {last_words}".strip()


class Backend(ABC):
    name: str
    isolated: bool = True
    """False if code runs with the user's own rights and files. Nothing is staged or proxied then."""
    own_folder: str = "/tmp/.hutch"
    """A place in the sandbox where the guest can write files of hutch's own."""

    @abstractmethod
    def start(self, plan: Plan) -> Sandbox:
        """Raises `OptionError` for a given option that it cannot honour, and `BackendUnavailable` if it cannot run."""

    def settle(self, options: Options) -> Options:
        """The options as they will hold on this backend, where its defaults differ."""
        return options

    def can_overlay(self, options: Options) -> bool:
        """Whether `start` will mount `plan.overlays`. If not, the folder is staged by copy."""
        return False

    def diagnose(self) -> list[Finding]:
        return []


def _keep_room_for_descriptors(in_use: int) -> None:
    """A sandbox takes about five, so the usual soft limit of 1,024 would stop a process at 200 computers."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 < soft < 2 * in_use:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(2 * soft, hard) if hard > 0 else 2 * soft, hard))


def _setup(plan: Plan) -> dict[str, Any]:
    env = plan.options.env
    return {
        "cwd": plan.options.folder,
        "env": {**CALM_ENV, **plan.env, **env},
        "env_affects_python": any(name.startswith(("PYTHON", "LD_", "LC_", "LANG", "TZ", "MALLOC")) for name in env),
        "inherit_env": plan.inherit_env,
        "folders": [plan.options.folder, *plan.folders],
        "files": plan.files,
        "links": plan.links,
        "python": plan.python,
        "private": plan.private,
        "shortcut": plan.shortcut,
        "confinement": plan.confinement,
        "container": plan.container,
        "pod": plan.pod,
    }
