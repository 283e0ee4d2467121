"""Doing something now and then while a request is being served, at no cost to a quick one."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

TICK = 0.25


@contextmanager
def ticking(chore: Callable[[], Awaitable[object]]) -> Iterator[None]:
    """Awaits `chore` at every tick while the block runs. An exception in it cancels the block, and is raised there."""
    owner, failures = asyncio.current_task(), []
    assert owner

    async def repeat() -> None:
        try:
            while True:
                await chore()
                await asyncio.sleep(TICK)
        except Exception as error:
            failures.append(error)
            owner.cancel()

    tickers: list[asyncio.TimerHandle | asyncio.Task[None]] = [
        asyncio.get_running_loop().call_later(TICK, lambda: tickers.append(asyncio.create_task(repeat())))
    ]
    try:
        yield
    except asyncio.CancelledError:
        if failures and not owner.uncancel():
            raise failures[0] from None
        raise
    finally:
        tickers[-1].cancel()
