"""Blocking work on behalf of an asyncio task, which may be cancelled."""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from hutch.stream.steps import INTERRUPT

T = TypeVar("T")

TICK = 0.25

# Threads are made as they are needed. They only wait, so a long call must not keep a short one from starting.
_THREADS = ThreadPoolExecutor(max_workers=2048, thread_name_prefix="hutch request")


def submit(work: Callable[[], T]) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, contextvars.copy_context().run, work)


async def in_thread(work: Callable[[], T], meanwhile: Callable[[], Awaitable[object]] | None = None) -> T:
    """Runs `work`, and `meanwhile` at every tick until it is done.

    Cancellation, or an exception in `meanwhile`, acts on the work as Ctrl-C would: its code stops, and the state stays.
    """
    interrupt = threading.Event()

    def interruptible() -> T:
        INTERRUPT.set(interrupt)
        return work()

    future = submit(interruptible)
    try:
        while meanwhile and not (await asyncio.wait([future], timeout=TICK))[0]:
            await meanwhile()
        return await future
    except BaseException:
        future.cancel()
        interrupt.set()
        raise
