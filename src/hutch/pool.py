"""Computers started ahead of need."""

import inspect
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from time import monotonic
from typing import Any, NamedTuple, Self, TypeVar

from hutch.computer import Computer
from hutch.errors import HutchError, OptionError
from hutch.stream.steps import INTERRUPT

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_MAX_STARTING = 32
_HEAD_START = 0.02


class _Start(NamedTuple):
    ordered_at: float
    interrupt: threading.Event


class Pool:
    """Keeps `size` fresh computers ready, made with `options`. Each is handed out once, and replaced at once."""

    def __init__(self, size: int = 8, **options: Any) -> None:
        if isinstance(size, bool) or not isinstance(size, int) or not 1 <= size <= 10_000:
            raise OptionError(f"size must be a whole number from 1 to 10,000, not {size!r}.")
        # Each computer reads them again, so `hide=folder.glob(...)` would hold for none.
        options = {key: list(value) if isinstance(value, Iterator) else value for key, value in options.items()}
        checked = Computer(**options).options
        if checked.name or checked.resume:
            raise OptionError("A pool's computers are all fresh, so it takes neither name nor resume.")
        self.size = size
        self._options = options
        self._lock = threading.Lock()
        self._closed = False
        self._starters = ThreadPoolExecutor(min(size, _MAX_STARTING), "hutch pool")
        self._stock: dict[Future[Computer], _Start] = {}
        self._made: weakref.WeakSet[Computer] = weakref.WeakSet()

    def __enter__(self) -> Self:
        """Returns once the pool is full, or with the first error."""
        try:
            with self._lock:
                self._fill(0)
                stock = list(self._stock)
            for coming in stock:
                coming.result()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def take(self) -> Computer:
        """A computer that nobody has used. If none is ready, this waits for the first that is."""
        asked_at = monotonic()
        while True:
            with self._lock:
                self._fill(0)
                done = [coming for coming in self._stock if coming.done()]
                ready = min(done, key=lambda coming: coming.exception() is not None, default=None)
                if ready:
                    start = self._stock.pop(ready)
                    # While others are ready, let the taker's first call go before the work of starting a new one.
                    self._fill(_HEAD_START if len(done) > 1 else 0)
                stock = list(self._stock)
            if ready is None:
                wait(stock, timeout=1, return_when=FIRST_COMPLETED)
            elif ready.exception() and start.ordered_at < asked_at:
                continue  # what it lacked, such as room in a cluster, may have been freed since
            elif (computer := ready.result()).running:
                return computer
            else:
                computer.close()

    def map(
        self,
        function: Callable[[Computer, Item], Outcome],
        items: Iterable[Item],
        concurrency: int | None = None,
        progress: bool = True,
    ) -> list[Outcome | Exception]:
        """Calls `function(computer, item)` for each item, each with a fresh computer, `size` at a time by default.

        The outcomes are in the order of the items. Where a call raised, its exception stands in its place.
        """
        from tqdm import tqdm

        def attempt(item: Item) -> Outcome | Exception:
            try:
                with self.take() as computer:
                    in_use.add(computer)
                    return function(computer, item)
            except Exception as error:
                return error
            finally:
                bar.update()

        if concurrency is not None and not (isinstance(concurrency, int) and concurrency > 0):
            raise OptionError(f"concurrency must be a positive whole number, not {concurrency!r}.")
        if inspect.iscoroutinefunction(function):
            raise OptionError("map runs a plain function on threads. A coroutine would start after its computer ended.")
        batch = list(items)
        in_use: weakref.WeakSet[Computer] = weakref.WeakSet()
        with (
            tqdm(total=len(batch), disable=None if progress else True) as bar,
            ThreadPoolExecutor(concurrency or self.size, "hutch map") as workers,
        ):
            try:
                return list(workers.map(attempt, batch))
            except KeyboardInterrupt:
                workers.shutdown(wait=False, cancel_futures=True)
                for computer in list(in_use):
                    computer.close()
                raise

    def close(self) -> None:
        """Ends every computer of the pool, also those that were taken."""
        with self._lock:
            self._closed = True
            for start in self._stock.values():
                start.interrupt.set()
            self._stock.clear()
        self._starters.shutdown(cancel_futures=True)
        with ThreadPoolExecutor(_MAX_STARTING) as closers:
            list(closers.map(Computer.close, list(self._made)))

    def _fill(self, delay: float) -> None:
        if self._closed:
            raise HutchError("This pool is closed.")
        while len(self._stock) < self.size:
            start = _Start(monotonic(), threading.Event())
            self._stock[self._starters.submit(self._start, delay, start.interrupt)] = start

    def _start(self, delay: float, interrupt: threading.Event) -> Computer:
        computer = Computer(**self._options)
        if not interrupt.wait(delay):
            with self._lock:
                self._made.add(computer)
            INTERRUPT.set(interrupt)
            with suppress(KeyboardInterrupt):
                computer.shell(":")
                computer.python("None")
        return computer
