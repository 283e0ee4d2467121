"""A call, the tool that carries it out, and its outcome."""

from __future__ import annotations

import inspect
import json
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from hutch.errors import HutchError
from hutch.result import Result

if TYPE_CHECKING:
    from hutch.tools.toolbox import Toolbox

OnOutput = Callable[[str, str], None]

_CODE_ARGUMENT = {"shell": "command", "start_job": "command", "python": "code"}


class ToolError(HutchError):
    """A call cannot be carried out. The message tells the model what to change."""


@dataclass(frozen=True)
class Call:
    """What a model asked for, not yet checked."""

    tool: str
    arguments: dict[str, Any]
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(6)}")
    malformed: str = ""
    """Why the arguments could not be read, if they could not."""

    @classmethod
    def parse(cls, tool: str, arguments: str | Mapping[str, Any] | None) -> Call:
        """A call from arguments as a model sends them: a mapping, or JSON text."""
        if not isinstance(arguments, str):
            return cls(tool, dict(arguments or {}))
        try:
            parsed = json.loads(arguments.strip() or "{}")
            json.dumps(parsed, ensure_ascii=False).encode()  # a lone surrogate could never be sent back to the model
        except (ValueError, RecursionError) as error:
            return cls(tool, {}, malformed=f"the arguments are not valid JSON ({error})")
        if not isinstance(parsed, dict):
            return cls(tool, {}, malformed="the arguments must be a JSON object")
        return cls(tool, parsed)

    @property
    def command(self) -> str | None:
        """The bash text, if this call runs any."""
        return self.text if _CODE_ARGUMENT.get(self.tool) == "command" else None

    @property
    def text(self) -> str:
        """The whole call as a person reads it: the command, the code, or the arguments as JSON."""
        code = self.arguments.get(_CODE_ARGUMENT.get(self.tool, ""))
        return code if isinstance(code, str) else json.dumps(self.arguments, indent=2, ensure_ascii=False)

    def edited(self, text: str) -> Call:
        """The same call with another `text`."""
        if name := _CODE_ARGUMENT.get(self.tool):
            return replace(self, arguments={**self.arguments, name: text})
        return replace(Call.parse(self.tool, text), id=self.id)


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes


@dataclass(frozen=True)
class Outcome:
    """What came of a call. `status` is in hutch's words, while `output` and `images` came from the computer."""

    status: str = ""
    output: str = ""
    ok: bool = True
    images: tuple[Image, ...] = ()
    result: Result | None = None
    output_id: str | None = None
    """Where task memory keeps the whole output."""

    @property
    def text(self) -> str:
        """What a model reads. It is never empty, because some APIs refuse that."""
        return "\n".join(filter(None, [self.output, self.status and f"[{self.status}]"])) or "[no output]"

    def noting(self, note: str) -> Outcome:
        """The outcome with one more sentence in its status."""
        if not note:
            return self
        return replace(self, status=f"{self.status.removesuffix('.')}. {note}" if self.status else note)


class Tool(BaseModel):
    """A tool is a class: its docstring is the description, and its fields are the arguments."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: ClassVar[str]
    read_only: ClassVar[bool] = False
    destructive: ClassVar[bool] = False
    """It may overwrite or delete what was there."""
    uses_computer: ClassVar[bool] = True
    quotes_memory: ClassVar[bool] = False
    """It gives stored output back word for word, which `off_prompt` forbids."""

    def run(self, box: Toolbox, on_output: OnOutput | None) -> Outcome:
        raise NotImplementedError

    @classmethod
    def description(cls) -> str:
        return " ".join(inspect.cleandoc(cls.__doc__ or "").split())

    @classmethod
    def input_schema(cls) -> dict[str, Any]:
        """The JSON schema of the arguments, without the titles that would only cost tokens."""
        schema = cls.model_json_schema()
        del schema["title"], schema["description"]
        for argument in schema["properties"].values():
            del argument["title"]
        return schema

    @classmethod
    def checked(cls, call: Call) -> Self:
        problem = call.malformed
        if not problem:
            try:
                # Going through JSON also refuses lone surrogates, which nothing downstream can encode.
                return cls.model_validate_json(json.dumps(call.arguments))
            except ValidationError as error:
                problem = "; ".join(
                    f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}" for fault in error.errors()
                )
        usage = ", ".join(
            name if spec.is_required() else f"{name} (optional)" for name, spec in cls.model_fields.items()
        )
        raise ToolError(f"Nothing was run: {problem}. {cls.name} takes a JSON object with: {usage}.")
