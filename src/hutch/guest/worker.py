"""The process that runs the user's Python, one cell at a time, as a notebook does."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import fcntl
import io
import marshal
import os
import site
import sys
import time

from . import cells, displays, imports, tree, wire
from .processes import MARKER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, NoReturn

# Orders to a parked copy of the worker.
WAKE = b"w"
STAY = b"s"

STOP: int = getattr(signal, "SIGRTMIN", signal.SIGINT)
"""Acts as SIGINT, which `os.system` ignores: the cell would go on to its next line."""

_OUT_OF_THE_WAY = 200
_FIONREAD = 0x541B if sys.platform == "linux" else 0x4004667F
_ORDER_PATIENCE = 0.05


class OrderedStream(io.FileIO):
    """Lets the guest catch up with the other stream before it writes, so that `output` is in the order of the code."""

    last_written = 0

    def seekable(self) -> bool:
        return False  # it is /dev/null as it is made, but a pipe in use

    def write(self, data: Any) -> int:
        other, OrderedStream.last_written = OrderedStream.last_written, self.fileno()
        if other and other != self.fileno():
            give_up = time.monotonic() + _ORDER_PATIENCE
            while _is_unread(other) and time.monotonic() < give_up:
                time.sleep(1e-5)
        return super().write(data)


def _is_unread(fd: int) -> bool:
    try:
        return os.fstat(fd).st_mode >> 12 == 1 and any(fcntl.ioctl(fd, _FIONREAD, bytes(4)))
    except OSError:
        return False


def _text_stream(fd: int) -> io.TextIOWrapper:
    raw = OrderedStream(fd, "w", closefd=False)
    raw.name = "<stdout>" if fd == 1 else "<stderr>"
    return io.TextIOWrapper(io.BufferedWriter(raw), "utf-8", "backslashreplace", line_buffering=True)


class Worker:
    def __init__(self) -> None:
        self._requests, self._replies = _move_away(3), _move_away(4)
        self._null = _move_away(os.open(os.devnull, os.O_RDWR))
        self._pid = os.getpid()
        self._notebook = cells.Notebook()
        self._on_interrupt = signal.default_int_handler
        self._stdin_is_fresh = False
        self._folder = ""
        self._flush_c: Any = None
        self._open_streams()
        signal.signal(STOP, _interrupt)
        signal.signal(signal.SIGINT, _ignore)
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    def _open_streams(self) -> None:
        self._streams = _text_stream(1), _text_stream(2)
        vars(sys).update(zip(("stdout", "stderr", "__stdout__", "__stderr__"), 2 * self._streams))

    def serve(self) -> NoReturn:
        decoder = wire.Decoder(wire.MAX_REQUEST)
        while True:
            data = os.read(self._requests, wire.MAX_PAYLOAD)
            if not data:
                os._exit(0)
            for _, _, payload in decoder.feed(data):
                name, *arguments = marshal.loads(payload)
                reply = marshal.dumps(getattr(self, name)(*arguments))
                tree.write_all(self._replies, wire.frame(wire.DONE, 0, reply))

    def run(self, code: str, marker: str, paths: tuple[str, str, str]) -> object:
        os.environ[MARKER] = marker
        self._connect(*paths)
        status, value = 0, None
        try:
            try:
                signal.signal(signal.SIGINT, self._on_interrupt)
                value = self._notebook.run(code)
                displays.show_figures()
            finally:
                self._on_interrupt = signal.signal(signal.SIGINT, _ignore) or signal.default_int_handler
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and os.getpid() == self._pid:
                os.write(self._replies, wire.frame(wire.CANCEL, 0))  # the code has stopped, so there is no need to kill
            status = cells.report(error, self._streams[1])
            displays.show_figures()
            if isinstance(sys.stdout, io.StringIO) or isinstance(sys.stderr, io.StringIO):
                sys.stdout, sys.stderr = self._streams  # the cell failed before it could put them back
        self._disconnect()
        if os.getpid() != self._pid:  # the cell forked, and this is its child
            os._exit(status)
        return status, [] if value is None else [value], displays.take()

    def _connect(self, stdin: str, stdout: str, stderr: str) -> None:
        _open_as(1, stdout, os.O_WRONLY)
        _open_as(2, stderr, os.O_WRONLY)
        if stdin != os.devnull:
            _open_as(0, stdin, os.O_RDONLY)
        if stdin != os.devnull or not self._stdin_is_fresh or sys.stdin.closed:
            vars(sys).update(dict.fromkeys(("stdin", "__stdin__"), open(0, encoding="utf-8", closefd=False)))  # noqa: SIM115
        self._stdin_is_fresh = stdin == os.devnull
        OrderedStream.last_written = 0

    def _disconnect(self) -> None:
        for stream in (sys.stdout, sys.stderr, *self._streams):
            try:
                stream.flush()
            except Exception:
                if stream in self._streams:  # the cell closed it
                    self._open_streams()
        if self._flush_c is None and "_ctypes" in sys.modules:
            from .linux import flush_c_streams

            self._flush_c = flush_c_streams
        if self._flush_c:
            self._flush_c()
        for fd in (1, 2) if self._stdin_is_fresh else (0, 1, 2):
            os.dup2(self._null, fd)

    def step_out(self) -> bool:
        try:
            self._folder = os.getcwd()
        except OSError:
            self._folder = ""
        os.chdir("/")
        return True

    def step_back(self, otherwise: str) -> bool:
        os.chdir(self._folder if os.path.isdir(self._folder) else otherwise)
        return True

    def reap(self) -> bool:
        """Waits for the children that have ended, through their owners where it can, so that no status is lost."""
        import gc
        import multiprocessing
        import subprocess

        multiprocessing.active_children()
        for each in gc.get_objects():
            if type(each) is subprocess.Popen and getattr(each, "pid", None):
                each.poll()
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            pass
        return True

    def park(self, orders: str, workspace: str) -> tuple[int, int] | int | str:
        """Counts the threads that the copy lacks and the things that it shares. A revived copy gives its process id."""
        from . import parking

        not_kept = len(sys._current_frames()) - 1, parking.count_shared()
        self.step_out()
        try:
            revived = parking.park(os.open(orders, os.O_RDONLY), workspace, WAKE)
        except OSError as error:
            return str(error)
        finally:
            self.step_back(workspace)
        if not revived:
            return not_kept
        self._notebook.replace_threads()
        self._pid = os.getpid()
        return self._pid


def _interrupt(_: int, frame: object) -> None:
    if callable(handler := signal.getsignal(signal.SIGINT)):
        handler(signal.SIGINT, frame)


def _ignore(*_: object) -> None:
    pass


def _move_away(fd: int) -> int:
    moved = fcntl.fcntl(fd, fcntl.F_DUPFD_CLOEXEC, _OUT_OF_THE_WAY)
    os.close(fd)
    return moved


def _open_as(fd: int, path: str, flags: int) -> None:
    opened = os.open(path, flags)
    if opened != fd:
        os.dup2(opened, fd)
        os.close(opened)


def serve(python: str) -> NoReturn:
    """Finishes the start-up that `-S` put off, as the interpreter at `python` would have done it, and runs cells."""
    worker = Worker()
    os.dup2(worker._null, 0)
    if python != sys.executable:
        sys.executable = python
        sys.prefix = sys.exec_prefix = os.path.dirname(os.path.dirname(python))
    site.main()
    imports.note_path_files()
    sys.path.insert(0, "")
    sys.argv = [""]
    displays.install()
    worker.serve()


def main(bundle: dict[str, Any]) -> NoReturn:
    serve(sys.executable)
