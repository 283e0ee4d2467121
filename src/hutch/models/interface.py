"""What the rest of hutch knows about a model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from hutch.errors import ModelError

if TYPE_CHECKING:
    from pydantic_ai.messages import ModelMessage, ModelResponse
    from pydantic_ai.tools import ToolDefinition

OnText = Callable[[str], object]
OnDownload = Callable[[str, int, int], object]
"""Takes a file's name, the bytes so far and the bytes in all."""


def ignore(*_: object) -> None:
    """In place of either."""


class RequestTooLong(ModelError):
    """The messages do not fit the model's context. Shorter ones may."""


class ToolsUnsupported(ModelError):
    """The model takes no native tool calls, and its `capabilities` now say so."""


@dataclass(frozen=True, slots=True)
class Capabilities:
    tools: bool = True
    images: bool = False
    grammar: bool = False
    """A reply can be held to a GBNF grammar."""
    context: int | None = None
    """The tokens that a request and its reply may take together, if known."""
    local: bool = False
    """Requests go to this machine."""


@dataclass(frozen=True, slots=True)
class Completion:
    response: ModelResponse

    @property
    def text(self) -> str:
        return self.response.text or ""

    @property
    def cut_off(self) -> bool:
        """The reply did not reach its end, so a command in it may be only part of one."""
        return self.response.finish_reason in ("length", "content_filter", "error")

    @property
    def input_tokens(self) -> int:
        return self.response.usage.input_tokens

    @property
    def cached_tokens(self) -> int:
        """The part of `input_tokens` that came from the prompt cache."""
        return self.response.usage.cache_read_tokens

    @property
    def output_tokens(self) -> int:
        return self.response.usage.output_tokens


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def capabilities(self) -> Capabilities: ...

    def complete(
        self,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition] = (),
        *,
        grammar: str | None = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        on_text: OnText | None = None,
        on_retry: OnText | None = None,
    ) -> Completion:
        """Wait for the model's next reply, or raise `ModelError`.

        Both callbacks run on the calling thread. `on_retry` gets a sentence for the user, and the text streamed before
        it is void. Ctrl-C ends the request and leaves the model usable. OpenAI and Anthropic take no `temperature`.
        """

    def close(self) -> None: ...
