"""Installing `requirements`, for every backend.

Installing can run a package's own code, so it happens in a sandbox too: one that has pip's settings, the paths that the
requirements name, and a way to the index through the host's proxy.
"""

import configparser
import hashlib
import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from hutch.backends.base import Backend, Plan, Sandbox
from hutch.backends.tunnels import Network
from hutch.errors import OptionError, StartError
from hutch.guest import wire
from hutch.options import Options
from hutch.stream.link import request
from hutch.stream.outcome import Outcome
from hutch.stream.steps import run

MAX_PROJECT = 256 * 2**20
_TIMEOUT = 3600.0
_INSIDE = "/tmp/requirements"
_ARCHIVES = (".whl", ".gz", ".zip")
_CONFIGS = (
    "/etc/xdg/pip/pip.conf",
    "/etc/pip.conf",
    "~/.pip/pip.conf",
    "~/.config/pip/pip.conf",
    "~/Library/Application Support/pip/pip.conf",
)
_HOST_ONLY = ("CACHE_DIR", "LOG", "PREFIX", "PROXY", "PYTHON", "REQUIRE_VIRTUALENV", "ROOT", "TARGET", "USER")
_PATH_OPTION = re.compile(
    r"(?<!\S)(-[rcefi]|--(?:requirement|constraint|editable|find-links|(?:extra-)?index-url))[\s=]*"
    r"""("[^"]*"|'[^']*'|\S+)"""
)
_REQUIREMENT = re.compile(
    r"(?P<name>[\w.-]+(?:\[[^]]*\])? *@ *)?(?P<place>.*?)(?P<rest>(?:\[[^]]*\])?(?: *;.*| +--.*)?)"
)
_LOOPBACK_URL = re.compile(r"https?://(?:\S*@)?((?:localhost|127\.0\.0\.1|\[::1\]):\d+)")

S = TypeVar("S", bound=Sandbox)


class Requirements:
    """A computer's requirements as one list, with nested files taken in and paths made absolute."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._lines: list[str] = []
        self._read: list[Path] = []
        self._projects: list[Path] = []
        if not isinstance(options.requirements, Path):
            self._add_lines(options.requirements or (), Path.cwd(), ())
        elif options.requirements.suffix in _ARCHIVES:
            self._add_lines([str(options.requirements)], Path.cwd(), ())
        else:
            self._add_file(options.requirements, ())

    def _add_file(self, path: Path, within: tuple[Path, ...]) -> None:
        if path in within:
            raise OptionError(f"The requirements file {path} includes itself.")
        try:
            data = path.read_bytes()
        except OSError as error:
            raise OptionError(f"The requirements file {path} cannot be read: {error.strerror}.") from None
        text = data.decode(json.detect_encoding(data), "replace")  # `pip freeze >` writes UTF-16 in PowerShell
        self._add_lines(text.splitlines(), path.parent, (*within, path))

    def _add_lines(self, lines: Iterable[str], base: Path, within: tuple[Path, ...]) -> None:
        joined = "\n".join(re.sub(r"(^|\s)#.*", "", line).strip() for line in lines).replace("\\\n", " ")
        for line in re.sub(r"\$\{([A-Z0-9_]+)\}", self._variable, joined).splitlines():
            if line.startswith("-"):
                line = _PATH_OPTION.sub(lambda found: self._option(found[1], found[2].strip("\"'"), base, within), line)
            else:
                line = self._requirement(line, base)
            self._lines += [line] if line.strip() else []

    def _variable(self, found: re.Match[str]) -> str:
        """Code in a sandbox may have written the file, so it cannot name just any of the host's variables."""
        if found[1] not in self._options.env:
            raise OptionError(f"The requirements use {found[0]}. Pass it in, with env= or --env {found[1]}.")
        return self._options.env[found[1]]

    def _option(self, option: str, value: str, base: Path, within: tuple[Path, ...]) -> str:
        """The option as it is written for the installer's sandbox."""
        if option in ("-e", "--editable"):  # a link to the project would lead nowhere afterwards
            return self._requirement(value if ":" in value or "/" in value else f"./{value}", base)
        path = _existing(value, base)
        if option in ("-r", "--requirement") and not value.startswith(("http://", "https://")):
            self._add_file(path or base / value, within)
            return ""
        self._read += [path] if path else []
        return f"{option} {shlex.quote(path.as_uri() if path else value)}"

    def _requirement(self, line: str, base: Path) -> str:
        parts = _REQUIREMENT.fullmatch(line)
        assert parts
        name, place, rest = parts.groups("")
        is_path = place.startswith((".", "file:")) or "/" in place or place.endswith(_ARCHIVES)
        if not (path := is_path and _existing(place, base)):
            return line
        if path.is_dir():  # a build writes to it, so it gets a copy
            self._projects.append(path)
            path = Path(_INSIDE, str(len(self._projects) - 1))
        else:
            self._read.append(path)
        return f"{name}{path.as_uri()} {rest}" if name else f"{path}{rest}"

    def digest(self, python: str) -> str:
        """Changes whenever installing for this Python would give something else, short of a new release."""
        files = [file for project in self._projects for file in self._sources(project)]
        for path in self._read:
            files += sorted(path.iterdir()) if path.is_dir() else [path]
        return hashlib.sha256(repr((python, self._lines, stamps(files))).encode()).hexdigest()[:32]

    @contextmanager
    def installed(
        self, backend: Backend, start: Callable[[Plan], S], pip: Callable[[S], list[str]], **options: Any
    ) -> Iterator[S]:
        """A sandbox with these further options, in which the command that `pip` gives has installed them."""
        self._options.progress("Installing requirements")
        plan = self._plan(options)
        with ExitStack() as stack:
            network = Network(plan.options, backend)
            stack.callback(network.close)
            network.prepare(plan)
            sandbox = start(plan)
            stack.callback(sandbox.stop)
            network.attach(sandbox.link)
            status, said = run(self._run(sandbox, [*pip(sandbox), "--progress-bar=off", "-r", f"{_INSIDE}/all.txt"]))
            if status:
                errors = [line for line in said if line.startswith(("ERROR", "error"))] or said[-3:]
                raise StartError(f"The requirements could not be installed. pip said: {' '.join(errors)[-600:]}")
            yield sandbox

    def _plan(self, options: dict[str, Any]) -> Plan:
        env = _settings()
        authorities = _content(env.pop("PIP_CERT", ""))
        words = [word.removeprefix("file://") for value in env.values() for word in value.split()]
        named = [*self._read, *(Path(word) for word in words if word.startswith("/"))]
        # The pages of an index on disk lead to files that are kept beside it.
        beside = [path.with_name(name) for path in named if path.name == "simple" for name in ("packages", "files")]
        env |= {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1", "NETRC": f"{_INSIDE}/netrc"}
        env |= {"PIP_CERT": f"{_INSIDE}/authorities"} if authorities else {}
        plan = Plan(
            Options.parse(
                env=env,
                read=[path for path in (*named, *beside) if os.path.exists(path)],
                network=_LOOPBACK_URL.findall(" ".join([*words, *self._lines])),
                on_new_host=lambda *_: True,
                **options,
            )
        )
        plan.files[f"{_INSIDE}/all.txt"] = 0o600, os.fsencode("\n".join(self._lines))
        plan.files[f"{_INSIDE}/authorities"] = 0o600, authorities
        plan.files[f"{_INSIDE}/netrc"] = 0o600, _content(os.environ.get("NETRC", "~/.netrc"))
        for number, project in enumerate(self._projects):
            files = self._sources(project)
            if sum(file.stat().st_size for file in files) > MAX_PROJECT:
                raise OptionError(f"The requirement {project} holds over {MAX_PROJECT >> 20} MiB. Build a wheel of it.")
            for file in files:
                plan.files[f"{_INSIDE}/{number}/{file.relative_to(project)}"] = file.stat().st_mode, file.read_bytes()
        return plan

    def _sources(self, project: Path) -> list[Path]:
        from hutch.workspace import hidden_paths

        hidden = set(hidden_paths(project, self._options.hide, self._options.reveal))
        found: list[Path] = []
        for parent, folders, names in os.walk(project):
            here = Path(parent)
            folders[:] = sorted(name for name in folders if here / name not in hidden and not _is_bulk(here / name))
            paths = (here / name for name in sorted(names))
            found += (path for path in paths if path.is_file() and not path.is_symlink() and path not in hidden)
        return found

    async def _run(self, sandbox: Sandbox, argv: list[str]) -> tuple[int, list[str]]:
        said: list[str] = []
        payload = request("guest.exec", argv=argv, cwd=_INSIDE, env={}, timeout=_TIMEOUT, keep=0, has_stdin=False)
        with sandbox.link.open(payload) as channel:
            while True:
                kind, data = await channel.receive(wire.DATA, wire.STDERR, wire.DONE, timeout=_TIMEOUT + 10)
                if kind == wire.DONE:
                    outcome = Outcome.read(channel, data)
                    data = b"".join(piece for _, piece in outcome.last_output)
                lines = data.decode(errors="replace").splitlines()
                said = [*said, *lines][-200:]
                for line in lines:
                    if line.startswith(("Collecting", "Successfully")):
                        self._options.progress(line)
                if kind == wire.DONE:
                    return outcome.status, said


def stamps(files: Iterable[Path]) -> list[tuple[str, int, int, int]]:
    """What tells that these files have changed, without reading them. No copy can keep the time of change."""
    statuses = ((file, file.lstat()) for file in files)
    return [(str(file), status.st_mode, status.st_size, status.st_ctime_ns) for file, status in statuses]


def _existing(place: str, base: Path) -> Path | None:
    """What a path or a file: URL leads to. pip's fragments, such as #egg=, are left out."""
    path = re.sub(r"#\w+=.*", "", place)
    if path.startswith("file:"):
        path = unquote(re.sub(r"^file:(//(localhost)?)?", "", path))
    found = base / os.path.expanduser(path)
    return found.resolve() if path and os.path.exists(found) else None


def _is_bulk(folder: Path) -> bool:
    return folder.name in ("__pycache__", "node_modules") or (folder / "pyvenv.cfg").exists()


def _settings() -> dict[str, str]:
    """The host's settings for pip, from its files and its environment, all as variables."""
    config, chosen = configparser.RawConfigParser(), os.environ.get("PIP_CONFIG_FILE", "")
    try:
        config.read([] if chosen == os.devnull else map(os.path.expanduser, (*_CONFIGS, chosen)), "utf-8-sig")
    except (configparser.Error, UnicodeError) as error:
        raise StartError(f"pip's settings could not be read: {error}") from None
    entries = [entry for section in ("global", "install") if section in config for entry in config.items(section)]
    settings = {f"PIP_{key.upper().replace('-', '_')}": value for key, value in entries}
    settings |= {name: value for name, value in os.environ.items() if name.startswith("PIP_")}
    return {name: value for name, value in settings.items() if name[4:] not in (*_HOST_ONLY, "CONFIG_FILE")}


def _content(path: str) -> bytes:
    try:
        return Path(path).expanduser().read_bytes()
    except OSError:
        return b""
