"""Tools that run code and wait for it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from hutch.tools.base import OnOutput, Outcome, Tool
from hutch.tools.render import outcome_of

if TYPE_CHECKING:
    from hutch.async_computer import AsyncComputer
    from hutch.computer import Computer
    from hutch.tools.toolbox import Toolbox


class CodeTool(Tool):
    destructive = True

    def call(self, computer: Computer | AsyncComputer, on_output: OnOutput | None) -> Any:
        """The computer's own answer: a `Result`, or one to await."""
        raise NotImplementedError

    def run(self, box: Toolbox, on_output: OnOutput | None) -> Outcome:
        return outcome_of(self.call(box.computer, on_output))

    async def run_async(self, computer: AsyncComputer, on_output: OnOutput | None) -> Outcome:
        """Saves a server the two thread switches that `run` would cost it."""
        return outcome_of(await self.call(computer, on_output))


class Shell(CodeTool):
    """Run a bash command and get its output and exit status. The shell lasts: its folder and variables carry over.
    Nothing can be typed into the command. Use start_job for a server or anything else that keeps running."""

    name = "shell"

    command: str = Field(min_length=1)

    def call(self, computer: Computer | AsyncComputer, on_output: OnOutput | None) -> Any:
        return computer.shell(self.command, on_output=on_output)


class Python(CodeTool):
    """Run Python as in a notebook: variables last between calls, the last expression's value is shown, and
    matplotlib figures are captured."""

    name = "python"

    code: str = Field(min_length=1)

    def call(self, computer: Computer | AsyncComputer, on_output: OnOutput | None) -> Any:
        return computer.python(self.code, on_output=on_output)
