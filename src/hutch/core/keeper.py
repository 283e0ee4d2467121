"""The process that holds a named computer's `Machine`, serves whoever attaches, and exits with it."""

import os
import pickle
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from hutch.core import named
from hutch.core.machine import Machine
from hutch.core.records import REPLACED, Ending, NamedComputer
from hutch.errors import HutchError, StartError
from hutch.guest import wire
from hutch.home import socket_address
from hutch.options import Options
from hutch.stream.duplex import Duplex
from hutch.stream.link import LOSS, LOST, Channel
from hutch.stream.steps import run

_REMEMBER_LOSSES_FOR = 7 * 86400
_TIME_TO_ATTACH = 10.0


class Keeper:
    def __init__(self, options: Options, asks: bool) -> None:
        if asks or isinstance(options.network, tuple):
            options = options._replace(on_new_host=self._ask_a_client)
        self.machine = Machine(options)
        self.clients: set[Client] = set()
        self.finished = threading.Event()

    def _ask_a_client(self, host: str, port: int) -> bool:
        for client in list(self.clients):
            if client.listening.is_set():
                return client.ask(host, port)
        return False

    def accept(self, listener: socket.socket) -> None:
        while True:
            try:
                Client(self, listener.accept()[0])
            except OSError:
                time.sleep(0.05)


class Client:
    """One attached process. Its channels are passed on to the guest under other numbers, credit and all."""

    def __init__(self, keeper: Keeper, sock: socket.socket) -> None:
        self.listening = threading.Event()
        self.attached = False
        self._keeper = keeper
        self._machine = keeper.machine
        self._channels: dict[int, Channel] = {}
        self._questions: SimpleQueue[tuple[str, int] | None] = SimpleQueue()
        self._answers: SimpleQueue[bool] = SimpleQueue()
        self._asking = threading.Lock()
        self.duplex = Duplex(sock, self._on_frame, self._on_end, named.MAX_MESSAGE)
        keeper.clients.add(self)
        self.duplex.send(wire.frame(wire.DONE, wire.GREETING, wire.pack(named.PROTOCOL)))
        self.duplex.start()

    def _on_frame(self, kind: int, number: int, payload: bytes) -> None:
        if kind == wire.CALL and payload.startswith(named.SERVICE):
            service, arguments, keywords = pickle.loads(payload[1:])
            task = partial(self._reply, number, service, arguments, keywords)
            task() if service == "news" else threading.Thread(target=task, daemon=True).start()
        elif kind == wire.CALL:
            try:
                self._open(number, payload)
            except HutchError as error:
                self.duplex.send(wire.frame(wire.FAIL, number, wire.pack(("", str(error), ""))))
        elif kind == named.ABORT:
            self._machine.abort()
        elif channel := self._channels.get(number):
            channel.post(kind, payload)

    def _open(self, number: int, payload: bytes) -> None:
        if not self._machine.running:
            self._machine.start()
        channel = self._channels[number] = run(self._machine.open(payload, partial(self._forward, number)))
        if channel.finished:  # already, so `_forward` may not have found it
            self._channels.pop(number, None)

    def _forward(self, number: int, kind: int, payload: bytes) -> None:
        if kind == LOST:
            kind, payload = wire.FAIL, wire.pack((LOSS, payload, ""))
        if kind in (wire.DONE, wire.FAIL):
            self._channels.pop(number, None)
            if self._machine.has_news:
                self.duplex.send(wire.frame(named.NEWS, number))
        self.duplex.send(wire.frame(kind, number, payload))

    def _on_end(self, fault: object) -> None:
        self._keeper.clients.discard(self)
        self._questions.put(None)
        self._answers.put(False)
        for channel in list(self._channels.values()):
            channel.close()
        was_last = self.attached and not any(client.attached for client in list(self._keeper.clients))
        if was_last and not self._machine.options.lasting:
            self._keeper.finished.set()

    def _reply(self, number: int, service: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        try:
            outcome = False, getattr(self, f"do_{service}")(*arguments, **keywords)
        except Exception as error:
            outcome = True, error
        self.duplex.send(wire.frame(wire.DONE, number, pickle.dumps(outcome)))

    def ask(self, host: str, port: int) -> bool:
        with self._asking:
            self._questions.put((host, port))
            return self in self._keeper.clients and self._answers.get()

    def do_question(self) -> tuple[str, int] | None:
        self.listening.set()
        return self._questions.get()

    def do_answer(self, allowed: bool) -> None:
        self._answers.put(allowed)

    def do_options(self) -> Options:
        options = self._machine.options
        backend = self._machine.backend_name if isinstance(options.backend, str | None) else options.backend
        return options._replace(backend=backend, on_new_host=None, on_progress=None)

    def do_attach(self, idle_timeout: float | None) -> int:
        machine, self.attached = self._machine, True
        machine.options = machine.options._replace(idle_timeout=idle_timeout or machine.options.idle_timeout)
        machine.clock.watch(machine.options.idle_timeout, self._keeper.finished.set)
        return os.getpid()

    def do_status(self) -> NamedComputer:
        machine = self._machine
        return NamedComputer(
            str(machine.options.name), machine.backend_name, machine.options.workdir, machine.clock.seconds
        )

    def do_news(self, ending: Ending | None) -> dict[str, str]:
        return run(self._machine.news(ending))

    def do_serve(self, service: str, *arguments: Any, **keywords: Any) -> Any:
        self._machine.start()
        return self._machine.serve(service, *arguments, **keywords)

    def do_destroy(self) -> None:
        self._keeper.finished.set()


def _tell_starter(message: object) -> None:
    with suppress(OSError):
        os.write(1, pickle.dumps(message))


def _forget_old_losses(folder: Path) -> None:
    for path in folder.glob("*.lock"):
        with suppress(FileNotFoundError):
            old = path.stat().st_mtime < time.time() - _REMEMBER_LOSSES_FOR
            if old and (lock := named.try_lock(path.with_suffix(""))) is not None:
                path.unlink()
                os.close(lock)


def main(lock: int) -> None:
    if os.fork():  # so that the starter has no child to wait for
        os._exit(0)
    try:
        sys.path[:] = pickle.load(sys.stdin.buffer)
        stem, options, asks = pickle.load(sys.stdin.buffer)
        keeper = Keeper(options._replace(on_progress=_tell_starter), asks)
        machine = keeper.machine
        machine.start()
    except Exception as error:
        return _tell_starter(error if isinstance(error, HutchError) else StartError(f"The keeper failed: {error!r}"))
    try:
        os.chdir("/")
        if os.pread(lock, 1, 0):
            machine.pending["restart"] = REPLACED
        os.pwrite(lock, b"%d" % named.PROTOCOL, 0)
        listener = socket.socket(socket.AF_UNIX)
        stem.with_suffix(".sock").unlink(missing_ok=True)
        with socket_address(stem.with_suffix(".sock")) as path:
            listener.bind(path)
        listener.listen(128)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        machine.clock.watch(options.idle_timeout if options.lasting else _TIME_TO_ATTACH, keeper.finished.set)
        threading.Thread(target=keeper.accept, args=(listener,), daemon=True).start()
        _tell_starter(None)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        _forget_old_losses(stem.parent)
        keeper.finished.wait()
    finally:
        stem.with_suffix(".sock").unlink(missing_ok=True)
        for client in list(keeper.clients):
            client.duplex.close()
        machine.close()


if __name__ == "__main__":
    main(int(sys.argv[1]))
    os._exit(0)
