"""A stage: the folder in hutch's state where one set of changes waits.

stage.json    which folder and which computer it belongs to
ledger.jsonl  the paths that the sandbox has taken over, with their bases
upper/        the sandbox's version of those paths
modes.json    while `upper` is rewritten, the modes that its folders should have
scratch/      what is of use only while the stage is claimed
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hutch import home
from hutch.workspace import gitindex, store
from hutch.workspace.layout import Layout
from hutch.workspace.ledger import Ledger
from hutch.workspace.state import State, is_folder
from hutch.workspace.tree import Source, Tree


class Stage:
    def __init__(self, folder: Path, lock: int | None, about: dict[str, Any] | None = None) -> None:
        """Without the lock, which another computer or process then holds, a stage is only read."""
        self.folder = folder
        self._lock = lock
        try:
            about = about or store.load(folder / "stage.json")
            self.name: str | None = about["name"]
            self.layout = Layout.load(about["layout"])
            self.ledger = Ledger(folder / "ledger.jsonl", about["created_ns"])
        except BaseException:
            self.release()
            raise
        self.owner: tuple[int, int] = tuple(about["owner"])
        self.host = Tree(self.layout.root, self.owner)
        self.upper = Tree(folder / "upper", self.owner)
        self.scratch = Tree(folder / "scratch", self.owner)
        self._modes = folder / "modes.json"
        if self.claimed and self._modes.exists():
            for path, mode in store.load(self._modes)["modes"].items():
                if is_folder(self.upper.state(path)):
                    self.upper.chmod(path, mode)
            self._modes.unlink()

    @classmethod
    def create(cls, layout: Layout, name: str | None) -> "Stage":
        found = layout.workdir.stat()
        folder = _stages() / f"{store.key(layout.workdir)[:8]}{os.urandom(4).hex()}"
        folder.mkdir(0o700)
        lock = _claim(folder)
        os.mkdir(f"{folder}/upper")
        os.mkdir(f"{folder}/scratch")
        owner = found.st_uid, found.st_gid
        about: dict[str, Any] = {"name": name, "layout": layout.dump(), "owner": owner, "created_ns": time.time_ns()}
        store.save(folder / "stage.json", **about)
        return cls(folder, lock, about)

    @property
    def claimed(self) -> bool:
        return self._lock is not None

    def release(self) -> None:
        if self._lock is not None:
            fcntl.flock(self._lock, fcntl.LOCK_UN)  # a forked child may hold the descriptor too
            os.close(self._lock)
            self._lock = None

    def destroy(self) -> None:
        (self.folder / "stage.json").unlink(missing_ok=True)
        Tree(self.folder.parent).remove(self.folder.name)
        self.release()

    @contextmanager
    def rewriting(self, new_modes: dict[str, int]) -> Iterator[None]:
        """A folder has a mode of hutch's while it is made or written in. After a crash, that must not be a change."""
        holders = (path for path in self.ledger.records if os.geteuid() and self.ledger.children(path))
        states = ((path, self.upper.state(path)) for path in holders)
        read_only = {path: state.mode for path, state in states if state and state.mode & 0o700 != 0o700}
        if modes := read_only | new_modes:
            store.save(self._modes, modes=modes)
        try:
            yield
        finally:
            self._modes.unlink(missing_ok=True)

    def clear_scratch(self) -> None:
        for name in os.listdir(self.scratch.root):
            self.scratch.remove(name)

    def version(self, path: str) -> State | None:
        """The sandbox's version of a path that it has taken over. Pipes, sockets and devices count as nothing."""
        state = self.upper.state(path)
        return state if state and state.kind != "special" else None

    def put(self, path: str, state: State, source: Source, in_place: bool = False) -> None:
        """Make `state` the sandbox's version of `path`. Done in place, it reaches those who hold the file open."""
        now = self.upper.state(path)
        same_kind = now is not None and now.kind == state.kind
        if same_kind and state.kind == "folder":
            self.upper.chmod(path, state.mode)
        elif same_kind and state.kind == "file" and in_place:
            self.upper.overwrite(path, state, source)
        elif state.kind == "folder":
            self.upper.remove(path)
            self.upper.create(path, state, source)
        else:  # by way of a draft, so that a full disk leaves no half of a file to be taken for a change
            self.scratch.remove("draft")
            self.scratch.create("draft", state, source)
            if not same_kind:
                self.upper.remove(path)
            self.upper.move(Source(self.scratch, "draft"), path)
        if path == self.layout.partial_index:
            self.excuse_the_rest()

    def excuse_the_rest(self) -> None:
        """In a subfolder the sandbox sees only a part of the work tree. Keep git from taking the rest for deleted."""
        if path := self.layout.partial_index:
            prefix, index = os.fsencode(self.layout.prefix), self.upper.read_index(path)
            marked = gitindex.assume_unchanged(index, lambda name, was: was or not name.startswith(prefix))
            if marked != index:
                self.upper.write(path, marked)

    def export(self, path: str, state: State) -> Source:
        """Where to read the sandbox's version of `path` as the user is to get it."""
        source = Source(self.upper, path)
        if path != self.layout.partial_index or state.kind != "file":
            return source
        prefix = os.fsencode(self.layout.prefix)
        theirs = gitindex.assumed_unchanged(self.host.read_index(path))
        index = gitindex.assume_unchanged(
            self.upper.read_index(path), lambda name, was: was if name.startswith(prefix) else name in theirs
        )
        self.scratch.remove("index")
        self.scratch.create("index", state, source)
        self.scratch.write("index", index)
        return Source(self.scratch, "index")


def stages(workdir: Path | None = None) -> Iterator[Stage]:
    """The stages of one folder or of all, the latest first. The caller releases each."""
    prefix = store.key(workdir)[:8] if workdir else ""
    folders = [file.parent for file in _stages().glob(f"{prefix}*/stage.json")]
    for folder in sorted(folders, key=updated, reverse=True):
        try:
            stage = Stage(folder, _claim(folder))
        except FileNotFoundError:  # it was removed meanwhile
            continue
        if workdir in (None, stage.layout.workdir):
            yield stage
        else:
            stage.release()


def updated(folder: Path) -> float:
    """When the stage in `folder` last changed."""
    for name in ("ledger.jsonl", "stage.json"):
        with suppress(FileNotFoundError):
            return (folder / name).stat().st_mtime
    return 0


def _stages() -> Path:
    return home.state_dir("stages")


def _claim(folder: Path) -> int | None:
    lock = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        return None
    return lock
