"""When an overlay must forget what it has looked up, so that the user's edits show.

A refresh is quick, but the next `git status` then looks every file up again. So calls go without one while a watch
vouches that the user's folder is as it was at the last. Before that, and wherever none can be had, each call gets one.
"""

from __future__ import annotations

import time
from collections.abc import Container
from contextlib import suppress
from typing import TYPE_CHECKING

from hutch.errors import HutchError
from hutch.workspace import paths
from hutch.workspace.guest import Guest, Mount

if TYPE_CHECKING:
    from hutch.workspace.watch import Watch

# A computer that ends within this many calls never pays for a watch.
UNWATCHED_CALLS = 1
# The least time between two watches, and between two questions to the guest.
PAUSE_SECONDS = 0.5
_RETRY_SECONDS = 60.0
_REST = 10  # times as long as a watch took to set up


class Freshness:
    def __init__(self, overlays: list[Mount], hidden: Container[str]) -> None:
        self._overlays = list(overlays)
        self._insides = tuple(f"{overlay.target}/" for overlay in overlays)
        self._hidden = hidden
        self._watch: Watch | None = None
        self._calls = 0
        self._next_watch = self._next_question = 0.0
        # The folders that the last refresh missed as the residents stood in them. None: it may have missed more.
        self._missed: set[str] | None = None

    def ensure(self, guest: Guest) -> None:
        """Runs before each call."""
        is_watched = self._keep_watch(guest)
        if is_watched and self._missed is not None and self._missed <= guest.standing_in():
            return
        self._missed = self._in_the_way(guest) if is_watched else None
        guest.refresh()

    def doubt(self) -> None:
        """For when hutch itself has changed what lies under the overlay."""
        self._missed = None

    def close(self) -> None:
        watch, self._watch = self._watch, None
        if watch:
            watch.close()

    def _keep_watch(self, guest: Guest) -> bool:
        """Whether a watch is in place that has seen no change."""
        if watch := self._watch:
            if watch.took is None:
                return False
            if watch.is_complete and (locks := watch.git_locks()) is not None:
                # Every `git status` of the user's takes a lock. That matters only if the sandbox caught sight of it.
                if locks and any(self._shows(guest, lock) for lock in locks):
                    self.doubt()
                return True
            pause = PAUSE_SECONDS if watch.is_complete else _RETRY_SECONDS
            self._next_watch = watch.started + max(pause, _REST * watch.took)
            self.close()
        self._calls += 1
        if self._calls > UNWATCHED_CALLS and time.monotonic() >= self._next_watch:
            from hutch.workspace.watch import Watch

            self._watch = Watch([overlay.source for overlay in self._overlays], self._hidden)
        return False

    def _shows(self, guest: Guest, host_path: str) -> bool:
        for source, target, _, _ in self._overlays:
            if inner := paths.below(host_path, str(source)):
                with suppress(HutchError, OSError):
                    return guest.exists(f"{target}/{inner}")
        return True

    def _in_the_way(self, guest: Guest) -> set[str] | None:
        """What a refresh would miss now. An entry that is in use stays as it was, also once it is free again."""
        if time.monotonic() >= self._next_question:
            self._next_question = time.monotonic() + PAUSE_SECONDS
            with suppress(HutchError):  # the call itself will find the guest gone
                if (in_use := guest.in_use_at_rest()) is not None:
                    inside = {path for path in in_use if path.startswith(self._insides)}
                    return inside if inside <= guest.standing_in() else None
        return None
