"""The tools of one computer."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from hutch.errors import HutchError, StartError
from hutch.tools import code, files, jobs, recall
from hutch.tools.base import Call, OnOutput, Outcome, Tool, ToolError
from hutch.tools.images import fit_images
from hutch.tools.memory import TaskMemory
from hutch.tools.render import shorten

if TYPE_CHECKING:
    from hutch.computer import Computer

SHOWN = 16_000

TOOLS: tuple[type[Tool], ...] = (
    code.Shell,
    code.Python,
    files.ReadFile,
    files.WriteFile,
    files.EditFile,
    jobs.StartJob,
    jobs.ReadJob,
    jobs.WriteJob,
    jobs.StopJob,
    recall.SearchMemory,
    recall.ReadMemory,
    recall.SaveMemory,
)
_READER_TOOLS = (recall.AskMemory, recall.SummarizeMemory)


class Toolbox:
    """Checks a model's calls, carries them out, and decides how much of each outcome the model reads.

    A model reads at most `shown` characters of an output, and with `off_prompt` none. `reader` answers its
    questions about the rest.
    """

    def __init__(
        self,
        computer: Computer,
        memory: TaskMemory | None = None,
        *,
        off_prompt: bool = False,
        reader: recall.Reader | None = None,
        shown: int = SHOWN,
    ) -> None:
        self.computer = computer
        self.memory = memory or TaskMemory()
        self.off_prompt = off_prompt
        self.reader = reader
        self.shown = shown
        offered = TOOLS + (_READER_TOOLS if reader else ())
        self.tools = {tool.name: tool for tool in offered if not (off_prompt and tool.quotes_memory)}

    def call(self, name: str, arguments: str | Mapping[str, Any] | None, on_output: OnOutput | None = None) -> Outcome:
        """Check, run and present a call. A mistake of the model's is an outcome, not an exception."""
        try:
            tool = self.check(Call.parse(name, arguments))
        except ToolError as error:
            return Outcome(str(error), ok=False)
        return self.present(tool, fit_images(self.run(tool, on_output), self.computer))

    def check(self, call: Call) -> Tool:
        if call.tool not in self.tools:
            raise ToolError(f"Nothing was run: there is no tool {call.tool!r}. The tools are: {', '.join(self.tools)}.")
        return self.tools[call.tool].checked(call)

    def run(self, tool: Tool, on_output: OnOutput | None = None) -> Outcome:
        """The whole outcome, which `present` makes fit for a model."""
        try:
            outcome = tool.run(self, on_output)
        except StartError:
            raise  # only the user can mend that
        except HutchError as error:
            outcome = Outcome(str(error), ok=False)
        except OSError as error:
            outcome = Outcome(f"{error.strerror}: {error.filename}" if error.filename else str(error), ok=False)
        return outcome.noting(self.computer.notice())

    def present(self, tool: Tool, outcome: Outcome) -> Outcome:
        """Store the output, and leave in the outcome only what the model may read."""
        if not tool.uses_computer:
            return replace(outcome, output=shorten(outcome.output, self.shown))
        output_id = self.memory.store(outcome.output) if outcome.output else None
        stored = f"stored in {self.memory.name} as {output_id}"
        if self.off_prompt:
            status = f"{outcome.status}. The output is {stored}" if output_id else outcome.status
            return replace(outcome, status=status, output="", images=(), output_id=output_id)
        return replace(outcome, output=shorten(outcome.output, self.shown, f"; {stored}"), output_id=output_id)
