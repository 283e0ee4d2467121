"""The public API for asyncio. `hutch.computer` documents each method."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Self, cast

from hutch.computer import BaseComputer, BaseJob, Consent, Paths, listed
from hutch.core import calls, files, jobs, state
from hutch.core.calls import OnBytes, OnOutput, Stdin, Wishes
from hutch.core.files import FileInfo, Skipped
from hutch.core.records import Info, Mark
from hutch.core.session import Session
from hutch.options import StrPath
from hutch.result import Result
from hutch.stream.steps import run_async

if TYPE_CHECKING:
    from hutch.workspace import Applied, Change, Review


class AsyncComputer(BaseComputer):
    """`Computer` for asyncio: the same methods, awaited. Cancelling a call stops its code and keeps the state."""

    async def __aenter__(self) -> Self:
        return await self.start()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def start(self) -> Self:
        await run_async(self._session.ready())
        return self

    async def close(self) -> None:
        await run_async(self._session.close())

    async def destroy(self) -> None:
        await run_async(self._session.destroy())

    async def info(self) -> Info:
        return await run_async(self._session.info())

    @property
    def files(self) -> AsyncFiles:
        return AsyncFiles(self._session)

    async def shell(
        self,
        command: str,
        timeout: float | None = None,
        stdin: Stdin | None = None,
        on_output: OnOutput | None = None,
        on_bytes: OnBytes | None = None,
    ) -> Result:
        return await run_async(calls.shell(self._session, command, Wishes(timeout, stdin, on_output, on_bytes)))

    async def python(
        self,
        code: str,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
        stdin: Stdin | None = None,
        on_bytes: OnBytes | None = None,
    ) -> Result:
        return await run_async(calls.python(self._session, code, Wishes(timeout, stdin, on_output, on_bytes)))

    async def exec(
        self,
        argv: Sequence[StrPath],
        cwd: StrPath | None = None,
        env: Mapping[str, str] | None = None,
        stdin: Stdin | None = None,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
        on_bytes: OnBytes | None = None,
        user: str | int | None = None,
    ) -> Result:
        return await run_async(
            calls.execute(self._session, argv, cwd, env, user, Wishes(timeout, stdin, on_output, on_bytes))
        )

    async def spawn(self, command: str, pty: bool = False) -> AsyncJob:
        return AsyncJob(await run_async(jobs.spawn(self._session, command, pty)))

    async def jobs(self) -> list[AsyncJob]:
        return [AsyncJob(handle) for handle in await run_async(jobs.listing(self._session))]

    async def notice(self) -> str:
        return await run_async(state.notice(self._session))

    async def expose(self, port: int) -> int:
        return await run_async(state.expose(self._session, port))

    async def changes(self) -> list[Change]:
        return cast("list[Change]", await run_async(self._session.serve("changes")))

    async def diff(self, paths: Paths = None) -> str:
        return cast(str, await run_async(self._session.serve("diff", listed(paths))))

    async def review(self, paths: Paths = None, *, patch: bool = False) -> Review:
        return cast("Review", await run_async(self._session.serve("review", listed(paths), patch=patch)))

    async def apply(
        self, paths: Paths = None, *, trust: Consent = (), overwrite: Consent = (), reviewed: Review | None = None
    ) -> Applied:
        applying = self._session.serve("apply", listed(paths), trust=trust, overwrite=overwrite, reviewed=reviewed)
        return cast("Applied", await run_async(applying))

    async def discard(self, paths: Paths = None) -> list[Change]:
        return cast("list[Change]", await run_async(self._session.serve("discard", listed(paths))))

    async def undo(self) -> list[Change]:
        return cast("list[Change]", await run_async(self._session.serve("undo")))

    async def checkpoint(self) -> Mark:
        return cast(Mark, await run_async(self._session.serve("checkpoint")))

    async def rollback(self, mark: Mark) -> None:
        await run_async(state.use_mark(self._session, "rollback", mark))

    async def forget(self, mark: Mark) -> None:
        await run_async(state.use_mark(self._session, "forget", mark))

    async def fork(self) -> AsyncComputer:
        return AsyncComputer._holding(await run_async(state.fork(self._session)))


class AsyncFiles:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def read(self, path: StrPath, *, user: str | int | None = None, limit: int = files.MAX_READ) -> bytes:
        return await run_async(files.read(self._session, path, user, limit))

    async def write(self, path: StrPath, data: str | bytes, *, user: str | int | None = None) -> None:
        await run_async(files.write(self._session, path, data, user))

    async def list(self, path: StrPath = ".") -> builtins.list[FileInfo]:
        return await run_async(files.listing(self._session, path))

    async def stat(self, path: StrPath, follow_symlinks: bool = True) -> FileInfo:
        return await run_async(files.status(self._session, path, follow_symlinks))

    async def mkdir(self, path: StrPath) -> None:
        await run_async(files.mkdir(self._session, path))

    async def remove(self, path: StrPath, recursive: bool = False) -> None:
        await run_async(files.remove(self._session, path, recursive))

    async def upload(self, host_path: StrPath, path: StrPath) -> Skipped:
        return await run_async(files.upload(self._session, host_path, path))

    async def download(self, path: StrPath, host_path: StrPath) -> Skipped:
        return await run_async(files.download(self._session, path, host_path))


class AsyncJob(BaseJob):
    async def read(self, timeout: float | None = 0) -> str:
        return await run_async(self._handle.read(timeout))

    async def read_bytes(self, timeout: float | None = 0) -> bytes:
        return await run_async(self._handle.read_bytes(timeout))

    async def write(self, text: str | bytes, end: bool = False) -> None:
        await run_async(self._handle.write(text, end))

    async def wait(self, timeout: float | None = None) -> int | None:
        return await run_async(self._handle.wait(timeout))

    async def kill(self) -> None:
        await run_async(self._handle.kill())

    async def resize(self, rows: int, columns: int) -> None:
        await run_async(self._handle.resize(rows, columns))
