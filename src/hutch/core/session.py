"""One user's hold on a computer, which is either in this process or with a keeper."""

import os
import posixpath
import threading
import weakref
from functools import partial
from typing import Any, Protocol

from hutch.core.records import Ending, Info
from hutch.errors import HutchError
from hutch.options import Options, StrPath, text
from hutch.stream.link import PATIENCE, Channel, request
from hutch.stream.steps import Blocking


class Site(Protocol):
    """Where a computer is kept: a `Machine` here, or a `Remote` one."""

    options: Options
    """As they hold, once it has started."""

    @property
    def running(self) -> bool: ...
    @property
    def has_news(self) -> bool: ...
    def start(self) -> None: ...
    async def open(self, payload: bytes) -> Channel: ...
    async def news(self, ending: Ending | None) -> dict[str, str]: ...
    def serve(self, service: str, *arguments: Any, **keywords: Any) -> Any: ...
    def close(self) -> None: ...
    def destroy(self) -> None: ...


class Session:
    def __init__(self, options: Options) -> None:
        self.site: Site
        if options.name is None:
            from hutch.core.machine import Machine

            self.site = Machine(options)
        else:
            from hutch.core import named

            self.site = named.site(options)
        self._home: str | None = None
        self._owner = os.getpid()
        weakref.finalize(self, _close_abandoned, self.site, self._owner)

    async def ready(self) -> Options:
        if os.getpid() != self._owner:
            raise HutchError(
                "A computer cannot be used in a forked process. Make one there, by name to share this one."
            )
        if not self.site.running:
            await Blocking(self.site.start)
        return self.site.options

    async def open(self, operation: str, **arguments: object) -> Channel:
        await self.ready()
        return await self.site.open(request(operation, **arguments))

    async def ask_guest(self, operation: str, shape: Any = (), patience: float = 0, /, **arguments: object) -> Any:
        """Has the guest do something that ends in one reply, which may take `patience` seconds longer than usual."""
        with await self.open(operation, **arguments) as channel:
            return await channel.reply(shape, PATIENCE + patience)

    async def serve(self, service: str, *arguments: Any, **keywords: Any) -> Any:
        """Calls one of the `Machine`'s services, which are all slow enough to be worth a thread."""
        await self.ready()
        try:
            return await Blocking(partial(self.site.serve, service, *arguments, **keywords))
        except OSError as error:
            raise HutchError(f"{service} failed: {error}") from error

    async def info(self) -> Info:
        info: Info = await self.serve("info")
        return info

    async def close(self) -> None:
        if os.getpid() == self._owner:
            await Blocking(self.site.close)

    async def destroy(self) -> None:
        if os.getpid() == self._owner:
            await Blocking(self.site.destroy)

    async def resolve(self, path: StrPath) -> str:
        """A path in the sandbox, made absolute."""
        name, options = text("The path", path), await self.ready()
        if name == "~" or name.startswith("~/"):
            self._home = self._home or (await self.info()).home
            return self._home + name[1:]
        return options.folder if name == "." else posixpath.join(options.folder, name)


def _close_abandoned(site: Site, owner: int) -> None:
    if os.getpid() != owner:  # a fork of the owner is exiting
        return
    # The garbage collector may run on any thread, even one that closing has to wait for.
    if threading.main_thread().is_alive():
        threading.Thread(target=site.close, name="hutch close").start()
    else:
        site.close()
