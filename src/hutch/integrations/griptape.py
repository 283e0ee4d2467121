"""A drop-in for Griptape's `ComputerTool`: change the import, and nothing else."""

from __future__ import annotations

import json
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from hutch.backends.container import DockerBackend
from hutch.computer import Computer
from hutch.errors import HutchError, OptionError
from hutch.integrations._extras import needs
from hutch.options import StrPath
from hutch.result import Result
from hutch.tools.render import LONGEST, outcome_of, shorten

with needs("griptape", extra="griptape"):
    from attrs import define, field
    from griptape.artifacts import BaseArtifact, ErrorArtifact, TextArtifact
    from griptape.tools import BaseTool
    from griptape.utils.decorators import activity
    from schema import Literal, Schema


@define(kw_only=True)
class ComputerTool(BaseTool):
    local_workdir: StrPath | None = None
    container_workdir: str = "/griptape"
    env_vars: dict[str, Any] = field(factory=dict, repr=False)
    dockerfile_path: StrPath | None = None
    requirements_txt_path: StrPath | None = None
    docker_client: Any = None
    computer_options: dict[str, Any] = field(factory=dict, repr=False)
    """Any other options of `Computer`, such as `network` or `timeout`."""
    computer: Computer = field(init=False, eq=False)
    _scratch: tempfile.TemporaryDirectory[str] = field(init=False, factory=tempfile.TemporaryDirectory, repr=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        self.local_workdir = self.local_workdir or os.path.join(self._scratch.name, "work")
        Path(self.local_workdir).expanduser().mkdir(parents=True, exist_ok=True)
        options = {
            "live": True,
            "mount_at": self.container_workdir,
            "env": {name: str(value) for name, value in self.env_vars.items() if value is not None},
            "network": ["*"],
            "backend": self.docker_client and _engine_of(self.docker_client),
            **self._software(),
        }
        self.computer = Computer(self.local_workdir, **options | self.computer_options)

    def _software(self) -> dict[str, Any]:
        if self.dockerfile_path is None:
            return {"requirements": self.requirements_txt_path}
        # Griptape builds from these two files alone, wherever they are, and leaves installing to the Dockerfile.
        context = Path(self._scratch.name, "build")
        context.mkdir()
        (context / "requirements.txt").touch()
        try:
            if self.requirements_txt_path:
                shutil.copy(self.requirements_txt_path, context)
            return {"dockerfile": shutil.copy(self.dockerfile_path, context / "Dockerfile")}
        except OSError as error:
            raise OptionError(f"{error.filename} cannot be read: {error.strerror}.") from None

    def dependencies(self) -> list[str]:
        """The requirements, for the model to read. Options are left out, since an index's address may hold a key."""
        if self.requirements_txt_path is None:
            return []
        data = Path(self.requirements_txt_path).read_bytes()
        lines = data.decode(json.detect_encoding(data), "replace").splitlines()
        return [name for line in lines if (name := re.split(r"[@#]", line)[0].strip()) and not re.search("^-|:", name)]

    @activity(  # type: ignore[untyped-decorator]
        config={
            "description": "Saves Python code as a file in the working folder and runs it. Only what it prints is "
            "returned.{% if _self.dependencies() %} Installed: {{ _self.dependencies() | join(', ') }}.{% endif %}",
            "schema": Schema(
                {
                    Literal("code", description="The Python program"): str,
                    Literal("filename", description="The file to save it as, such as main.py"): str,
                }
            ),
        }
    )
    def execute_code(self, params: dict[str, Any]) -> BaseArtifact:
        return self.execute_code_in_container(params["values"]["filename"], params["values"]["code"])

    @activity(  # type: ignore[untyped-decorator]
        config={
            "description": "Runs a command in a Linux shell, whose folder and variables last between commands.",
            "schema": Schema({Literal("command", description="The command line"): str}),
        }
    )
    def execute_command(self, params: dict[str, Any]) -> BaseArtifact:
        return self.execute_command_in_container(params["values"]["command"])

    def execute_command_in_container(self, command: str) -> BaseArtifact:
        return self._artifact(lambda: self.computer.shell(command))

    def execute_code_in_container(self, filename: str, code: str) -> BaseArtifact:
        folder = self.computer.options.folder
        path = posixpath.normpath(posixpath.join(folder, filename))
        if not path.startswith(f"{folder}/"):
            return ErrorArtifact(f"Nothing was run: filename must name a file inside {folder}.")

        def save_and_run() -> Result:
            self.computer.files.write(path, code)
            return self.computer.exec(["python3", path])

        return self._artifact(save_and_run)

    def _artifact(self, call: Callable[[], Result]) -> BaseArtifact:
        try:
            result = call()
        except (HutchError, OSError) as error:
            return ErrorArtifact(str(error), exception=error)
        if self.off_prompt and not result.ok:  # Griptape shows the model every error, so stdout must stay out of it
            result = result._replace(output=result.stderr)
        outcome = outcome_of(result)
        if not (self.off_prompt and result.ok):  # it goes to the model, and not to task memory
            outcome = replace(outcome, output=shorten(outcome.output, LONGEST))
        if not result.ok:
            return ErrorArtifact(outcome.text)
        # Other tools take the output from task memory as data, so a status is added only when there is news in it.
        return TextArtifact(outcome.output if outcome.output and not result.notice else outcome.text)


def _engine_of(client: Any) -> DockerBackend:
    """A client of the `docker` package keeps the address of a socket or an SSH host only in its transport."""
    url = client.api.base_url
    transport = client.api.get_adapter(url)
    if hasattr(transport, "socket_path"):
        return DockerBackend(address=f"unix://{transport.socket_path}")
    if hasattr(transport, "ssh_host"):
        return DockerBackend(address=f"ssh://{transport.ssh_host}")
    return DockerBackend(address=f"tcp://{url.partition('://')[2]}")
