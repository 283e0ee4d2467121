"""From flags and settings to a running computer."""

import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hutch import settings
from hutch.cli.flags import folder
from hutch.cli.screen import err, note, status
from hutch.cli.syntax import Flags, UsageError
from hutch.cli.text import count
from hutch.computer import Computer
from hutch.errors import HutchError
from hutch.home import state_dir
from hutch.options import Options

_ANYWHERE = ["timeout", "idle_timeout", "env"]
_SANDBOX = ["backend", "image", "runtime", "memory", "cpus", "processes", "scratch", "allow", "read", "hide", "reveal"]
_FLAG_ONLY = ["name", "workdir", "live", "dockerfile", "requirements"]


def computer_options(flags: Flags) -> dict[str, Any]:
    """The arguments for `Computer`. A flag replaces a setting, but adds to one that is a list."""
    options = {key: flags[key] for key in _ANYWHERE + _SANDBOX + _FLAG_ONLY if flags[key] not in (None, ())}
    if flags["host"] and options.setdefault("backend", "host") != "host":
        raise UsageError(f"--host and --backend {options['backend']} contradict each other.")
    saved = _saved(options)
    backend = options.get("backend", saved.get("backend"))
    if running_on := backend_running(flags["name"], backend):
        # It keeps the options that it was started with.
        keys = {*options, "backend"} if running_on == backend else set(options)
        if lists := [key for key in saved.keys() & keys if isinstance(saved[key], list)]:
            with Computer(name=flags["name"], backend=backend if "backend" in keys else None) as pc:
                saved |= {key: [entry for entry in saved[key] if _has(pc.options, key, entry)] for key in lists}
    else:
        options["workdir"] = folder(options.get("workdir", _last_folder(flags["name"])))
        keys = _settings_that_apply(saved | options)
    for key in saved.keys() & keys:
        if isinstance(saved[key], list):
            options[key] = [*saved[key], *options.get(key, ())]
        else:
            options.setdefault(key, saved[key])
    if not running_on:
        _check_hidden(flags["hide"], [options["workdir"], *options.get("read", ())])
    return dict(_as_option(key, value) for key, value in options.items())


@contextmanager
def computer(options: dict[str, Any]) -> Iterator[Computer]:
    """A started computer, which goes on with the folder's waiting changes and, however it ends, says if any wait."""
    pc = Computer(**options, resume=True, on_progress=note)
    try:
        with status.running("Starting the computer"):
            pc.start()
        if workdir := pc.options.workdir:
            with suppress(FileNotFoundError):  # The user has gone back to work, and expects that to change things.
                last_diff(workdir).unlink()
        try:
            yield pc
        except (HutchError, KeyboardInterrupt) as error:
            err.mid_line |= isinstance(error, KeyboardInterrupt) and err.is_terminal  # The terminal has echoed ^C.
            with suppress(HutchError):
                _remind(pc)
            raise
        _remind(pc)
    finally:
        pc.close()


def last_diff(workdir: Path) -> Path:
    """Where `hutch diff` notes what it has just shown of a folder's changes."""
    return state_dir("diffs") / f"{workdir.stat().st_ino}.json"


def describe(pc: Computer) -> str:
    """Where commands run, and where their changes go."""
    if not pc.info.isolated:
        return "Your real machine, with no sandbox"
    place = f"Sandbox {pc.options.name} on {pc.info.cwd}" if pc.options.name else "Sandbox"
    network = pc.options.network
    reach = "unfiltered" if network is True else ", ".join(network or ["off"])
    return f"{place} ({pc.info.backend}), changes {'staged' if pc.info.staged else 'live'}, network {reach}"


def tell_notes(pc: Computer) -> None:
    if pc.info.fresh:
        for sentence in pc.info.notes:
            note(sentence)


def backend_running(name: str | None, backend: str | None = None) -> str | None:
    """The backend on which a named computer runs, if it does. A cluster is looked at only if it is `backend`."""
    if name is None:
        return None
    from hutch.core import named

    return next((running.backend for running in named.running(backend, name)), None)


def _remind(pc: Computer) -> None:
    if not (pc.info.staged and (changes := pc.changes())):
        return
    name, place = pc.options.name, pc.options.workdir
    elsewhere = ["-C", str(place)] if place and not place.samefile(".") else []
    diff, apply = (shlex.join(["hutch", verb, *([name] if name else elsewhere)]) for verb in ("diff", "apply"))
    note(f"{count(len(changes), 'change')} waiting: {diff}, {apply}")


def _as_option(key: str, value: Any) -> tuple[str, Any]:
    """A flag or a setting, as `Computer` takes it."""
    if key == "allow":
        return "network", [host for entry in value for host in _hosts(entry)]
    return key, dict(_variables(value)) if key == "env" else value


def _check_hidden(paths: Iterable[str], roots: list[str]) -> None:
    """A slip in a path would leave the secret in plain sight. A glob, like a setting, may well match nothing."""

    def holds(root: str, path: str) -> bool:
        top = Path(root).expanduser().resolve()
        place = top / os.path.expanduser(path)
        return place.exists() and top in place.resolve().parents

    for path in paths:
        if set(path).isdisjoint("*?[") and not any(holds(root, path) for root in roots):
            raise UsageError(f"--hide {path}: there is no such path in {' or '.join(roots)}.")


def _has(held: Options, key: str, entry: str) -> bool:
    """Whether a running computer has this entry of a setting. It may have been added since, as by "always"."""
    name, value = _as_option(key, [entry])
    wanted, has = getattr(Options.parse(**{name: value}), name), getattr(held, name)
    return bool(wanted.items() <= has.items() if name == "env" else isinstance(has, tuple) and {*wanted} <= {*has})


def _saved(given: dict[str, Any]) -> dict[str, Any]:
    saved = settings.load()
    if saved.get("backend") == "local" and given.keys() & {"image", "dockerfile", "runtime"}:
        del saved["backend"]
    if "env" in saved:  # A variable that the settings pass in need not be set in every shell.
        saved["env"] = [entry for entry in saved["env"] if "=" in entry or entry in os.environ]
    return saved


def _settings_that_apply(chosen: dict[str, Any]) -> set[str]:
    """A default never stands in the way of the backend or the Dockerfile that was chosen."""
    backend = chosen.get("backend")
    if backend == "host":
        return {"backend", *_ANYWHERE}
    unfit = {"image", "runtime"} if backend == "local" else {"image"} if "dockerfile" in chosen else set()
    return {*_ANYWHERE, *_SANDBOX} - unfit


def _last_folder(name: str | None) -> str | None:
    """A named computer that has ended comes back where its changes wait."""
    if name is None:
        return None
    from hutch.workspace import list_waiting

    return next((str(each.workdir) for each in list_waiting() if each.name == name and each.workdir.is_dir()), None)


def _hosts(entry: str) -> list[str]:
    """Hosts may be listed with commas, which a pasted URL may also hold after its `?`."""
    return [host for host in entry.partition("?")[0].split(",") if host.strip()] or [entry]


def _variables(entries: Iterable[str]) -> Iterator[tuple[str, str]]:
    for entry in entries:
        name, given, value = entry.partition("=")
        if not given and name not in os.environ:
            raise UsageError(f"--env {name}: you have no such variable. To set one, write {name}=VALUE.")
        yield name, value if given else os.environ[name]
