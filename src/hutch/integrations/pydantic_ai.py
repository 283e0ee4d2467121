"""Pydantic AI: `HutchToolset(pc)` gives an agent hutch's tools, and `HutchWorkspace(pc)` serves `ctx.workspace`."""

import os
import posixpath
import secrets
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, Self

from pydantic_ai import BinaryContent, FunctionToolset, Tool, ToolFailed, ToolReturn
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceCommand,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from hutch.async_computer import AsyncComputer
from hutch.backends import Backend
from hutch.computer import Computer
from hutch.core import named
from hutch.core.files import FileInfo
from hutch.errors import ComputerLost, OptionError, StartError
from hutch.integrations._shared import RUN_INPUT, Tools, TooMuchOutput, exec_uncut, toolbox
from hutch.options import text
from hutch.stream.threads import in_thread
from hutch.tools import Toolbox

PROVIDER = "hutch"

# realpath stops following links at a loop, which only a second pass shows.
_REALPATH = """
import os, sys
real = os.path.realpath(sys.argv[1])
print(os.fsencode(real).hex()) if os.path.realpath(real) == real else sys.exit("its links form a loop")
"""


class HutchToolset(FunctionToolset[Any]):
    def __init__(self, computer: Tools, *, id: str = PROVIDER) -> None:
        box = toolbox(computer)
        super().__init__([_tool(box, name) for name in box.tools], id=id)


def _tool(box: Toolbox, name: str) -> Tool[Any]:
    async def call(**arguments: Any) -> ToolReturn:
        outcome = await in_thread(lambda: box.call(name, arguments))
        if not (outcome.ok or outcome.images):
            raise ToolFailed(outcome.text)
        images = [BinaryContent(image.data, media_type=image.media_type) for image in outcome.images]
        return ToolReturn(outcome.text, content=images or None)

    tool = box.tools[name]
    # Calls share a shell and files, so they run in the order that the model gave.
    return Tool.from_schema(call, name, tool.description(), tool.input_schema(), sequential=True)


class HutchWorkspace:
    """A workspace backend. It never ends its computer, and does not start another in place of one that was removed."""

    def __init__(self, computer: Computer | AsyncComputer) -> None:
        self.computer = AsyncComputer.of(computer)
        self._ref: WorkspaceRef | None = None
        self._id = computer.options.name or f"unnamed-{secrets.token_hex(8)}"
        self._working_dir: str | None = None

    @classmethod
    def attach(cls, ref: WorkspaceRef, backend: str | Backend | None = None) -> Self:
        """The workspace of a named computer that is running, from any process. One in a cluster needs its `backend`."""
        if ref.provider != PROVIDER:
            raise OptionError(f"This workspace belongs to {ref.provider!r}, not to hutch.")
        workspace = cls(AsyncComputer(name=ref.id, backend=backend))
        workspace._ref = ref
        return workspace

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    @asynccontextmanager
    async def _using(self) -> AsyncIterator[AsyncComputer]:
        let_go = self._ref and not self.computer.running
        if let_go and not await in_thread(lambda: named.running(self.computer.options.backend, self._id)):
            raise WorkspaceUnavailableError(f"The computer {self._id!r} is gone.")
        try:
            await self.computer.start()
            self._ref = WorkspaceRef(provider=PROVIDER, id=self._id)
            yield self.computer
        except (ComputerLost, StartError) as error:
            raise WorkspaceUnavailableError(str(error)) from error

    async def working_dir(self) -> str:
        self._working_dir = self._working_dir or await self.realpath(".")
        return self._working_dir

    async def realpath(self, path: str) -> str:
        result = await self.run(["python3", "-ISc", _REALPATH, path])
        if result.exit_code:
            raise OSError(f"{path} cannot be resolved: {result.stderr.strip()}")
        return os.fsdecode(bytes.fromhex(result.stdout))

    async def run(
        self,
        command: WorkspaceCommand,
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("Give a string with shell=True, or a list of arguments without it.")
        argv, stdin = (["/bin/sh", "-c", RUN_INPUT], text("The command", command)) if shell else (command, None)
        async with self._using() as computer:
            limit = computer.options.max_output
            try:
                result = await exec_uncut(computer, argv, limit=limit, timeout=timeout, env=env, stdin=stdin)
            except TooMuchOutput as cut:
                raise WorkspaceOutputLimitError(str(cut), limit=limit, stdout=cut.stdout, stderr=cut.stderr) from None
        if result.timed_out:
            raise WorkspaceTimeoutError(result.notice, stdout=result.stdout, stderr=result.stderr)
        return CommandResult(exit_code=result.exit_code, stdout=result.stdout, stderr=result.stderr)

    async def read_bytes(self, path: str) -> bytes:
        async with self._using() as computer:
            return await computer.files.read(path)

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._using() as computer:
            await computer.files.write(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._using() as computer:
            return _entry(path, await computer.files.stat(path))

    async def list_dir(self, path: str) -> list[FileEntry]:
        entries = []
        async with self._using() as computer:
            for info in await computer.files.list(path):
                child = posixpath.join(path, info.name)
                if info.kind == "link":
                    with suppress(OSError):  # a broken link is listed as itself
                        info = await computer.files.stat(child)
                entries.append(_entry(child, info))
        return entries

    async def make_dir(self, path: str) -> None:
        async with self._using() as computer:
            await computer.files.mkdir(path)

    async def remove(self, path: str) -> None:
        path = posixpath.normpath(path)
        async with self._using() as computer:
            if (await computer.files.stat(path, follow_symlinks=False)).kind == "folder":
                real = await self.realpath(path)
                if posixpath.commonpath([real, await self.working_dir()]) == real:
                    raise ValueError(f"{path} holds the working directory, so it cannot be removed.")
            await computer.files.remove(path, recursive=True)

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except OSError:
            return False
        return True

    async def move(self, src: str, dst: str) -> None:
        await self._place('mv -f -- "$1" "$2"', src, dst)

    async def copy(self, src: str, dst: str) -> None:
        await self._place(
            'cp -RPp -- "$1" "$2.$$" && mv -f -- "$2.$$" "$2" || { rm -rf -- "$2.$$"; exit 1; }', src, dst
        )

    async def _place(self, script: str, src: str, dst: str) -> None:
        """Pydantic AI's own fallback would pass each file through the host, and lose modes and links."""
        await self.make_dir(posixpath.dirname(dst))
        result = await self.run(["/bin/sh", "-c", script, "sh", src, dst])
        if result.exit_code:
            raise OSError(result.stderr.strip())


def _entry(path: str, info: FileInfo) -> FileEntry:
    size = info.size if info.kind == "file" else None
    return FileEntry(name=posixpath.basename(path), path=path, is_dir=info.kind == "folder", size=size)
