"""A named computer that its backend keeps. Each process that attaches has a machine of its own for the one sandbox."""

from contextlib import suppress
from dataclasses import replace

from hutch.backends.base import Backend, Plan
from hutch.backends.shared import Found, NameTaken, SharedBackend
from hutch.backends.tunnels import Network
from hutch.core import named
from hutch.core.machine import Machine
from hutch.core.records import REPLACED, Info
from hutch.options import Options


class SharedMachine(Machine):
    def __init__(self, options: Options, backend: SharedBackend) -> None:
        super().__init__(options)
        self._asked = options
        self._shared = backend
        self._candidates = [backend]
        self._found = Found()

    def _start_on(self, backend: Backend) -> None:
        while True:
            self._found = self._shared.find(self._asked)
            if held := self._found.held:
                named.check(self._asked, held)
                if self._network and held.network != self.options.network:
                    self._close_network()
                self.options = self._asked.inheriting(held)
            elif self._found.was_lost:
                self.pending.setdefault("restart", REPLACED)
            with suppress(NameTaken):
                return super()._start_on(backend)

    def _plan(self, backend: Backend, network: Network) -> Plan:
        return replace(super()._plan(backend, network), existing=self._found.handle)

    def info(self) -> Info:
        return super().info()._replace(fresh=self._found.held is None)

    def close(self) -> None:
        """Only lets go, so the next call attaches again."""
        with self._lock:
            super().close()
            self._closed = False
            self.pending.clear()

    def destroy(self) -> None:
        self.close()
        self._shared.remove(str(self.options.name))
