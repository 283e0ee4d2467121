"""Where hutch keeps its files: under `HUTCH_HOME`, or in the platform's usual folders."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hutch.errors import HutchError

_XDG_DEFAULTS = {"state": ".local/state", "cache": ".cache", "config": ".config"}


def state_dir(*parts: str) -> Path:
    """A private folder for what must last: waiting changes, conversations, named computers."""
    return _private(_root("state"), parts)


def cache_dir(*parts: str) -> Path:
    """A private folder for what can be made again: models, installed requirements."""
    return _private(_root("cache"), parts)


def config_dir() -> Path:
    """The folder of the user's settings."""
    return _private(_root("config"), ())


def own_dirs() -> list[Path]:
    """Every folder of hutch's own, which no sandbox may see."""
    return [state_dir(), cache_dir(), config_dir()]


@contextmanager
def socket_address(path: Path) -> Iterator[str]:
    """The path of a socket in one of these folders, in a form that fits the hundred bytes that an address may have."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        if os.fstat(folder).st_uid != os.geteuid():
            raise HutchError(f"{path.parent} belongs to another user. Set HUTCH_HOME to a folder of your own.")
        yield f"/proc/self/fd/{folder}/{path.name}" if sys.platform == "linux" else str(path)
    finally:
        os.close(folder)


def _root(kind: str) -> Path:
    if home := os.environ.get("HUTCH_HOME"):
        return Path(home).expanduser().absolute() / kind
    if sys.platform == "linux":  # importing platformdirs would be a tenth of all that `hutch run` takes
        base = os.environ.get(f"XDG_{kind.upper()}_HOME", "")
        return (Path(base) if os.path.isabs(base) else Path.home() / _XDG_DEFAULTS[kind]) / "hutch"
    import platformdirs

    path: Path = getattr(platformdirs, f"user_{kind}_path")("hutch")
    return path


def _private(root: Path, parts: tuple[str, ...]) -> Path:
    path = root.joinpath(*parts)
    if not path.is_dir():
        root.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path
