"""The public, blocking API. Each method hands its work to `hutch.core`, which `AsyncComputer` shares."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Self, cast

from hutch.core import calls, files, jobs, state
from hutch.core.calls import OnBytes, OnOutput, Stdin, Wishes
from hutch.core.files import FileInfo, Skipped
from hutch.core.records import Info, Mark
from hutch.core.session import Session
from hutch.errors import OptionError
from hutch.options import Options, StrPath
from hutch.result import Result
from hutch.stream.steps import run

if TYPE_CHECKING:
    from hutch.backends import Backend
    from hutch.workspace import Applied, Change, Review

Paths = Iterable[StrPath] | None
Consent = Iterable[str] | bool


class BaseComputer:
    def __init__(
        self,
        workdir: StrPath | None = None,
        *,
        live: bool | None = None,
        mount_at: StrPath | None = None,
        staging: Literal["overlay", "copy"] | None = None,
        resume: bool | str | None = None,
        backend: str | Backend | None = None,
        image: str | None = None,
        dockerfile: StrPath | None = None,
        runtime: str | None = None,
        requirements: Iterable[str] | StrPath | None = None,
        env: Mapping[str, str] | None = None,
        read: Iterable[StrPath] | None = None,
        hide: Iterable[StrPath] | None = None,
        reveal: Iterable[StrPath] | None = None,
        network: bool | Iterable[str] | None = None,
        memory: int | float | str | None = None,
        cpus: float | None = None,
        processes: int | float | None = None,
        scratch: int | str | None = None,
        max_output: int | str | None = None,
        timeout: float | None = None,
        name: str | None = None,
        lasting: bool | None = None,
        idle_timeout: float | None = None,
        on_new_host: Callable[[str, int], bool] | None = None,
        on_progress: Callable[[str], object] | None = None,
    ) -> None:
        """Checks the options and starts nothing. None leaves an option unset; docs/computer.md has the defaults."""
        given = {key: value for key, value in locals().items() if key != "self"}
        self._session = Session(Options.parse(**given))

    @classmethod
    def _holding(cls, session: Session) -> Self:
        computer = cls.__new__(cls)
        computer._session = session
        return computer

    @classmethod
    def of(cls, computer: BaseComputer) -> Self:
        """The same computer behind this class's API, as in `AsyncComputer.of(pc)`. Closing either closes both."""
        if not isinstance(computer, BaseComputer):
            raise OptionError(f"A hutch Computer is needed here, not {type(computer).__name__}.")
        return cls._holding(computer._session)

    @property
    def options(self) -> Options:
        """The checked options. Once the computer has started, they include what was inherited by attaching."""
        return self._session.site.options

    @property
    def running(self) -> bool:
        """False before the start, and after the computer was closed, lost or removed for being idle."""
        return self._session.site.running

    def __repr__(self) -> str:
        options = self.options
        shown = {"name": options.name, "workdir": options.workdir and str(options.workdir), "backend": options.backend}
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in shown.items() if value)})"


class Computer(BaseComputer):
    """A sandbox with a lasting shell and Python interpreter. It is safe to share between threads.

    Code that fails gives a `Result`, file calls raise `OSError`, and everything else raises `HutchError`.
    """

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> Self:
        """Starts the computer now. The first call would do so too."""
        run(self._session.ready())
        return self

    def close(self) -> None:
        """Ends an unnamed computer, or lets go of a named one. Changes that were not applied keep waiting."""
        run(self._session.close())

    def destroy(self) -> None:
        """Ends the computer, named or not. Changes that were not applied keep waiting."""
        run(self._session.destroy())

    @property
    def info(self) -> Info:
        return run(self._session.info())

    @property
    def files(self) -> Files:
        return Files(self._session)

    def shell(
        self,
        command: str,
        timeout: float | None = None,
        stdin: Stdin | None = None,
        on_output: OnOutput | None = None,
        on_bytes: OnBytes | None = None,
    ) -> Result:
        """Runs a command in the lasting shell.

        `on_output` gets all text as it arrives, and "stdout" or "stderr" too if it takes a second argument.
        `on_bytes` gets the same, undecoded. Ctrl-C, or an exception in either, stops the command.
        """
        return run(calls.shell(self._session, command, Wishes(timeout, stdin, on_output, on_bytes)))

    def python(
        self,
        code: str,
        timeout: float | None = None,
        on_output: OnOutput | None = None,
        stdin: Stdin | None = None,
        on_bytes: OnBytes | None = None,
    ) -> Result:
        """Runs code in the lasting interpreter, as a notebook runs a cell."""
        return run(calls.python(self._session, code, Wishes(timeout, stdin, on_output, on_bytes)))

    def exec(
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
        """Runs one program, with no shell and none of its state, beside any other call.

        Only a container whose own user is root can act as another `user`. Others raise `UserUnavailable`.
        """
        return run(calls.execute(self._session, argv, cwd, env, user, Wishes(timeout, stdin, on_output, on_bytes)))

    def spawn(self, command: str, pty: bool = False) -> Job:
        """Starts a command in the background, in the shell's folder and with its exported variables."""
        return Job(run(jobs.spawn(self._session, command, pty)))

    def jobs(self) -> list[Job]:
        return [Job(handle) for handle in run(jobs.listing(self._session))]

    def notice(self) -> str:
        """Takes what the next `Result.notice` would say of earlier events, for those who use only files or jobs."""
        return run(state.notice(self._session))

    def expose(self, port: int) -> int:
        """Brings a port of the sandbox to the host's loopback, and returns its number there."""
        return run(state.expose(self._session, port))

    def changes(self) -> list[Change]:
        """What waits to be applied to the folder."""
        return cast("list[Change]", run(self._session.serve("changes")))

    def diff(self, paths: Paths = None) -> str:
        """The waiting changes, as a patch that `git apply` takes."""
        return cast(str, run(self._session.serve("diff", listed(paths))))

    def review(self, paths: Paths = None, *, patch: bool = False) -> Review:
        """The waiting changes as they are now, for someone to decide on. Give it to `apply` along with their yes."""
        return cast("Review", run(self._session.serve("review", listed(paths), patch=patch)))

    def apply(
        self, paths: Paths = None, *, trust: Consent = (), overwrite: Consent = (), reviewed: Review | None = None
    ) -> Applied:
        """Writes waiting changes to the folder, all or nothing.

        A change that would later run on the host unasked is held back unless it is in `trust` or `paths`. One to a
        file that the user changed too raises, unless it is in `overwrite`. So does any difference from `reviewed`.
        """
        applying = self._session.serve("apply", listed(paths), trust=trust, overwrite=overwrite, reviewed=reviewed)
        return cast("Applied", run(applying))

    def discard(self, paths: Paths = None) -> list[Change]:
        return cast("list[Change]", run(self._session.serve("discard", listed(paths))))

    def undo(self) -> list[Change]:
        """Takes back the folder's last apply, and puts its changes among those waiting."""
        return cast("list[Change]", run(self._session.serve("undo")))

    def checkpoint(self) -> Mark:
        """Saves the folder, the shell's state and Python's variables. The mark says what it could not keep."""
        return cast(Mark, run(self._session.serve("checkpoint")))

    def rollback(self, mark: Mark) -> None:
        run(state.use_mark(self._session, "rollback", mark))

    def forget(self, mark: Mark) -> None:
        """Frees what a mark holds."""
        run(state.use_mark(self._session, "forget", mark))

    def fork(self) -> Computer:
        """An independent, unnamed computer with the same folder, installed packages and shell variables."""
        return Computer._holding(run(state.fork(self._session)))


def listed(paths: Paths) -> list[StrPath] | None:
    return None if paths is None else [paths] if isinstance(paths, str) or not isinstance(paths, Iterable) else [*paths]


class Files:
    """The sandbox's files. A relative path starts at the folder, wherever the shell has gone."""

    def __init__(self, session: Session) -> None:
        self._session = session

    def read(self, path: StrPath, *, user: str | int | None = None, limit: int = files.MAX_READ) -> bytes:
        """A file of more than `limit` bytes raises an `OSError` with `EFBIG`. `user` is as for `exec`."""
        return run(files.read(self._session, path, user, limit))

    def write(self, path: StrPath, data: str | bytes, *, user: str | int | None = None) -> None:
        """Makes missing folders, and keeps an existing file's mode."""
        run(files.write(self._session, path, data, user))

    def list(self, path: StrPath = ".") -> builtins.list[FileInfo]:
        return run(files.listing(self._session, path))

    def stat(self, path: StrPath, follow_symlinks: bool = True) -> FileInfo:
        return run(files.status(self._session, path, follow_symlinks))

    def mkdir(self, path: StrPath) -> None:
        """Makes a folder and its parents, if they are not there."""
        run(files.mkdir(self._session, path))

    def remove(self, path: StrPath, recursive: bool = False) -> None:
        run(files.remove(self._session, path, recursive))

    def upload(self, host_path: StrPath, path: StrPath) -> Skipped:
        """Copies a file or a folder in, and returns what was skipped: FIFOs, sockets and devices."""
        return run(files.upload(self._session, host_path, path))

    def download(self, path: StrPath, host_path: StrPath) -> Skipped:
        """Copies a file or a folder out. Links that lead out of it are skipped too."""
        return run(files.download(self._session, path, host_path))


class BaseJob:
    def __init__(self, handle: jobs.JobHandle) -> None:
        self._handle = handle
        self.id = handle.id
        self.command = handle.command
        self.pty = handle.pty

    @property
    def exit_code(self) -> int | None:
        """None if the job was running when it was last read, waited for or listed."""
        return self._handle.exit_code

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id}, command={self.command!r}, exit_code={self.exit_code})"


class Job(BaseJob):
    """A command that runs in the background. Its stdout and stderr are one stream."""

    def read(self, timeout: float | None = 0) -> str:
        """The output since the last read, after waiting up to `timeout` for some. None waits without limit."""
        return run(self._handle.read(timeout))

    def read_bytes(self, timeout: float | None = 0) -> bytes:
        return run(self._handle.read_bytes(timeout))

    def write(self, text: str | bytes, end: bool = False) -> None:
        """Sends input. With `end`, the job then sees the end of it."""
        run(self._handle.write(text, end))

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit status, or None if the job is still running after `timeout`."""
        return run(self._handle.wait(timeout))

    def kill(self) -> None:
        """Ends the job and every process that it started."""
        run(self._handle.kill())

    def resize(self, rows: int, columns: int) -> None:
        run(self._handle.resize(rows, columns))
