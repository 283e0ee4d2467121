"""The cluster, through the user's own `kubectl`, so that contexts and credential plug-ins work as they are set up."""

import json
import os
import re
import select
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from hutch.errors import BackendUnavailable, StartError

Object = dict[str, Any]

PATIENCE = 60.0
_GLANCE = 1.0


class ClusterError(StartError):
    """The cluster refused a request, or did not answer."""

    def __init__(self, said: str) -> None:
        # A command that was run in a pod has said more than kubectl's last line about its status.
        lines = [line for line in said.strip().splitlines() if not line.startswith("command terminated with")]
        line = lines[-1] if lines else said.strip() or "kubectl gave no reason"
        parts = re.fullmatch(r"(?:Error from server(?: \((\w+)\))?: |error: )?(?:error when [^:]*: )?(.*)", line)
        assert parts
        self.reason, message = parts.groups("")
        fix = "\nThe Role in hutch's deploy/ folder lists what it needs." if "cannot " in message else ""
        super().__init__(f"Kubernetes said: {message[:1000]}{fix if self.reason == 'Forbidden' else ''}")

    def __reduce__(self) -> tuple[Any, ...]:
        return StartError, self.args  # as a keeper passes it on


class Kubectl:
    def __init__(self, context: str | None, namespace: str | None) -> None:
        path = shutil.which("kubectl")
        if path is None:
            raise BackendUnavailable("kubectl is not on the PATH.\nInstall it: https://kubernetes.io/docs/tasks/tools/")
        self.env = dict(os.environ)
        if files := self.env.get("KUBECONFIG"):  # a stream's command starts in another folder
            self.env["KUBECONFIG"] = os.pathsep.join(map(os.path.abspath, filter(None, files.split(os.pathsep))))
        self.command = [os.path.abspath(path)]
        # A running computer stays in its cluster when the user switches to another.
        self.context = context or self._current_context()
        self.command += [f"--context={self.context}"] if self.context else []
        self.command += [f"--namespace={namespace}"] if namespace else []

    def _current_context(self) -> str | None:
        try:
            return self.run("config", "current-context").strip()
        except ClusterError as error:
            if "current-context is not set" not in str(error):
                raise
        if "KUBERNETES_SERVICE_HOST" not in self.env:
            raise BackendUnavailable(
                "kubectl has no cluster to talk to.\nSet KUBECONFIG, or choose one with `kubectl config use-context`."
            )
        return None  # inside a cluster, kubectl uses the service account

    def run(self, *arguments: str, stdin: Object | IO[bytes] | None = None, patience: float = PATIENCE) -> str:
        """The command reads a file, or an object as JSON."""
        feed: Any = {"stdin": stdin or subprocess.DEVNULL}
        if isinstance(stdin, dict):
            feed = {"input": json.dumps(stdin, default=str)}  # YAML may have made a date of a label
        try:
            done = subprocess.run(
                [*self.command, *arguments], **feed, env=self.env, timeout=patience, start_new_session=True,
                capture_output=True, encoding="utf-8", errors="replace",
            )  # fmt: skip
        except subprocess.TimeoutExpired:
            raise ClusterError(f"nothing, for {patience:g} s") from None
        except OSError as error:
            raise StartError(f"kubectl could not be run: {error}") from error
        if done.returncode:
            raise ClusterError(done.stderr)
        return str(done.stdout)

    def create(self, body: Object, strict: bool = False) -> Object:
        """With `strict` an unknown field is refused and not dropped, for which kubectl first fetches a schema."""
        made: Object = json.loads(
            self.run("create", "--filename=-", f"--validate={strict}", "--output=json", stdin=body)
        )
        return made

    def get(self, *arguments: str) -> list[Object]:
        """The objects that the arguments select, which may be none."""
        found = json.loads(self.run("get", *arguments, "--ignore-not-found", "--output=json") or '{"items": []}')
        objects: list[Object] = found.get("items", [found])
        return objects

    @contextmanager
    def streaming(self, *arguments: str) -> Iterator[Iterator[bytes]]:
        """The command's output as it comes, and no bytes for each second in which none does."""
        argv = [*self.command, *arguments]
        with subprocess.Popen(
            argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=self.env
        ) as process:
            try:
                yield _pieces(process)
            finally:
                process.kill()

    @contextmanager
    def watching(self, *arguments: str) -> Iterator[Iterator[Object | None]]:
        """Each version of the selected objects as it comes, and None for each second in which none does."""
        with self.streaming("get", *arguments, "--watch", r'--output=jsonpath={@}{"\n"}') as pieces:
            yield _versions(pieces)


def _pieces(process: "subprocess.Popen[bytes]") -> Iterator[bytes]:
    assert process.stdout and process.stderr
    poller = select.poll()
    poller.register(process.stdout, select.POLLIN)
    while True:
        if not poller.poll(_GLANCE * 1000):
            yield b""
        elif piece := os.read(process.stdout.fileno(), 2**16):
            yield piece
        elif process.wait():
            raise ClusterError(process.stderr.read().decode(errors="replace"))
        else:
            return


def _versions(pieces: Iterator[bytes]) -> Iterator[Object | None]:
    unfinished = b""
    for piece in pieces:
        *lines, unfinished = (unfinished + piece).split(b"\n")
        yield from map(json.loads, lines) if piece else [None]
