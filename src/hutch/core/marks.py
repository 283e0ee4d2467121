"""Checkpoints: the guest keeps the shell's and Python's state, and the workspace keeps the files."""

import os
import threading
from typing import TYPE_CHECKING

from hutch.backends.base import Sandbox
from hutch.core.records import Mark
from hutch.errors import HutchError
from hutch.guest import wire
from hutch.options import Options
from hutch.stream.link import PATIENCE, request
from hutch.stream.steps import run

if TYPE_CHECKING:
    from hutch.workspace import LiveWorkspace

MAX_MARKS = 20


class Marks:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._snapshots: dict[int, int | None] = {}

    def make(self, sandbox: Sandbox, workspace: "LiveWorkspace | None", options: Options) -> Mark:
        number = int.from_bytes(os.urandom(7))
        asked = request("marks.checkpoint", mark=number, copy_folder=not options.workdir, timeout=options.timeout)
        with self._lock:
            while len(self._snapshots) >= MAX_MARKS:
                self._forget(next(iter(self._snapshots)), sandbox, workspace)
            with sandbox.link.open(asked) as channel:
                threads, shared, processes = run(channel.reply((int, int, int), options.timeout + PATIENCE))
            self._snapshots[number] = None
            try:
                self._snapshots[number] = workspace.snapshot() if workspace else None
            except BaseException:
                self._forget(number, sandbox, workspace)
                raise
        not_kept = {
            f"Python's other threads ({threads}) will be gone after a rollback.": threads,
            f"Python's shared memory and nameless files ({shared}), such as SQLite's, are not rolled back.": shared,
            f"Background processes ({processes}) are not saved, and a rollback leaves them as they are.": processes,
            "The folder is live, so a rollback leaves its files as they are.": options.live,
        }
        return Mark(number, tuple(sentence for sentence, applies in not_kept.items() if applies))

    def go_back(self, mark: Mark, sandbox: Sandbox, workspace: "LiveWorkspace | None", options: Options) -> None:
        with self._lock:
            if mark.id not in self._snapshots:
                raise HutchError(
                    f"This mark is lost: it is another computer's, it is not among the latest {MAX_MARKS}, "
                    "or the computer has restarted since it was made."
                )
            with sandbox.link.open(request("marks.rollback", mark=mark.id, timeout=options.timeout)) as channel:
                run(channel.receive(wire.EOF, timeout=options.timeout + PATIENCE))
                if workspace and (snapshot := self._snapshots[mark.id]) is not None:
                    workspace.restore(snapshot)
                channel.post(wire.EOF)
                run(channel.reply())

    def forget(self, mark: Mark, sandbox: Sandbox, workspace: "LiveWorkspace | None") -> None:
        with self._lock:
            if mark.id in self._snapshots:
                self._forget(mark.id, sandbox, workspace)

    def _forget(self, number: int, sandbox: Sandbox | None, workspace: "LiveWorkspace | None") -> None:
        snapshot = self._snapshots.pop(number)
        if workspace and snapshot is not None:
            workspace.forget(snapshot)
        if sandbox:
            with sandbox.link.open(request("marks.forget", mark=number)) as channel:
                run(channel.reply())

    def forget_all(self, workspace: "LiveWorkspace | None") -> None:
        """For when the sandbox is gone."""
        with self._lock:
            for number in list(self._snapshots):
                self._forget(number, None, workspace)
