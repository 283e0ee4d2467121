"""Blocking work on behalf of an asyncio task, which may be cancelled."""

import asyncio
import contextvars
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from hutch.stream.steps import INTERRUPT

T = TypeVar("T")

# Threads are made as they are needed. They only wait, so a long call must not keep a short one from starting.
_THREADS = ThreadPoolExecutor(max_workers=2048, thread_name_prefix="hutch request")


def submit(work: Callable[[], T]) -> asyncio.Future[T]:
    return asyncio.get_running_loop().run_in_executor(_THREADS, contextvars.copy_context().run, work)


async def in_thread(work: Callable[[], T]) -> T:
    """Cancellation acts on the work as Ctrl-C would: its code stops, and the state stays."""
    interrupt = threading.Event()

    def interruptible() -> T:
        INTERRUPT.set(interrupt)
        return work()

    try:
        return await submit(interruptible)
    except BaseException:
        interrupt.set()
        raise
