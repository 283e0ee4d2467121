"""The view through an overlay, which writes the sandbox's changes straight into the stage."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hutch.errors import HutchError
from hutch.workspace import inotify, paths
from hutch.workspace.descriptors import unless_gone
from hutch.workspace.edits import Edits, compare
from hutch.workspace.freshness import Freshness
from hutch.workspace.guest import Guest, Mount
from hutch.workspace.stage import Stage
from hutch.workspace.state import CLOCK_TICK_NS
from hutch.workspace.tree import Tree
from hutch.workspace.upper import Survey, follow, follow_everything, restage
from hutch.workspace.view import View


class OverlayView(View):
    def __init__(self, stage: Stage, target: str, masked: set[str]) -> None:
        super().__init__(stage, target)
        self._masked = masked  # mount points, which are always in use
        self._busy: set[str] = set()
        self._mounted: dict[Path, os.stat_result] = {}  # the mount keeps these inode numbers from being used again
        self._survey = Survey(stage, mounted=True, on_folder=self._watch)
        self._inotify: inotify.Inotify | None = None
        self._watches: dict[int, tuple[Tree, str]] = {}
        self._missed = False  # some event may not have been seen
        self._upper = str(stage.upper.root)
        self._empty_since: int | None = None
        if os.listdir(self._upper) or stage.ledger.records or stage.layout.git:
            super().collect()
            restage(stage, compare(stage), whiteouts=True)
        stage.ledger.complete_ns = time.time_ns()
        self.mounts = [self._mount(number, *pair) for number, pair in enumerate(self._targets.items())]
        self._freshness = Freshness(self.mounts, {f"{stage.host.root}/{path}" for path in masked})
        if git_file := stage.layout.git_file:
            self.mounts.append(Mount(stage.host.root / git_file, str(stage.host.root / git_file)))

    def _mount(self, number: int, folder: str, target: str) -> Mount:
        stage = self.stage
        source, upper, work = stage.host.root / folder, stage.upper.root / folder, stage.scratch.root / f"work-{number}"
        os.mkdir(work, 0o700)
        os.chmod(upper, os.stat(source).st_mode)  # the top of an overlay looks like the top of `upper`
        if os.geteuid() == 0:
            os.chown(upper, *stage.owner)
            os.chown(work, *stage.owner)
        return Mount(source, target, upper, work)

    def attach(self, guest: Guest) -> None:
        restarted = self._guest is not None
        super().attach(guest)
        self._mounted = {mount.source: os.stat(mount.source) for mount in self.mounts if mount.upper}
        if restarted:  # the folders that were pinned for the last sandbox's processes are free now
            self.collect()
            self._busy = paths.with_ancestors(self._masked)
            self.show(compare(self.stage))

    def is_adrift(self) -> bool:
        with suppress(OSError):  # nothing has taken its place yet
            return not all(os.path.samestat(os.stat(folder), then) for folder, then in self._mounted.items())
        return False

    def before_call(self) -> None:
        self.after_call()
        if self._guest:
            self._freshness.ensure(self._guest)

    def refresh(self) -> None:
        if guest := self._guest:
            guest.refresh()

    def after_call(self) -> None:
        """Note what was taken over since the last look, before the user has had time to change it."""
        now = time.time_ns()
        try:
            if self._inotify:
                if self._inotify.has_events():
                    self._catch_up(self._inotify)
            elif not self._missed and not self._is_empty():  # until then there is nothing to watch
                self.collect()
        except (OSError, HutchError):
            self._missed = True  # the next full look reports it
        if not self._missed:
            self.stage.ledger.complete_ns = now

    def _is_empty(self) -> bool:
        """Whether the sandbox has taken nothing over. As a rule that takes one system call."""
        changed = os.stat(self._upper).st_ctime_ns
        if changed == self._empty_since:
            return True
        settled = time.time_ns() - changed > CLOCK_TICK_NS
        is_empty = not os.listdir(self._upper)
        self._empty_since = changed if is_empty and settled else None
        return is_empty

    def _catch_up(self, watcher: inotify.Inotify) -> None:
        events = set(watcher.events())
        if (inotify.OVERFLOW, "") in events:
            self.collect()
            return
        touched: dict[Tree, list[str]] = {self.stage.upper: [], self.stage.host: []}
        for watch, name in events:
            if name and watch in self._watches:
                tree, folder = self._watches[watch]
                touched[tree].append(paths.join(folder, name))
        taken = set(touched[self.stage.upper])
        for path in sorted(taken):
            if taken.isdisjoint(paths.ancestors(path)):
                self._survey.path(path)
        with self._following():
            for path in sorted(touched[self.stage.host]):
                follow(self.stage, path)

    @contextmanager
    def _following(self) -> Iterator[None]:
        """For a block that may carry the user's edits into `upper`, behind the overlay's back."""
        ledger = self.stage.ledger
        ledger.save()
        try:
            yield
        except BaseException:
            self._freshness.doubt()
            raise
        if ledger.has_unsaved:
            self._freshness.doubt()
            self.refresh()
            ledger.save()

    def collect(self) -> None:
        now = time.time_ns()
        self._missed = False
        try:
            self._survey.everything()
        except BaseException:
            self._missed = True
            raise
        self.stage.ledger.complete_ns = now
        with self._following():
            follow_everything(self.stage)

    def _watch(self, folder: str) -> None:
        if not self._inotify and not folder and self._is_empty():
            return
        stage = self.stage
        try:
            self._inotify = self._inotify or inotify.Inotify()
            for tree, events in (stage.upper, inotify.NAMES), (stage.host, inotify.ANY_CHANGE):
                with unless_gone(), tree.folder(folder) as descriptor:
                    self._watches[self._inotify.watch(f"/proc/self/fd/{descriptor}", events)] = tree, folder
        except OSError:  # out of watches: bases are then noted late, which can only add conflicts
            self._missed = True

    @contextmanager
    def held(self) -> Iterator[None]:
        if not self._guest:
            yield
            return
        with self._guest.stepped_out() as in_use:
            inside = {
                paths.join(folder, inner)
                for path in in_use
                for folder, target in self._targets.items()
                if (inner := paths.below(path, target))
            }
            self.stage.upper.forget_digests()
            self.stage.upper.in_use = inside
            self._busy = paths.with_ancestors(inside | self._masked) - self.stage.layout.frame
            yield

    def show(self, edits: Edits) -> None:
        self._freshness.doubt()
        busy = self._prepare_busy(self._guest, edits) if self._guest else set()
        restage(self.stage, edits, whiteouts=True, busy=busy)
        self._survey.everything()
        self.stage.ledger.complete_ns = time.time_ns()

    def _prepare_busy(self, guest: Guest, edits: Edits) -> set[str]:
        """Remove or copy up entries in use through the overlay itself, which would not notice it otherwise."""
        host, upper = self.stage.host, self.stage.upper
        needed = paths.with_ancestors(edits)
        doomed = set()
        for path in self._busy - paths.with_ancestors(self._masked):
            now = upper.state(path) or host.state(path)
            then = edits[path].after if path in edits else host.state(path)
            if now and (not then or then.kind != now.kind):
                doomed.add(path)
        busy = {path for path in self._busy if not paths.within(path, doomed)}
        lower = {path for path in busy & needed if not upper.state(path) and host.state(path)}
        for folder, inner, target in self._by_folder(lower):
            guest.send(host.root / folder, inner, target)
        for _, inner, target in self._by_folder(doomed):
            guest.remove(inner, target)
        return {path for path in busy if upper.state(path)}

    def close(self) -> None:
        try:
            self.collect()
        finally:
            super().close()
            self._freshness.close()
            if self._inotify:
                self._inotify.close()
                self._inotify = None
            self._missed = True
