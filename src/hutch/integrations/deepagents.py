"""A sandbox backend for LangChain's deepagents: `create_deep_agent(model, backend=HutchSandbox(pc))`."""

import math
import posixpath
import secrets
from dataclasses import replace
from functools import cached_property

from hutch.async_computer import AsyncComputer
from hutch.computer import Computer
from hutch.errors import ComputerLost, OptionError
from hutch.integrations._extras import needs
from hutch.integrations._shared import RUN_INPUT, with_notice
from hutch.options import text
from hutch.stream.threads import in_thread

with needs("deepagents", extra="deepagents"):
    from deepagents.backends.protocol import (
        ExecuteResponse,
        FileDownloadResponse,
        FileInfo,
        FileUploadResponse,
        GlobResult,
        WriteResult,
    )
    from deepagents.backends.sandbox import BaseSandbox
    from wcmatch.glob import BRACE, globmatch

_ERROR_CODES: dict[type[Exception], str] = {
    FileNotFoundError: "file_not_found",
    PermissionError: "permission_denied",
    IsADirectoryError: "is_directory",
    NotADirectoryError: "invalid_path",
    OptionError: "invalid_path",
}


class NativeHutchSandbox(BaseSandbox):
    """Each command gets a shell of its own: deepagents' file tools are commands too, and run side by side."""

    def __init__(self, computer: Computer | AsyncComputer) -> None:
        self.computer = Computer.of(computer)
        self._id = computer.options.name or f"hutch-{secrets.token_hex(6)}"

    @property
    def id(self) -> str:
        return self._id

    @cached_property
    def _argv(self) -> list[str]:
        return [self.computer.info.shell, "-c", f"{RUN_INPUT} 2>&1"]

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        seconds = math.inf if timeout == 0 else timeout
        try:
            result = self.computer.exec(self._argv, stdin=text("The command", command), timeout=seconds)
        except (OptionError, ComputerLost) as error:
            return ExecuteResponse(str(error), exit_code=1)
        return ExecuteResponse(with_notice(result.output, result), result.exit_code, result.truncated)

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """Unlike the inherited one, it stops the command when it is cancelled."""
        return await in_thread(lambda: self.execute(command, timeout=timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return [self._upload(path, content) for path, content in files]

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return [self._download(path) for path in paths]

    def _upload(self, path: str, content: bytes) -> FileUploadResponse:
        try:
            self.computer.files.write(_absolute(path), content)
        except (OSError, OptionError) as error:
            return FileUploadResponse(path, error=_ERROR_CODES.get(type(error), str(error)))
        return FileUploadResponse(path)

    def _download(self, path: str) -> FileDownloadResponse:
        try:
            return FileDownloadResponse(path, self.computer.files.read(_absolute(path)))
        except (OSError, OptionError) as error:
            return FileDownloadResponse(path, error=_ERROR_CODES.get(type(error), str(error)))


class HutchSandbox(NativeHutchSandbox):
    """Follows LangChain's standard tests for sandboxes in the two methods where deepagents' base class does not."""

    def write(self, file_path: str, content: str) -> WriteResult:
        """Creates a file, and never replaces one."""
        try:
            self.computer.files.stat(_absolute(file_path))
        except (OSError, OptionError):
            return super().write(file_path, content)
        return WriteResult(error=f"{file_path} already exists. Edit it, or delete it and write it again.")

    def glob(self, pattern: str, path: str | None = None) -> GlobResult:
        """Given a folder, it gives paths relative to that, and the subfolders whose names match too."""
        found = super().glob(pattern, path)
        if found.matches is None or path in (None, "", "/"):
            return found
        root = posixpath.join("/", path)
        folders = [
            entry
            for entry in self.ls(root).entries or ()
            if entry.get("is_dir") and globmatch(posixpath.basename(entry["path"]), pattern, flags=BRACE)
        ]
        matches: list[FileInfo] = [
            {**entry, "path": posixpath.relpath(entry["path"], root)} for entry in folders + found.matches
        ]
        return replace(found, matches=matches)

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return await in_thread(lambda: self.write(file_path, content))

    async def aglob(self, pattern: str, path: str | None = None) -> GlobResult:
        return await in_thread(lambda: self.glob(pattern, path))


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise OptionError(f"{path!r} is not an absolute path.")
    return path
