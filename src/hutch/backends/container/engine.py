"""A container engine, driven through its own command line, so that the user's contexts and credentials hold."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hutch.errors import BackendUnavailable, StartError

_PATIENCE = 30.0
_NEARBY = re.compile(r"(?:(?:unix|npipe)://.*|\w+://(?:\S*@)?(?:localhost|127\.0\.0\.1|\[::1\])(?:[:/].*)?)?")


@dataclass(frozen=True)
class Setting:
    """What decides how an engine's containers see the host's files."""

    version: str
    remote: bool
    root_is_user: bool
    """What a container's root writes to a mount belongs to the user: the engine is rootless, or in a small VM."""
    flags: Sequence[str] = ()
    """What a container with mounts needs on this engine."""


class Engine:
    name: str
    address_variable: str
    context_variable: str
    kill_flags: Sequence[str] = ()
    tmpfs_options = ""

    def __init__(self, address: str | None = None) -> None:
        self.env = dict(os.environ)
        if address:
            self.env.pop(self.context_variable, None)
            self.env[self.address_variable] = address
        path = shutil.which(self.name)
        if path is None:
            raise BackendUnavailable(f"{self.name.title()} is not installed.\n{self._how_to_install()}")
        self.path = os.path.abspath(path)

    @property
    def may_be_here(self) -> bool:
        """Whether its containers may share this machine's kernel, as far as can be told without asking it."""
        return sys.platform == "linux" and self.env.get(self.address_variable, "unix:").startswith("unix:")

    def setting(self) -> Setting:
        """Raises `BackendUnavailable` if the engine does not answer."""
        raise NotImplementedError

    def proxy_flags(self) -> list[str]:
        """Keep the engine from handing the host's proxy settings, which may hold a password, to a container."""
        raise NotImplementedError

    def _how_to_install(self) -> str:
        raise NotImplementedError

    def _how_to_start(self, said: str) -> str:
        raise NotImplementedError

    def ask(self, *arguments: str) -> str:
        """The output of a quick command that fails only if the engine is out of order."""
        done = self._run(arguments)
        if done.returncode:
            said = gist(done.stderr)
            raise BackendUnavailable(f"{self.name.title()} does not answer ({said}).\n{self._how_to_start(said)}")
        return done.stdout.strip()

    def inspect(self, kind: str, name: str, template: str = "{{.Id}}") -> str | None:
        """A fact about an image or a container, or None if there is none of this name."""
        done = self._run([kind, "inspect", "--format", template, name])
        return None if done.returncode else done.stdout.strip()

    def follow(
        self, arguments: Sequence[str], progress: Callable[[str], object], failure: str, pass_fds: Sequence[int] = ()
    ) -> None:
        """Runs a slow command, and passes each line on. `failure` has a place for what the engine said."""
        said: deque[str] = deque(maxlen=6)
        with subprocess.Popen(
            [self.path, *arguments], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            env=self.env, pass_fds=pass_fds, encoding="utf-8", errors="replace",
        ) as process:  # fmt: skip
            assert process.stdout
            try:
                for line in filter(None, map(_plain, process.stdout)):
                    said.append(line)
                    progress(line)
            except BaseException:
                process.terminate()
                raise
        if process.returncode:
            raise StartError(failure.replace("{}", " ".join(said)[-600:]))

    def _run(self, arguments: Sequence[str]) -> "subprocess.CompletedProcess[str]":
        try:
            return subprocess.run(
                [self.path, *arguments], stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE,
                env=self.env, encoding="utf-8", errors="replace",
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            raise BackendUnavailable(
                f"{self.name.title()} did not answer within {_PATIENCE:g} s.\n{self._how_to_start('')}"
            ) from None
        except OSError as error:
            raise BackendUnavailable(
                f"{self.path} cannot be run: {error.strerror}.\n{self._how_to_install()}"
            ) from None


class Docker(Engine):
    name = "docker"
    address_variable, context_variable = "DOCKER_HOST", "DOCKER_CONTEXT"

    def setting(self) -> Setting:
        version = self.ask("version", "--format", "{{.Server.Version}}")
        traits = self.ask("info", "--format", "{{.SecurityOptions}} {{.OperatingSystem}}")
        address = self.ask("context", "inspect", "--format", "{{.Endpoints.docker.Host}}")
        # Under WSL, Docker Desktop keeps owners as they are.
        in_vm = sys.platform != "linux" or "/.docker/desktop/" in address
        return Setting(
            version,
            remote=not _NEARBY.fullmatch(address),
            root_is_user=in_vm or "name=rootless" in traits,
            flags=["--userns=host"] if "name=userns" in traits else [],
        )

    def proxy_flags(self) -> list[str]:
        # A bare name unsets the variable, unless the client has it too: then it would be copied.
        names = [case(f"{kind}_proxy") for kind in ("http", "https", "ftp", "all", "no") for case in (str, str.upper)]
        return [f"--env={name}{'=' * (name in self.env)}" for name in names]

    def _how_to_install(self) -> str:
        return "Install it: https://docs.docker.com/get-docker/"

    def _how_to_start(self, said: str) -> str:
        if "permission denied" in said.lower():
            return "Run: sudo usermod -aG docker $USER, and log in again."
        start = "Run: sudo systemctl start docker" if sys.platform == "linux" else "Start Docker Desktop or Colima"
        return f"{start}. `docker context ls` shows which engine is meant."


class Podman(Engine):
    name = "podman"
    address_variable, context_variable = "CONTAINER_HOST", "CONTAINER_CONNECTION"
    kill_flags = ("--time=0",)
    tmpfs_options = ",notmpcopyup"  # else it fills a tmpfs with what that covers

    def setting(self) -> Setting:
        info = json.loads(self.ask("info", "--format", "json"))
        on_linux, host = sys.platform == "linux", info["host"]
        served = host.get("serviceIsRemote") and not self.env.get(self.address_variable, "").startswith("unix:")
        return Setting(
            info["version"]["Version"], bool(on_linux and served), not on_linux or host["security"]["rootless"]
        )

    def proxy_flags(self) -> list[str]:
        return ["--http-proxy=false"]

    def _how_to_install(self) -> str:
        return "Install it: https://podman.io/docs/installation"

    def _how_to_start(self, said: str) -> str:
        return "Run `podman info` to see more." if sys.platform == "linux" else "Run: podman machine start"


def gist(output: str) -> str:
    """What an engine's error says, on one line and without its advice on usage."""
    lines = [line for line in map(_plain, output.splitlines()) if line and "--help'" not in line]
    return " ".join(lines)[-400:].rstrip(".") or "no reason was given"


def _plain(line: str) -> str:
    """A build's output is the Dockerfile's doing, and ends up on the user's terminal."""
    return re.sub(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f]", "", line).strip()
