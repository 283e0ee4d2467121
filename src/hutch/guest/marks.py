"""Operations that need the shell and the interpreter to hold still: checkpoints, and stepping out of the folder."""

from __future__ import annotations

import os
from time import monotonic

from . import processes, tree, wire
from .channel import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .channel import Channel
    from .interpreter import Interpreter
    from .shell import Shell


class Marks:
    def __init__(self, shell: Shell, interpreter: Interpreter, folder: str) -> None:
        self._shell = shell
        self._interpreter = interpreter
        self._folder = folder
        self._marks: dict[int, tuple[bytes, str | None]] = {}

    async def _hold_still(self, channel: Channel, timeout: float) -> None:
        deadline = monotonic() + timeout
        if await self._shell.lock.acquire(channel.is_closed, deadline):
            if await self._interpreter.lock.acquire(channel.is_closed, deadline):
                return
            self._shell.lock.release()
        raise Refused(f"Another call was still running after {timeout:g} s.")

    def _let_go(self) -> None:
        self._shell.lock.release()
        self._interpreter.lock.release()

    async def checkpoint(self, channel: Channel, mark: int, copy_folder: bool, timeout: float) -> object:
        """Returns the numbers of threads, shared things and background processes, which the mark does not keep."""
        await self._hold_still(channel, timeout)
        copy = f"/tmp/.hutch-mark-{mark:x}" if copy_folder else None
        try:
            self._marks[mark] = await self._shell.save(), copy
            if copy:
                tree.copy(self._folder, copy)
            return (*await self._interpreter.park(mark), len(self._bystanders()))
        except Exception:
            await self.forget(channel, mark)
            raise
        finally:
            self._let_go()

    async def rollback(self, channel: Channel, mark: int, timeout: float) -> None:
        """Pauses halfway, with neither shell nor interpreter running, while the host puts back a staged folder."""
        await self._hold_still(channel, timeout)
        try:
            saved, copy = self._marks.get(mark, (None, None))
            if saved is None or (copy and not os.path.isdir(copy)):
                raise Refused("This mark is lost: it was dropped, or the computer has restarted since it was made.")
            self._interpreter.check(mark)
            await self._shell.restore(saved)
            await self._interpreter.retire()
            try:
                if copy:
                    tree.remove(self._folder, keep_top=True)
                    tree.copy(copy, self._folder)
                await _pause(channel)
            finally:
                await self._interpreter.revive(mark)
        finally:
            self._let_go()

    async def forget(self, channel: Channel, mark: int) -> None:
        self._interpreter.forget(mark)
        _, copy = self._marks.pop(mark, (None, None))
        if copy and os.path.isdir(copy):
            tree.remove(copy)

    async def save_shell(self, channel: Channel, timeout: float) -> object:
        await self._hold_still(channel, timeout)
        try:
            return await self._shell.save()
        finally:
            self._let_go()

    async def restore_shell(self, channel: Channel, saved: bytes) -> None:
        await self._shell.restore(saved)

    async def step_out(self, channel: Channel) -> None:
        """Leaves the folder until the host is done with it, and lists the paths that are still in use."""
        residents: tuple[Shell, Interpreter] = self._shell, self._interpreter
        idle = [resident for resident in residents if not resident.lock.held and await resident.lock.acquire()]
        frozen: list[int] = []
        try:
            for resident in idle:
                await resident.step_out()
            frozen = processes.freeze()  # What a job wrote while the host rewrites the stage would be lost.
            for path in self._paths_in_use():
                await channel.send(wire.ENTRY, os.fsencode(path))
            await _pause(channel)
        finally:
            processes.thaw(frozen)
            for resident in idle:
                await resident.step_back()
                resident.lock.release()

    async def in_use_at_rest(self, channel: Channel) -> object:
        """Returns whether nothing is running, and if so the paths in use."""
        if self._shell.lock.held or self._interpreter.lock.held or self._bystanders():
            return 0, []
        return 1, list(self._paths_in_use())

    def _paths_in_use(self) -> set[str]:
        paths: set[str] = set()
        for pid in processes.table().keys() - {os.getpid()}:
            try:
                links = ["cwd", "exe", *(f"fd/{fd}" for fd in os.listdir(f"/proc/{pid}/fd"))]
            except OSError:
                continue
            maps = processes.read_proc(pid, "maps").splitlines()
            paths.update(os.fsdecode(line.split(None, 5)[-1]) for line in maps)
            for link in links:
                try:
                    paths.add(os.readlink(f"/proc/{pid}/{link}"))
                except OSError:
                    continue
        return {path for path in paths if path.startswith("/") and not path.startswith(("/dev/", "/proc/"))}

    def _bystanders(self) -> list[int]:
        residents = {resident.child.pid for resident in (self._shell, self._interpreter) if resident.child}
        return [pid for pid in processes.ours() if pid not in residents]


async def _pause(channel: Channel) -> None:
    await channel.send(wire.EOF)
    await channel.receive()
