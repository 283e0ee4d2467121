"""One implementation for the sync and the async API.

Host-side logic is written as coroutines that await only the steps defined here. `run` carries those steps out by
blocking the calling thread, with no event loop, so it also works where one is running. `run_async` carries them out
on asyncio. Ctrl-C and cancellation both arrive in the coroutine as an exception.
"""

import math
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event
from time import monotonic
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from hutch.errors import OptionError

if TYPE_CHECKING:
    from asyncio import Future

T = TypeVar("T")
Steps = Coroutine[Any, Any, T]

INTERRUPT: ContextVar[Event | None] = ContextVar("interrupt", default=None)
"""Ctrl-C for a thread that gets no signals: when this event is set, the thread's call raises KeyboardInterrupt."""
_GLANCE = 0.05


class Step(Generic[T]):
    def __await__(self) -> Generator["Step[T]", T, T]:
        return (yield self)

    def block(self) -> T:
        raise NotImplementedError

    async def suspend(self) -> T:
        raise NotImplementedError


class Blocking(Step[T]):
    """Calls a function that may take long."""

    def __init__(self, function: Callable[[], T]) -> None:
        self.block = function  # type: ignore[method-assign]

    async def suspend(self) -> T:
        from hutch.stream.threads import submit

        return await submit(self.block)


class Foreign(Step[T]):
    """Awaits what a user's async callback returned."""

    def __init__(self, awaitable: Awaitable[T]) -> None:
        self._awaitable = awaitable

    def block(self) -> T:
        raise OptionError("An async callback needs an AsyncComputer.")

    async def suspend(self) -> T:
        return await self._awaitable


class Mailbox(Generic[T]):
    """Items put by the stream's thread, for one taker at a time."""

    def __init__(self) -> None:
        self.items: SimpleQueue[T] = SimpleQueue()
        self.bell: Callable[[], object] | None = None

    def put(self, item: T) -> None:
        self.items.put(item)
        if bell := self.bell:
            with suppress(RuntimeError):  # the taker's event loop was closed
                bell()


class Take(Step[T | None]):
    """Waits for the next item of a mailbox, and gives None if none comes in time."""

    def __init__(self, mailbox: Mailbox[T], timeout: float) -> None:
        self._mailbox = mailbox
        self._timeout = None if timeout > 1e8 else max(timeout, 0)

    def block(self) -> T | None:
        if interrupt := INTERRUPT.get():
            return self._block_until(interrupt)
        try:
            return self._mailbox.items.get(timeout=self._timeout)
        except Empty:
            return None

    def _block_until(self, interrupt: Event) -> T | None:
        deadline = monotonic() + (math.inf if self._timeout is None else self._timeout)
        while not interrupt.is_set():
            try:
                return self._mailbox.items.get(timeout=max(0, min(_GLANCE, deadline - monotonic())))
            except Empty:
                if monotonic() >= deadline:
                    return None
        interrupt.clear()  # stopping the code takes steps too
        raise KeyboardInterrupt

    async def suspend(self) -> T | None:
        import asyncio

        mailbox, loop = self._mailbox, asyncio.get_running_loop()
        deadline = loop.time() + (math.inf if self._timeout is None else self._timeout)
        if mailbox.items.qsize() > 2:  # a flood must not starve the loop's other tasks
            await asyncio.sleep(0)
        while mailbox.items.empty():
            if loop.time() >= deadline:
                return None
            woken = loop.create_future()
            mailbox.bell = partial(loop.call_soon_threadsafe, _wake, woken)
            timer = None if self._timeout is None else loop.call_at(deadline, _wake, woken)
            try:
                if mailbox.items.empty():
                    await woken
            finally:
                mailbox.bell = None
                if timer:
                    timer.cancel()
        return mailbox.items.get_nowait()


def _wake(future: "Future[None]") -> None:
    if not future.done():
        future.set_result(None)


def run(steps: Steps[T]) -> T:
    try:
        step = steps.send(None)
        while True:
            try:
                outcome = step.block()
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(outcome)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        steps.close()


async def run_async(steps: Steps[T]) -> T:
    try:
        step = steps.send(None)
        while True:
            try:
                outcome = await step.suspend()
            except GeneratorExit:
                raise
            except BaseException as error:
                step = steps.throw(error)
            else:
                step = steps.send(outcome)
    except StopIteration as end:
        result: T = end.value
        return result
    finally:
        steps.close()
