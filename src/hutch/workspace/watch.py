"""Learning at the cost of one system call whether anything has changed under some folders."""

import os
import re
import threading
import time
from collections.abc import Container, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from hutch.workspace import inotify, kinds
from hutch.workspace.descriptors import unless_gone

# The user's editor and other computers draw on the same stock of watches and of inotify instances.
SHARE_OF_WATCHES = 1 / 16
SEATS = threading.Semaphore(8)

# On others, such as NFS and FUSE, files can change without this kernel's knowledge.
_LOCAL = {b"bcachefs", b"btrfs", b"ext2", b"ext3", b"ext4", b"f2fs", b"overlay", b"tmpfs", b"xfs", b"zfs"}


class Watch:
    """It is set up in the background, and serves, once complete, until the first change."""

    def __init__(self, roots: list[Path], skipped: Container[str]) -> None:
        self.started = time.monotonic()
        self.took: float | None = None  # seconds, once the set-up is over
        self.is_complete = False
        self._roots, self._skipped = roots, skipped
        self._paths: dict[int, str] = {}
        self._closed = threading.Event()
        threading.Thread(target=self._run, name="hutch watch", daemon=True).start()

    def git_locks(self) -> set[str] | None:
        """Those that have come or gone since the last look, or None if anything else has changed."""
        locks = set()
        for watch, name in self._inotify.events():
            if not kinds.is_git_lock(path := f"{self._paths.get(watch)}/{name}"):
                return None
            locks.add(path)
        return locks

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        with suppress(OSError), ExitStack() as stack:
            if all(map(_is_local, self._roots)) and SEATS.acquire(timeout=0.1):
                stack.callback(SEATS.release)
                self._inotify = stack.enter_context(closing(inotify.Inotify()))
                if self._place():
                    self.is_complete, self.took = True, time.monotonic() - self.started
                    self._closed.wait()
        self.took = self.took or time.monotonic() - self.started

    def _place(self) -> bool:
        most = int(Path("/proc/sys/fs/inotify/max_user_watches").read_bytes()) * SHARE_OF_WATCHES
        for count, path in enumerate(path for root in self._roots for path in self._walk(root)):
            if count >= most or self._closed.is_set():
                return False
            with unless_gone():
                self._paths[self._inotify.watch(path, inotify.ANY_CHANGE | inotify.DONT_FOLLOW)] = path
        return True

    def _walk(self, root: Path) -> Iterator[str]:
        """What needs a watch. A folder comes before it is listed, so that nothing falls between the two."""
        pending, above = [str(root)], len(str(root.parent))
        while pending:
            yield (folder := pending.pop())
            is_edited = not (kinds.bulk_folder(folder[above:]) or kinds.git_folder(folder))
            with unless_gone(), os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        if entry.path not in self._skipped and os.access(entry.path, os.X_OK):
                            pending.append(entry.path)
                    elif is_edited and entry.stat(follow_symlinks=False).st_nlink > 1:
                        yield entry.path  # its folder is not told of a write through another of its names


def _is_local(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        [mount] = re.findall(rb"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{descriptor}").read_bytes())
    finally:
        os.close(descriptor)
    found = re.search(rb"^%b .*? - (\S+)" % mount, Path("/proc/self/mountinfo").read_bytes(), re.MULTILINE)
    return found is not None and found[1] in _LOCAL
