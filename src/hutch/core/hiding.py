"""Credentials under the folders that a sandbox sees directly: `read` paths and a live workdir.

A mask is a mount, and the kernel drops a mount when the host replaces the file beneath it, as editors do on saving.
So each hidden file is watched. A staged folder needs none of this, since there the mask lies on the overlay.
"""

import os
from contextlib import suppress
from pathlib import Path

from hutch.backends.base import Sandbox
from hutch.options import Options

_HANDLE = getattr(os, "O_PATH", os.O_RDONLY | os.O_NONBLOCK) | os.O_NOFOLLOW


class Hiding:
    def __init__(self) -> None:
        # Holding a file open keeps its replacement from getting the same inode number.
        self._handles: dict[Path, int] = {}

    def search(self, options: Options, isolated: bool) -> list[Path]:
        """What the next sandbox must mask."""
        self.close()
        roots = [*options.read, *([options.workdir] if options.workdir and options.live and isolated else [])]
        if not roots:
            return []
        from hutch.workspace import hidden_paths

        found = [path for root in roots for path in hidden_paths(root, options.hide, options.reveal)]
        for path in found:
            self._watch(path)
        return found

    def uncovered(self, sandbox: Sandbox) -> Path | None:
        """Masks again what the host has replaced, and returns a path for which the sandbox cannot."""
        for path, handle in list(self._handles.items()):
            with suppress(OSError):  # It is gone for now.
                if not os.path.samestat(os.lstat(path), os.fstat(handle)):
                    if not sandbox.mask(path):
                        return path
                    self._watch(path)
        return None

    def close(self) -> None:
        while self._handles:
            os.close(self._handles.popitem()[1])

    def _watch(self, path: Path) -> None:
        with suppress(FileNotFoundError, PermissionError):
            handle = os.open(path, _HANDLE)
            if (kept := self._handles.setdefault(path, handle)) != handle:
                os.dup2(handle, kept, inheritable=False)  # Another thread may be looking at that number.
                os.close(handle)
