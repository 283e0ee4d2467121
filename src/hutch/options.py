"""A computer's options, checked and put in one form."""

import math
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hutch.errors import OptionError

StrPath = str | os.PathLike[str]

EMPTY_FOLDER = "/workspace"
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*(?:([kmgt])i?)?b?", re.IGNORECASE)
_MAX_NAME = 200
_MAX_VARIABLE = 128 * 1024


class Options(NamedTuple):
    """`given` names the options that the user set. The others hold their defaults, which a backend may not reach."""

    workdir: Path | None = None
    live: bool = False
    mount_at: str | None = None
    staging: Literal["overlay", "copy"] | None = None
    resume: bool | str = False
    backend: Any = None
    image: str | None = None
    dockerfile: Path | None = None
    runtime: str | None = None
    requirements: tuple[str, ...] | Path | None = None
    env: Mapping[str, str] = {}
    read: tuple[Path, ...] = ()
    hide: tuple[str, ...] = ()
    reveal: tuple[str, ...] = ()
    network: bool | tuple[str, ...] = False
    memory: int | None = 4 * 2**30
    cpus: float | None = None
    processes: int | None = 1024
    scratch: int | None = None
    max_output: int = 4 * 2**20
    timeout: float = 120.0
    name: str | None = None
    lasting: bool = True
    """False ends a named computer when the last program that is attached to it lets go."""
    idle_timeout: float = 3600.0
    on_new_host: Callable[[str, int], bool] | None = None
    on_progress: Callable[[str], object] | None = None
    given: frozenset[str] = frozenset()
    spellings: tuple[str, ...] = ()
    """The workdir and the read paths as they were given, before links were resolved."""
    snapshot: str | None = None
    """For a fork, what its backend saved of the computer that it came from."""

    def __repr__(self) -> str:
        """Without `env`, which may hold secrets."""
        return f"Options({', '.join(f'{name}={value!r}' for name, value in self._asdict().items() if name != 'env')})"

    @classmethod
    def parse(cls, **values: Any) -> "Options":
        """None stands for an option that was left out."""
        if unknown := sorted(values.keys() - _PARSERS.keys()):
            raise OptionError(f"There is no option {unknown[0]!r}. The options are: {', '.join(_PARSERS)}.")
        given = {name: _PARSERS[name](name, value) for name, value in values.items() if value is not None}
        paths = [path for name in given.keys() & {"workdir", "read"} for path in _texts(name, values[name])]
        spellings = tuple(os.path.abspath(os.path.expanduser(path)) for path in paths)
        options = cls(**given, given=frozenset(given), spellings=spellings)
        if options.live and options.workdir is None:
            raise OptionError("live=True needs a workdir to write to.")
        if options.live and options.staging:
            raise OptionError("live=True writes through, so it cannot go with staging.")
        if options.image and options.dockerfile:
            raise OptionError("Give image or dockerfile, not both.")
        return options

    @property
    def folder(self) -> str:
        """Where the user's folder, or an empty one, is inside the sandbox."""
        return self.mount_at or str(self.workdir or EMPTY_FOLDER)

    @property
    def scratch_size(self) -> int:
        """Scratch space is memory that cannot be freed by killing anything, so it stays well under the limit."""
        return self.scratch or int(0.4 * (self.memory or 8 * 2**30))

    def inheriting(self, other: "Options") -> "Options":
        """These options, with those that were left out taken from `other`."""
        taken = {name: value for name, value in other._asdict().items() if name not in self.given}
        return self._replace(**{**taken, "given": self.given | other.given})

    def progress(self, message: str) -> None:
        if self.on_progress:
            self.on_progress(message)


def _wrong(name: str, value: object, wanted: str) -> OptionError:
    return OptionError(f"{name} must be {wanted}, not {repr(value)[:80]}.")


def _flag(name: str, value: object) -> bool:
    if not isinstance(value, bool):
        raise _wrong(name, value, "True or False")
    return value


def text(name: str, value: object) -> str:
    """Text that can be handed to a program."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if not isinstance(value, str):
        raise _wrong(name, value, "text")
    if "\0" in value:
        raise OptionError(f"{name} holds a NUL character, which no program can be given.")
    if not value.isascii():
        try:
            value.encode("utf-8", "surrogateescape")
        except UnicodeEncodeError:
            raise OptionError(f"{name} holds half of a surrogate pair, which is not valid Unicode.") from None
    return value


def _word(name: str, value: object) -> str:
    word = text(name, value).strip()
    if not word or word.startswith("-") or len(word.split()) > 1:
        raise _wrong(name, value, "a single word that does not start with a dash")
    return word


def user_name(value: object) -> str:
    """A name or an id in the sandbox, as text. Empty stands for the computer's own user."""
    return "" if value is None else _word("user", str(value) if type(value) is int else value)


def _texts(name: str, value: object) -> tuple[str, ...]:
    values = [value] if isinstance(value, str | os.PathLike) else value
    if not isinstance(values, Iterable) or isinstance(values, Mapping | bytes):
        raise _wrong(name, value, "a list of text")
    return tuple(text(name, each) for each in values)


def _existing(name: str, value: object) -> Path:
    given = text(name, value)
    try:
        if not given:
            raise FileNotFoundError
        return Path(given).expanduser().resolve(strict=True)
    except FileNotFoundError:
        raise OptionError(f"{name} {given!r} does not exist.") from None
    except (OSError, RuntimeError) as error:
        raise OptionError(f"{name} {given!r} cannot be opened: {getattr(error, 'strerror', error)}.") from None


def _workdir(name: str, value: object) -> Path:
    path = _existing(name, value)
    if not path.is_dir():
        raise OptionError(f"{name} {str(path)!r} is not a folder.")
    if not os.access(path, os.R_OK | os.X_OK):
        raise OptionError(f"{name} {str(path)!r} cannot be opened: permission denied.")
    return path


def _file(name: str, value: object) -> Path:
    path = _existing(name, value)
    if not path.is_file():
        raise OptionError(f"{name} {str(path)!r} is not a file.")
    return path


def _mount_at(name: str, value: object) -> str:
    path = "/" + os.path.normpath(text(name, value)).lstrip("/")
    if not text(name, value).startswith("/") or path == "/":
        raise _wrong(name, value, "an absolute path other than /")
    return path


def _requirements(name: str, value: object) -> tuple[str, ...] | Path | None:
    if isinstance(value, str | os.PathLike):
        return _file("The requirements file", value)
    lines = tuple(line.strip() for line in _texts(name, value) if line.strip())
    if any("\n" in line for line in lines):
        raise _wrong(name, value, "a list with one requirement in each item")
    return lines or None


def variables(name: str, value: object) -> dict[str, str]:
    if not isinstance(value, Mapping):
        raise _wrong(name, value, "a mapping of names to text")
    for key, content in value.items():
        if not text(f"A name in {name}", key) or "=" in key:
            raise OptionError(f"{key!r} cannot be the name of an environment variable.")
        if not isinstance(content, str | os.PathLike):  # never show the value: it may be a secret
            raise OptionError(f"{name}[{key!r}] must be text, not {type(content).__name__}.")
        if len(f"{key}={content}".encode(errors="replace")) >= _MAX_VARIABLE:
            raise OptionError(f"{name}[{key!r}] is over the {_MAX_VARIABLE >> 10} KiB that a variable may have.")
    return {key: text(f"{name}[{key!r}]", content) for key, content in value.items()}


def _network(name: str, value: object) -> bool | tuple[str, ...]:
    if isinstance(value, bool):
        return value
    from hutch.network.policy import Policy

    return tuple(Policy.parse(_texts(name, value)).entries)


def seconds(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not value > 0:
        raise _wrong(name, value, "a positive number of seconds")
    return math.inf if value > 1e9 else float(value)


def _size(least: int) -> Callable[[str, object], int | None]:
    def parse(name: str, value: object) -> int | None:
        if name == "memory" and value in (math.inf, "unlimited"):
            return None
        match = _SIZE.fullmatch(str(value).strip())
        if not match:
            raise _wrong(name, value, 'a number of bytes or a size such as "512m" or "4g"')
        size = int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))
        if not least <= size < 2**62:
            floor = f"{least >> 20}m" if least >> 20 else f"{least >> 10}k"
            raise _wrong(name, value, f"at least {floor}" if size < least else "a size that a machine can have")
        return size

    return parse


def _cpus(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0.01 <= value <= 4096:
        raise _wrong(name, value, "a number from 0.01 to 4096")
    return float(value)


def _processes(name: str, value: object) -> int | None:
    if value == math.inf:
        return None
    if isinstance(value, bool) or not isinstance(value, int) or not 8 <= value <= 4_000_000:
        raise _wrong(name, value, "a whole number from 8 to 4,000,000")
    return value


def _name(name: str, value: object) -> str:
    word = text(name, value)
    if not word.strip() or len(word) > _MAX_NAME or not word.isprintable():
        raise _wrong(name, value, f"printable text of at most {_MAX_NAME} characters")
    return word


def _staging(name: str, value: object) -> str:
    if (word := text(name, value).strip().lower()) not in ("overlay", "copy"):
        raise _wrong(name, value, '"overlay" or "copy"')
    return word


def _callable(name: str, value: object) -> object:
    if not callable(value):
        raise _wrong(name, value, "a function")
    return value


_PARSERS: dict[str, Callable[[str, Any], Any]] = {
    "workdir": _workdir,
    "live": _flag,
    "mount_at": _mount_at,
    "staging": _staging,
    "resume": lambda name, value: value if isinstance(value, str) else _flag(name, value),
    "backend": lambda name, value: value.strip().lower() if isinstance(value, str) else value,
    "image": _word,
    "dockerfile": _file,
    "runtime": _word,
    "requirements": _requirements,
    "env": variables,
    "read": lambda name, value: tuple(_existing("The read path", each) for each in _texts(name, value)),
    "hide": _texts,
    "reveal": _texts,
    "network": _network,
    "memory": _size(32 * 2**20),
    "cpus": _cpus,
    "processes": _processes,
    "scratch": _size(2**20),
    "max_output": _size(1024),
    "timeout": seconds,
    "name": _name,
    "lasting": _flag,
    "idle_timeout": seconds,
    "on_new_host": _callable,
    "on_progress": _callable,
}
