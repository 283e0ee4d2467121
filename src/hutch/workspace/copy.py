"""The view through a copy of the folder inside the sandbox, for where there can be no overlay."""

import itertools
import stat
import threading
import time
from contextlib import AbstractContextManager, suppress

from hutch.errors import HutchError, WorkspaceError
from hutch.workspace import kinds, paths
from hutch.workspace.edits import Edits, compare
from hutch.workspace.guest import Entry, Guest
from hutch.workspace.hidden import Secrets
from hutch.workspace.ledger import Record
from hutch.workspace.selection import select
from hutch.workspace.stage import Stage
from hutch.workspace.state import CLOCK_TICK_NS, State, is_folder, kind_of
from hutch.workspace.tree import Source, Tree, check_depth
from hutch.workspace.upper import restage
from hutch.workspace.view import View

# Changes come home once the calls have paused this long, and at the latest at this interval.
QUIET_SECONDS = 1.0
LATEST_SECONDS = 30.0
MAX_FETCH_BYTES = 16 << 30


class CopyView(View):
    def __init__(
        self, stage: Stage, target: str, secrets: Secrets, hidden: set[str], lock: AbstractContextManager[object]
    ) -> None:
        super().__init__(stage, target)
        self._secrets, self._hidden, self._lock = secrets, hidden, lock
        self._given: dict[str, State] = {}  # the version of each path that the sandbox has
        self._seen: dict[str, Entry | None] = {}  # how it looked there; None: look again
        self._incomplete: set[str] = set()  # folders that hold something which was not sent
        self._last_call: float | None = None
        self._closed = threading.Event()
        super().collect()

    def attach(self, guest: Guest) -> None:
        first = self._guest is None
        super().attach(guest)
        self._given, self._seen = {}, {}
        root, git_file = self.stage.host.root, self.stage.layout.git_file
        try:
            for folder, target in self._targets.items():
                guest.send(root / folder, [], target)
            if git_file:
                guest.send((root / git_file).parent, [".git"], str((root / git_file).parent))
            self.show(compare(self.stage))
        except BaseException:
            self._guest = None
            raise
        if first:
            threading.Thread(target=self._pull_now_and_then, name="hutch-copy", daemon=True).start()

    def after_call(self) -> None:
        self._last_call = time.monotonic()

    def _pull_now_and_then(self) -> None:
        pulled = time.monotonic()
        while not self._closed.wait(QUIET_SECONDS / 2):
            now, called = time.monotonic(), self._last_call
            if (called and pulled < called < now - QUIET_SECONDS) or now - pulled > LATEST_SECONDS:
                pulled = now
                with self._lock, suppress(HutchError, OSError):  # whoever next asks for the changes is told
                    self._pull()

    def collect(self) -> None:
        self._pull()
        self.show(compare(self.stage))

    def show(self, edits: Edits) -> None:
        restage(self.stage, edits, whiteouts=False)
        if self._guest:
            self._push(self._guest)

    def close(self) -> None:
        self._closed.set()
        try:
            self._pull()
        finally:
            super().close()

    def _scan(self, guest: Guest) -> dict[str, Entry]:
        found = {}
        for folder, target in self._targets.items():
            for entry in guest.scan(target):
                check_depth(entry.path)
                if stat.S_ISDIR(entry.mode):
                    entry = Entry(entry.path, entry.mode, 0, 0, 0, 0)
                path = paths.join(folder, entry.path)
                if kind_of(entry.mode) != "special" and not kinds.is_git_lock(path):  # each side keeps its own locks
                    found[path] = entry
        return found

    def _pull(self) -> None:
        """Bring what the sandbox has changed into the stage."""
        if not self._guest:
            return
        stage, started = self.stage, time.time_ns()
        found = self._scan(self._guest)
        changed = {path: entry for path, entry in found.items() if self._seen.get(path) != entry}
        gone = self._seen.keys() - found.keys()
        if not changed and not gone:
            return
        too_large = _beyond_limit(changed)
        changed = {path: entry for path, entry in changed.items() if path not in too_large}
        arrived = self._fetch(self._guest, changed)
        for path in sorted(paths.with_ancestors([*changed, *gone])):
            record = stage.ledger.records.get(path)
            base = record.base if record else self._given.get(path)
            if path in gone:
                self._note_deleted(path, base)
            elif path in found:
                stage.ledger.set(path, Record(base))
        stage.ledger.save()  # bases first: what is in `upper` without one would be taken for an overlay's
        for path in sorted(paths.with_ancestors([*changed, *gone]) & found.keys()):
            entry = found[path]
            if stat.S_ISDIR(entry.mode):
                mode = self._mode_of(path, entry) if path in changed else self._given[path].mode
                stage.put(path, State("folder", mode), Source(arrived, path))
            elif path in changed and (state := arrived.state(path)) and state.kind in ("file", "link"):
                if is_folder(stage.upper.state(path)):
                    stage.upper.remove(path)
                stage.upper.move(Source(arrived, path), path)
                if state.kind == "file":
                    stage.upper.chmod(path, entry.mode & 0o777)
            else:
                continue
            if state := stage.version(path):
                self._given[path] = stage.upper.seal(path, state)
            self._seen[path] = entry if abs(started - entry.ctime_ns) > CLOCK_TICK_NS else None
        stage.scratch.remove(arrived.root.name)
        if too_large:
            raise WorkspaceError(
                f"The sandbox's changes are over {MAX_FETCH_BYTES >> 30} GiB, too large to copy out of it. "
                f"Remove {paths.listed(too_large)} there"
            )

    def _mode_of(self, folder: str, entry: Entry) -> int:
        """A folder that was not sent, such as `build`, keeps the user's mode when the sandbox makes one too."""
        was_sent = folder in self._given or self.stage.ledger.records[folder].base
        theirs = None if was_sent else self.stage.host.state(folder)
        return theirs.mode if theirs and is_folder(theirs) else stat.S_IMODE(entry.mode)

    def _note_deleted(self, path: str, base: State | None) -> None:
        self.stage.upper.remove(path)
        if base:  # what was never sent was not deleted, so neither is its folder
            deleted = path not in self._incomplete
            self.stage.ledger.set(path, Record(base, deleted, covers=deleted))
        else:
            self.stage.ledger.forget(path)
        self._given.pop(path, None)
        del self._seen[path]

    def _fetch(self, guest: Guest, changed: dict[str, Entry]) -> Tree:
        files = [path for path, entry in changed.items() if not stat.S_ISDIR(entry.mode)]
        self.stage.scratch.remove("arrived")
        arrived = Tree(self.stage.scratch.root / "arrived")
        arrived.root.mkdir()
        for folder, inner, target in self._by_folder(files):
            (arrived.root / folder).mkdir(parents=True, exist_ok=True)
            guest.fetch(inner, target, arrived.root / folder)
        return arrived

    def _push(self, guest: Guest) -> None:
        """Make the sandbox's copy the user's folder with the stage laid over it."""
        host, upper = self.stage.host, self.stage.upper
        wanted = self._wanted()
        stale = {
            path for path, state in self._given.items() if path not in wanted or wanted[path][1].kind != state.kind
        }
        for _, inner, target in self._by_folder(path for path in stale if paths.parent(path) not in stale):
            guest.remove(inner, target)
        for path in stale:
            del self._given[path]
            self._seen.pop(path, None)
        fresh = {}
        for path, (tree, state) in wanted.items():
            given = self._given.get(path)
            if given and state.kind == "file" and (given.stamp, given.mode) == (state.stamp, state.mode):
                continue
            if given and tree.matches(path, state, given):
                self._given[path] = state._replace(content=given.content)
            else:
                fresh[path] = tree.seal(path, state)
        # An entry's folders travel with it, so the stage's go last and get their own modes back.
        for path in paths.with_ancestors(fresh) & wanted.keys():
            fresh.setdefault(path, wanted[path][1])
        try:
            for tree in host, upper:
                for folder, inner, target in self._by_folder(path for path in fresh if wanted[path][0] is tree):
                    guest.send(tree.root / folder, inner, target)
        except OSError:  # a file of the user's has just gone, say
            for path, entry in self._scan(guest).items():
                if path in fresh and entry != self._seen.get(path):
                    self._note_unknown(path, entry)
            raise
        found = self._scan(guest) if fresh else {}
        for path in fresh.keys() & found.keys():
            self._note_sent(path, wanted[path][0], fresh[path], found[path])

    def _note_sent(self, path: str, tree: Tree, state: State, entry: Entry) -> None:
        """What is there in place of `state` is the work of the user, if they were changing it, or else of a job."""
        kind = kind_of(entry.mode)
        if kind == state.kind and (kind != "file" or (entry.size, entry.mtime_ns) == (state.size, state.mtime_ns)):
            self._given[path], self._seen[path] = state, entry
        elif (now := tree.state(path)) and now.stamp == state.stamp:
            self._given[path], self._seen[path] = state, None
        else:
            self._note_unknown(path, entry)

    def _note_unknown(self, path: str, entry: Entry) -> None:
        """The sandbox has some version of the user's. That is no change, and the next push replaces it."""
        self._given[path], self._seen[path] = State(kind_of(entry.mode), stat.S_IMODE(entry.mode)), entry

    def _wanted(self) -> dict[str, tuple[Tree, State]]:
        stage, layout = self.stage, self.stage.layout
        selection = select(stage, self._secrets, self._hidden, self._given)
        self._incomplete = {
            folder for path in selection.ignored + selection.withheld for folder in paths.ancestors(path)
        }
        self.notes = [
            f"The sandbox works on a copy of the folder, without {reason}: {paths.listed(map(layout.shown, left), 5)}."
            for reason, left in (
                ("what .gitignore lists", selection.ignored),
                ("secrets and unreadable files", [path for path in selection.withheld if path not in self._hidden]),
            )
            if left
        ]
        covered = {path for path, record in stage.ledger.records.items() if record.covers}
        wanted = {
            path: (stage.host, state)
            for path, state in selection.sent.items()
            if not (covered and paths.within(path, covered))
        }
        wanted |= {path: (stage.upper, state) for path, state in stage.upper.walk("") if path not in layout.frame}
        return wanted


def _beyond_limit(entries: dict[str, Entry]) -> set[str]:
    """The largest entries, without which the rest can come home."""
    by_size = sorted(entries, key=lambda path: entries[path].size)
    totals = itertools.accumulate(entries[path].size for path in by_size)
    return {path for path, total in zip(by_size, totals, strict=True) if total > MAX_FETCH_BYTES}
