"""Named computers, from outside: finding a name's keeper, starting one, and working through it.

A name has a socket and a lock file in a folder that only the user can enter. The keeper holds the lock for as long as
it lives, so simultaneous first calls make one computer. The file stays when a computer expires or is killed, which
tells the next one that something was lost.
"""

import fcntl
import os
import pickle
import socket
import sys
import threading
import time
from _blake2 import blake2s  # what hashlib hands out, less the loading of OpenSSL
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from hutch.core.records import REPLACED, Ending, NamedComputer
from hutch.errors import ComputerLost, HutchError, OptionError, StartError
from hutch.guest import wire
from hutch.home import socket_address, state_dir
from hutch.options import Options
from hutch.stream.link import Channel, Link
from hutch.stream.steps import run

if TYPE_CHECKING:
    from hutch.backends.shared import SharedBackend
    from hutch.core.session import Site

PROTOCOL = 1
SERVICE = b"\0"
"""Starts a request for the keeper itself, which is pickled. Any other is for the guest, and is passed on unread."""
NEWS = 100
"""A frame by which the keeper says, ahead of a reply, that it has notices. So most calls need not ask."""
ABORT = 101
"""A frame by which a client says that the guest has misbehaved."""
MAX_MESSAGE = 2**31

_FOREVER = float("inf")
_PER_CLIENT = {"name", "resume", "timeout", "max_output", "idle_timeout", "on_new_host", "on_progress"}


def place(name: str) -> Path:
    """The path of a name's files, less their suffix."""
    return state_dir("named") / _stem(name)


def _stem(name: str) -> str:
    return blake2s(name.encode(), digest_size=12).hexdigest()


class KeeperLink(Link):
    has_news = False

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        if kind == NEWS:
            self.has_news = True
        else:
            super()._dispatch(kind, number, payload)


def _connect(stem: Path) -> KeeperLink | None:
    sock = socket.socket(socket.AF_UNIX)
    try:
        with socket_address(stem.with_suffix(".sock")) as path:
            sock.connect(path)
    except BaseException as error:
        sock.close()
        if isinstance(error, FileNotFoundError | ConnectionError):
            return None
        raise
    link = KeeperLink(sock, max_payload=MAX_MESSAGE)
    try:
        if run(link.greeting.reply(int)) != PROTOCOL:
            raise HutchError("This computer was started by another version of hutch. Remove it with that version.")
    except ComputerLost:  # it is on its way out
        return None
    except BaseException:
        link.close()
        raise
    return link


async def _ask(link: Link, service: str, *arguments: Any, **keywords: Any) -> Any:
    with link.open(SERVICE + pickle.dumps((service, arguments, keywords))) as channel:
        failed, outcome = pickle.loads((await channel.receive(wire.DONE, timeout=_FOREVER))[1])
    if failed:
        raise outcome
    return outcome


def try_lock(stem: Path) -> int | None:
    path = f"{stem}.lock"
    fd = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    with suppress(BlockingIOError, FileNotFoundError):
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.path.samestat(os.fstat(fd), os.stat(path)):  # else its last holder removed it
            return fd
    os.close(fd)
    return None


def _sharing(backend: Any) -> "SharedBackend | None":
    """The chosen backend, if it finds names itself. No other is loaded for this."""
    if backend != "kubernetes" and not getattr(backend, "finds_names", False):
        return None
    from hutch.backends import load

    return cast("SharedBackend", load(backend))


def site(options: Options) -> "Site":
    """A staged folder needs a keeper on any backend, since the changes wait on this machine."""
    if options.workdir or not (backend := _sharing(options.backend)):
        return Remote(options)
    if link := _connect(place(str(options.name))):
        link.close()
        return Remote(options)
    from hutch.core.shared import SharedMachine

    return SharedMachine(options, backend)


def running(backend: Any = None, name: str | None = None, but: Collection[str] = ()) -> list[NamedComputer]:
    """Those that this machine keeps, and those that the chosen backend does: all, or the one with this name."""
    found, skipped = [], set(map(_stem, but))
    for path in state_dir("named").glob("*.sock" if name is None else f"{_stem(name)}.sock"):
        if path.stem not in skipped and (link := _connect(path.with_suffix(""))):
            with closing(link), suppress(ComputerLost):
                found.append(run(_ask(link, "status")))
    found.sort(key=lambda computer: computer.idle_seconds)
    if shared := _sharing(backend):
        here = {*but, *(computer.name for computer in found)}
        elsewhere = (held for held in shared.running() if held.name not in here and name in (None, held.name))
        found += [NamedComputer(str(held.name), shared.name, held.workdir, None) for held in elsewhere]
    return found


def remove(name: str, backend: Any = None) -> bool:
    """Ends the computer of this name, keeping its waiting changes, and says whether there was one."""
    stem, existed = place(name), False
    while (lock := try_lock(stem)) is None:
        if link := _connect(stem):
            existed = True
            with closing(link), suppress(ComputerLost):
                run(_ask(link, "destroy"))
        time.sleep(0.005)
    for suffix in (".sock", ".lock"):
        stem.with_suffix(suffix).unlink(missing_ok=True)
    os.close(lock)
    shared = _sharing(backend)
    return bool(shared and shared.remove(name)) or existed


class Remote:
    """Stands in for the `Machine` that a keeper holds."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._asked = options
        self._name = str(options.name)
        self._link: KeeperLink | None = None
        self._fresh = False
        self._keeper = 0
        self._replaced = False
        self._lock = threading.Lock()

    @property
    def running(self) -> bool:
        link = self._link
        return link is not None and link.loss is None

    def start(self) -> None:
        with self._lock:
            try:
                while not self.running:
                    with suppress(ComputerLost):  # it expired at this very moment
                        self._attach()
            except OSError as error:
                raise StartError(f"The computer {self._name!r} could not be reached: {error}") from error

    def _attach(self) -> None:
        stem, asked = place(self._name), self._asked
        self._fresh = False
        while (link := _connect(stem)) is None:
            if (lock := try_lock(stem)) is None:
                time.sleep(0.005)
            else:
                _start_keeper(stem, lock, self.options)
                self._fresh = True
        try:
            held: Options = run(_ask(link, "options"))
            if not self._fresh:
                check(asked, held)
            keeper = run(_ask(link, "attach", asked.idle_timeout if "idle_timeout" in asked.given else None))
        except BaseException:
            link.close()
            raise
        self._replaced, self._keeper = self._keeper not in (0, keeper), keeper
        self.options = asked.inheriting(held)._replace(backend=held.backend)
        link.on_loss = lambda: link.duplex.send(wire.frame(ABORT, wire.GREETING))
        self._link = link
        if asked.on_new_host:
            threading.Thread(target=self._answer_questions, args=(link,), name="hutch hosts", daemon=True).start()

    def _answer_questions(self, link: Link) -> None:
        assert self._asked.on_new_host
        with suppress(HutchError):
            while True:
                host, port = run(_ask(link, "question"))
                allowed = False
                try:
                    allowed = bool(self._asked.on_new_host(host, port))
                finally:
                    run(_ask(link, "answer", allowed))

    def _current(self) -> KeeperLink:
        if (link := self._link) is None:
            raise ComputerLost("The computer was closed.")
        return link

    async def open(self, payload: bytes) -> Channel:
        return self._current().open(payload)

    @property
    def has_news(self) -> bool:
        link = self._link
        return self._replaced or (link is not None and link.has_news)

    async def news(self, ending: Ending | None) -> dict[str, str]:
        try:
            link = self._current()
            link.has_news &= ending is None
            news: dict[str, str] = await _ask(link, "news", ending)
        except ComputerLost:  # a call that has finished still has its result
            return {}
        if ending and self._replaced:
            self._replaced = False
            news.setdefault("restart", REPLACED)
        return news

    def serve(self, service: str, *arguments: Any, **keywords: Any) -> Any:
        outcome = run(_ask(self._current(), "serve", service, *arguments, **keywords))
        return outcome._replace(fresh=self._fresh) if service == "info" else outcome

    def close(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()

    def destroy(self) -> None:
        self.close()
        self._keeper = 0
        remove(self._name, self._asked.backend)


def check(asked: Options, held: Options) -> None:
    for name in sorted(asked.given - _PER_CLIENT):
        ours, theirs = getattr(asked, name), getattr(held, name)
        if name == "backend":
            ours, theirs = getattr(ours, "name", ours), getattr(theirs, "name", theirs)
        if set(ours) != set(theirs) if isinstance(ours, tuple) and isinstance(theirs, tuple) else ours != theirs:
            difference = "other variables" if name == "env" else f"{name}={_shown(theirs)}, not {_shown(ours)}"
            raise OptionError(
                f"The computer {asked.name!r} is running with {difference}. "
                "Leave that option out, or remove the computer with `hutch rm`."
            )
    if held.backend == "host" and "backend" not in asked.given:
        raise OptionError(f"The computer {asked.name!r} is not a sandbox. To use it, name the host backend (--host).")


def _shown(value: object) -> str:
    return str([str(item) for item in value] if isinstance(value, tuple) else value)


def _start_keeper(stem: Path, lock: int, options: Options) -> None:
    import subprocess

    try:
        orders = pickle.dumps((stem, options._replace(on_new_host=None, on_progress=None), bool(options.on_new_host)))
        keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", "hutch.core.keeper", str(lock)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL,
            pass_fds=[lock], start_new_session=True,
        )  # fmt: skip
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise OptionError(f"A named computer's backend must be of a class that can be imported: {error}") from None
    finally:
        os.close(lock)
    with keeper:
        assert keeper.stdin and keeper.stdout
        keeper.stdin.write(pickle.dumps(sys.path) + orders)
        keeper.stdin.flush()
        try:
            while isinstance(message := pickle.load(keeper.stdout), str):
                options.progress(message)
        except EOFError:
            message = StartError(f"The keeper of {options.name!r} ended as it started.")
    if message:
        raise message
