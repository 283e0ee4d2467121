"""The contract of Etendo Copilot's DockerTool: one computer a conversation, and one message a call.

Etendo makes its tools with no arguments, so the settings are environment variables; docs/etendo.md lists them.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from hutch.async_computer import AsyncComputer
from hutch.backends import Backend, Plan, Sandbox
from hutch.backends.container import DockerBackend, PodmanBackend
from hutch.backends.local import LocalBackend
from hutch.backends.local.paths import KERNEL
from hutch.computer import Computer
from hutch.core import named
from hutch.errors import BackendUnavailable, HutchError, OptionError
from hutch.home import own_dirs
from hutch.options import text
from hutch.result import Result
from hutch.workspace.hidden import Secrets

PREFIX = "tempenv-copilot-"
DEFAULT_IMAGE = "python:3.10-slim"
_PLAIN_ID = re.compile(r"(?!.*\.[0-9a-f]{32}$)[A-Za-z0-9_.-]{1,100}")
_NETWORKS = {"off": False, "container": True}


def execute(request: Mapping[str, Any], conversation_id: object = None) -> dict[str, str]:
    """Runs the request in the conversation's computer, or with no id in one of its own. Failures are messages too."""
    name = None if conversation_id in (None, "") else computer_name(str(conversation_id))
    roots = [Path(root) for root in os.environ.get("HUTCH_ETENDO_ROOTS", os.curdir).split(os.pathsep) if root]
    try:
        with ExitStack() as stack:
            order = Order.read(request)
            computer = order.prepare(lambda: stack.enter_context(_started(name, roots)), roots)
            return {"message": message(order.call(computer))}
    except HutchError as error:
        return {"message": str(error)}


def computer_name(conversation_id: str) -> str:
    """The id itself where a container can be called that. Any other gets a digest, which no plain id ends in."""
    if _PLAIN_ID.fullmatch(conversation_id):
        return PREFIX + conversation_id
    digest = hashlib.sha256(conversation_id.encode("utf-8", "surrogatepass")).hexdigest()[:32]
    return f"{PREFIX}{re.sub(r'[^A-Za-z0-9_-]', '_', conversation_id[:40])}.{digest}"


class NotRun(HutchError):
    def __str__(self) -> str:
        return f"{self.args[0]} Nothing was run."


class Order(NamedTuple):
    """One request. Each step raises `NotRun` for what is wrong with it."""

    executor: str
    code: str
    paths: object

    @classmethod
    def read(cls, request: Mapping[str, Any]) -> Self:
        try:
            return cls(*_program(request), request.get("files_to_copy") or [])
        except OptionError as error:
            raise NotRun(error) from None

    def prepare(self, computer: Callable[[], Computer], roots: Sequence[Path]) -> Computer:
        """Checks the files, which must be under `roots`, before it asks for the computer and copies them in."""
        try:
            files = dict(_files(self.paths, roots))
        except OptionError as error:
            raise NotRun(error) from None
        pc = computer()
        for target, source in files.items():
            try:
                pc.files.upload(source, target)
            except OSError as error:
                raise NotRun(f"{target} could not be copied: {error.strerror}.") from None
        return pc

    def call(self, computer: Computer | AsyncComputer) -> Any:
        """The computer's own answer: a `Result`, or one to await."""
        return computer.python(self.code) if self.executor == "python" else computer.shell(self.code)


def _program(request: Mapping[str, Any]) -> tuple[str, str]:
    if not isinstance(request, Mapping):
        raise OptionError("The request must be an object with executor and code.")
    given = request.get("executor")
    executor = given.strip().lower() if isinstance(given, str) else None
    if executor not in ("python", "bash"):
        raise OptionError(f'The executor must be "python" or "bash", not {repr(given)[:80]}.')
    return executor, text("code", request.get("code"))


def _files(paths: object, roots: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """Each file's path in the computer, and its real one on the host."""
    real_roots = [root.expanduser().resolve() for root in roots]
    if not isinstance(paths, str | list | tuple):
        raise OptionError("files_to_copy must be a list of paths.")
    for path in [paths] if isinstance(paths, str) else paths:
        target = os.path.normpath(text("A path in files_to_copy", path))
        source = Path(os.path.realpath(path))
        root = next((root for root in real_roots if source.is_relative_to(root)), None)
        # Said before anything else, so that the reply tells nothing about the rest of the host.
        # A service often starts in /, and /proc/self/environ is a file under that root.
        if root is None or any(map(source.is_relative_to, KERNEL)):
            raise OptionError(f"{path} is outside the folders that files may be copied from.")
        if not os.path.exists(source):
            raise OptionError(f"{path} does not exist.")
        if _is_secret(source, root):
            raise OptionError(f"{path} may hold credentials, so it is not copied.")
        if not source.is_file():
            raise OptionError(f"{path} is not a file. Name each file that is needed.")
        yield target, source


def _is_secret(file: Path, root: Path) -> bool:
    secrets, inner = Secrets(root), file.relative_to(root)
    known = [*secrets.search(), *(folder.resolve() for folder in own_dirs())]
    return any(map(file.is_relative_to, known)) or any(secrets.holds(str(path)) for path in (inner, *inner.parents))


def message(result: Result) -> str:
    """The output as a terminal would show it, and what went wrong if the output may not show it."""
    from hutch.tools.render import LONGEST, plain, shorten  # a keeper loads this module too, and needs no pydantic

    output, value = (shorten(plain(part), LONGEST) for part in (result.output, result.value or ""))
    status = "" if result.ok or result.timed_out else f"Exit status {result.exit_code}."
    additions = [line for line in (value, status, result.notice) if line]
    separator = "\n" if additions and output and not output.endswith("\n") else ""
    return output + separator + "\n".join(additions)


class LocalWithRoots(LocalBackend):
    """Has an empty folder at each root's path, since a local sandbox cannot make one just anywhere."""

    def __init__(self, roots: Sequence[Path]) -> None:
        self._folders = [str(root.expanduser().resolve()) for root in roots]

    def start(self, plan: Plan) -> Sandbox:
        plan.folders += self._folders
        return super().start(plan)


def _started(name: str | None, roots: Sequence[Path]) -> Computer:
    """The conversation's computer: where it is running already, else in a container, else on the local backend."""
    setting = os.environ.get("HUTCH_ETENDO_NETWORK", "").strip().lower() or "*"
    network = _NETWORKS.get(setting, setting.replace(",", " ").split())
    image = os.environ.get("HUTCH_ETENDO_IMAGE", "").strip() or DEFAULT_IMAGE
    running_on = next((computer.backend for computer in named.running(name=name)), None) if name else None
    engines: list[Backend] = [DockerBackend(exact_name=True), PodmanBackend(exact_name=True)]
    for engine in engines:
        if running_on in (None, engine.name):
            with suppress(BackendUnavailable):
                return Computer(name=name, backend=engine, image=image, network=network).start()
    # Locally, an unfiltered network would be the host's own, which is not what the setting asks for.
    return Computer(name=name, backend=LocalWithRoots(roots), network=["*"] if network is True else network).start()
