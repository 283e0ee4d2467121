"""What the shell and the interpreter share: a lasting process that runs one call at a time and is replaced if lost."""

from __future__ import annotations

import os

from . import loop
from .call import Call
from .wire import DIED, MOVED, NEVER_RAN, REPLACED, TIMED_OUT

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .channel import Channel
    from .processes import Child

    Outcome = tuple[int, list[str], list[list[tuple[str, bytes]]]]


class Resident:
    def __init__(self, private: str, cwd: str, env: dict[str, str]) -> None:
        self.lock = loop.Lock()
        self.child: Child | None = None
        self._private = private
        self._cwd = cwd
        self._env = env
        self._left = ""
        self._told = cwd
        self._moved = False

    def _start(self) -> Child:
        raise NotImplementedError

    async def _run(self, child: Child, call: Call, code: str) -> Outcome | None:
        """Returns the status, the value and the displays, or None if the process ended first."""
        raise NotImplementedError

    async def _leave(self) -> None:
        raise NotImplementedError

    async def _come_back(self) -> None:
        raise NotImplementedError

    def _standing_in(self) -> str:
        try:
            return os.readlink(f"/proc/{self.child.pid}/cwd") if self.child else ""
        except OSError:
            return ""

    def _new_folder(self) -> str:
        """Where the process stands, unless the host was told so already."""
        told, self._told = self._told, self._standing_in() or self._cwd
        return "" if told == self._told else self._told

    async def step_out(self) -> None:
        """The caller holds the lock until `step_back`."""
        self._left = self._standing_in()
        await self._leave()

    async def step_back(self) -> None:
        await self._come_back()
        self._moved |= self._standing_in() != self._left

    @property
    def running(self) -> Child | None:
        return None if self.child is None or self.child.has_ended() else self.child

    async def run(self, channel: Channel, code: str, timeout: float, keep: int, has_stdin: bool) -> object:
        call = Call(channel, timeout, keep, has_stdin)
        if not await self.lock.acquire(channel.is_closed, call.deadline):
            call.flags |= TIMED_OUT | NEVER_RAN
            return await call.outcome(1)
        try:
            if self.child and self.child.has_ended():
                call.flags |= REPLACED
            elif self._moved:
                call.flags |= MOVED
            self._moved = False
            child = self.child = self.running or self._start()
            outcome = await self._run(child, call, code)
            if outcome is None:
                call.flags |= DIED
                outcome = child.status or 0, [], []
                # Nobody reads the reply to a cancelled call, so the next one has to tell of the loss.
                if not channel.closed:
                    self.child = None
            status, value, displays = outcome
            folder = "" if channel.closed else self._new_folder()
        finally:
            self.lock.release()
        return await call.outcome(status, folder, (value, displays))  # a slow reader must not hold the lock

    async def retire(self) -> None:
        """Ends the process on purpose, so that the next call does not report it as lost."""
        if self.child:
            await self.child.kill()
            self.child = None
