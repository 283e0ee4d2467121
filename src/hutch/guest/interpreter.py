"""The guest's side of the lasting Python interpreter, which is a process of its own: see `worker`."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import marshal
import os
import sys
from time import monotonic

from . import loop, processes, wire, worker
from .call import open_fifo, remove
from .channel import Refused
from .resident import Resident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .call import Call
    from .resident import Outcome

_INTERRUPTS = worker.STOP, worker.STOP, signal.SIGINT, signal.SIGINT
"""The first may come before the cell has begun, and a library's C code may heed only SIGINT."""
_INTERRUPT_INTERVAL = 0.25
_WIND_DOWN = 5.0
_PATIENCE = 30.0
_PR_SET_CHILD_SUBREAPER = 36


class Interpreter(Resident):
    """Every worker, also one revived from a mark, uses the same two pipes. Only one is awake at a time."""

    def __init__(self, private: str, cwd: str, env: dict[str, str], bundle: dict[str, Any]) -> None:
        super().__init__(private, cwd, env)
        self._bundle = bundle
        self._unread_requests, self._requests = os.pipe()
        self._replies, self._reply_end = os.pipe()
        os.set_blocking(self._requests, False)
        os.set_blocking(self._replies, False)
        self._decoder = wire.Decoder(wire.MAX_REQUEST)
        self._reply: Any = None
        self._stopped = False
        self._marks: dict[int, int] = {}
        loop.watch(self._replies, self._listen)

    def _listen(self, fd: int) -> None:
        try:
            for kind, _, payload in self._decoder.feed(loop.read_now(fd, wire.MAX_PAYLOAD) or b""):
                self._stopped = True
                if kind == wire.DONE:
                    self._reply = marshal.loads(payload)
        except (wire.WireError, ValueError, EOFError, TypeError):  # the user's code wrote to our pipe
            if self.child:
                self.child.signal(signal.SIGKILL)

    def _clear_pipes(self) -> None:
        os.set_blocking(self._unread_requests, False)
        for fd in (self._unread_requests, self._replies):
            while loop.read_now(fd, wire.MAX_PAYLOAD):
                pass
        os.set_blocking(self._unread_requests, True)
        self._decoder = wire.Decoder(wire.MAX_REQUEST)

    def _start(self) -> processes.Child:
        self._clear_pipes()
        fds = [None, None, None, self._unread_requests, self._reply_end]
        return processes.fork(self._become_worker, fds, self._cwd)

    def _become_worker(self) -> None:
        setup = self._bundle["setup"]
        python = setup["python"] or sys.executable
        if not setup["env_affects_python"]:
            os.environ.clear()
            os.environ.update(self._env)
            sys.dont_write_bytecode = bool(self._env.get("PYTHONDONTWRITEBYTECODE"))
            worker.serve(python)
        # Variables such as LD_LIBRARY_PATH are read only as a program starts, which is worth the slower way.
        path = f"{self._private}/python.bundle"
        with open(path, "wb") as file:
            marshal.dump({**self._bundle, "entry": "worker"}, file)
        os.dup2(os.open(path, os.O_RDONLY), 0)
        os.unlink(path)
        os.execve(python, [python, "-S", "-c", self._bundle["loader"]], self._env)

    async def _request(self, child: processes.Child, *request: Any) -> None:
        self._reply, self._stopped = None, False
        await loop.write_all(self._requests, wire.frame(wire.CALL, 0, marshal.dumps(request)), child.has_ended)

    async def _run(self, child: processes.Child, call: Call, code: str) -> Outcome | None:
        def finished() -> bool:
            return self._reply is not None or child.has_ended()

        async def stop() -> None:
            for interrupt in _INTERRUPTS:
                child.signal(interrupt)
                await family.end(child, spare_root=True)
                await loop.Wait(finished, monotonic() + _INTERRUPT_INTERVAL)
                if finished() or self._stopped:
                    break
            if self._stopped:  # it is writing the traceback and drawing figures
                await loop.Wait(finished, monotonic() + _WIND_DOWN)
            if not finished():
                await family.end(child, spare_root=False)

        family = processes.Family()
        loop.start(self._request(child, "run", code, family.marker, call.open_fifos(f"{self._private}/python")))
        await call.run(family, child, finished, stop)
        outcome: Outcome | None = self._reply
        return outcome

    async def _ask(self, *request: object) -> Any:
        """Has the worker, if there is one, do something of ours. The caller holds the lock."""
        child = self.running
        if child is None:
            return None
        await self._request(child, *request)
        await loop.Wait(lambda: self._reply is not None or child.has_ended(), monotonic() + _PATIENCE)
        if self._reply is None:
            await child.kill()
        return self._reply

    async def _leave(self) -> None:
        await self._ask("step_out")

    async def _come_back(self) -> None:
        await self._ask("step_back", self._cwd)

    async def reap(self) -> None:
        """The worker's children count towards the process limit until it has waited for them."""
        if not self.lock.held and await self.lock.acquire():
            try:
                await self._ask("reap")
            finally:
                self.lock.release()

    async def park(self, mark: int) -> tuple[int, int]:
        """Leaves a sleeping copy of the worker, and counts the threads that it lacks and the things that it shares."""
        if not self.running:
            return 0, 0
        _adopt_orphans()
        path = f"{self._private}/python.mark"
        reader = open_fifo(path)
        self._marks[mark] = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        reply = await self._ask("park", path, self._cwd)
        os.close(reader)
        remove(path)
        if reply is None or isinstance(reply, str):
            self.forget(mark)
            raise Refused(f"Python's state could not be saved: {reply or 'the interpreter ended'}.")
        return reply[0], reply[1]

    def check(self, mark: int) -> None:
        self._tell(mark, worker.STAY)

    async def revive(self, mark: int) -> None:
        """Takes a new worker from the copy. The caller has retired the old one."""
        if mark not in self._marks:
            return
        self._clear_pipes()
        self._reply = None
        self._tell(mark, worker.WAKE)
        await loop.Wait(lambda: self._reply is not None, monotonic() + _PATIENCE)
        if not isinstance(self._reply, int):
            raise Refused(f"The files were rolled back, but Python's variables were not: {self._reply or 'no answer'}.")
        self.child = processes.Child(self._reply)

    def _tell(self, mark: int, order: bytes) -> None:
        try:
            if mark in self._marks:
                os.write(self._marks[mark], order)
        except BrokenPipeError:
            raise Refused("This mark is lost: the process that kept its Python variables was killed.") from None

    def forget(self, mark: int) -> None:
        if mark in self._marks:
            os.close(self._marks.pop(mark))


def _adopt_orphans() -> None:
    """A revived worker is not the guest's own child, but the guest needs its exit status."""
    if os.getpid() != 1 and sys.platform == "linux":
        from . import linux

        linux.prctl(_PR_SET_CHILD_SUBREAPER, 1)
