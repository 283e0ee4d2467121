"""A sandbox provider for Inspect, which finds it by entry point: `Task(..., sandbox="hutch")`."""

import errno
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal, overload

from pydantic import BaseModel

from hutch import backends
from hutch.async_computer import AsyncComputer
from hutch.backends.container import ContainerBackend
from hutch.errors import ComputerLost, OptionError, UserUnavailable
from hutch.integrations._extras import needs
from hutch.integrations._shared import TooMuchOutput, exec_uncut
from hutch.stream.threads import in_thread

with needs("inspect-ai", extra="inspect"):
    import anyio
    from inspect_ai.util import (
        ExecResult,
        OutputLimitExceededError,
        SandboxEnvironment,
        SandboxEnvironmentConfigType,
        SandboxEnvironmentLimits,
        SandboxTimeoutError,
        SandboxUnavailableError,
        SandboxUserUnsupportedError,
        is_compose_yaml,
        is_dockerfile,
        sandboxenv,
    )


class HutchConfig(BaseModel, frozen=True, extra="forbid"):
    """The options of each sample's computer, as `Computer` takes them. Inspect writes them to its log."""

    backend: str | None = None
    image: str | None = None
    dockerfile: str | None = None
    runtime: str | None = None
    requirements: tuple[str, ...] | str | None = None
    env: dict[str, str] | None = None
    read: tuple[str, ...] | None = None
    network: bool | tuple[str, ...] | str | None = None
    memory: int | str | None = None
    cpus: float | None = None
    processes: int | None = None
    user: str | None = None
    """Who runs the calls that name no user, and owns /workspace."""

    def __hash__(self) -> int:
        return hash(self.model_dump_json(exclude={"env"}))


def _settings(config: SandboxEnvironmentConfigType | None) -> HutchConfig:
    if config is None or isinstance(config, HutchConfig):
        return config or HutchConfig()
    if isinstance(config, str) and not is_compose_yaml(config):
        return HutchConfig(dockerfile=config) if is_dockerfile(config) else HutchConfig(image=config)
    raise OptionError("The hutch sandbox takes a HutchConfig, a Dockerfile or an image. It does not run Compose files.")


@sandboxenv(name="hutch")
class HutchSandboxEnvironment(SandboxEnvironment):
    def __init__(self, computer: AsyncComputer, user: str | None = None) -> None:
        super().__init__()
        self.computer = computer
        self._user = user
        self._cwd = computer.options.folder

    @classmethod
    def config_files(cls) -> list[str]:
        # Compose files are claimed only to be refused: to ignore one would run the task in the wrong environment.
        return ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> HutchConfig:
        return HutchConfig(**config)

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        settings = _settings(config)
        sandbox = cls(AsyncComputer(**settings.model_dump(exclude={"user"})), settings.user)
        try:
            await sandbox._prepare(settings)
        except BaseException:
            await cls.sample_cleanup(task_name, config, {"default": sandbox}, interrupted=True)
            raise
        return {"default": sandbox}

    async def _prepare(self, settings: HutchConfig) -> None:
        backend = backends.load((await self.computer.info()).backend)
        if self._user:
            result = await self.exec(["chown", "--", self._user, "."], user="root")
            if not result.success:
                raise OptionError(f"{self._cwd} cannot be given to {self._user!r}: {result.stderr}")
        # A task that brings its own image expects to start where that image says.
        if (settings.image or settings.dockerfile) and isinstance(backend, ContainerBackend):
            folder = await in_thread(lambda: backend.image_folder(self.computer.options))
            self._cwd = self._cwd if folder in ("", "/") else folder

    def _resolve(self, path: str | None) -> str:
        return posixpath.join(self._cwd, path) if path else self._cwd

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        with anyio.CancelScope(shield=True):
            for environment in environments.values():
                await environment.as_type(cls).computer.close()

    def default_polling_interval(self) -> float:
        return 0.2

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        """A command that timed out is never run again, whatever `timeout_retry` says."""
        limit, user = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE, user or self._user
        with _inspect_errors():
            result = await exec_uncut(
                self.computer,
                cmd,
                limit=limit,
                timeout=timeout,
                env=env,
                cwd=self._resolve(cwd),
                stdin=input,
                user=user,
            )
        if result.timed_out:
            raise SandboxTimeoutError(result.notice, result.output, reason="command")
        if result.exit_code == 126 and result.stderr == f"hutch: {cmd[0]}: Permission denied\n":
            raise PermissionError(errno.EACCES, "Permission denied", cmd[0])
        return ExecResult(result.ok, result.exit_code, result.stdout, result.stderr)

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        with _inspect_errors():
            await self.computer.files.write(self._resolve(file), contents, user=user or self._user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        limit = SandboxEnvironmentLimits.MAX_READ_FILE_SIZE
        try:
            with _inspect_errors():
                data = await self.computer.files.read(self._resolve(file), user=user or self._user, limit=limit)
        except OSError as error:
            if error.errno == errno.EFBIG:
                raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from None
            raise
        return data.decode() if text else data


@contextmanager
def _inspect_errors() -> Iterator[None]:
    try:
        yield
    except TooMuchOutput as cut:
        raise OutputLimitExceededError(
            SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE_STR, cut.stdout + cut.stderr
        ) from None
    except OptionError as error:
        if "NUL" in str(error):  # Inspect hands these words back to the model, and fails the sample at any others
            raise OptionError(f"embedded null byte: {error}") from None
        raise
    except UserUnavailable as error:
        raise SandboxUserUnsupportedError(str(error)) from error
    except ComputerLost as error:
        raise SandboxUnavailableError(str(error)) from error
