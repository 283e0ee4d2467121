"""A pydantic-ai model behind hutch's blocking interface: streaming, retries and Ctrl-C."""

import asyncio
import dataclasses
import functools
import itertools
import queue
import threading
import time
from collections.abc import Callable, Sequence

from pydantic_ai import models
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ModelConnectionError
from pydantic_ai.messages import ModelMessage, ModelResponse, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from hutch.errors import ModelError
from hutch.models import failures
from hutch.models.interface import Capabilities, Completion, OnText, ToolsUnsupported

ATTEMPTS = 5
FIRST_WAIT = 0.5
LONGEST_WAIT = 60


@dataclasses.dataclass
class Client:
    name: str
    capabilities: Capabilities
    model: models.Model
    key_variable: str
    settings: ModelSettings = dataclasses.field(default_factory=lambda: ModelSettings())
    takes_temperature: bool = True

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
        if tools and not self.capabilities.tools:
            raise ToolsUnsupported(f"{self.name} takes no native tool calls.")
        if grammar and not self.capabilities.grammar:
            raise ModelError(f"{self.name} cannot be held to a grammar.")

        settings = self.settings.copy()
        if grammar:
            settings["extra_body"] = {"grammar": grammar}
        if max_tokens is not None:
            settings["max_tokens"] = max_tokens
        if temperature is not None and self.takes_temperature:
            settings["temperature"] = temperature

        attempts = itertools.count(1)
        while True:
            outcome = self._attempt(messages, tools, settings, on_text)
            if isinstance(outcome, ModelResponse):
                return Completion(outcome)
            if tools and failures.refuses_tools(outcome):
                self.capabilities = dataclasses.replace(self.capabilities, tools=False)
                raise ToolsUnsupported(f"{self.name} takes no native tool calls.") from outcome
            self._wait_or_give_up(outcome, next(attempts), on_retry)

    def close(self) -> None:
        asyncio.run_coroutine_threadsafe(self.model.client.close(), _background_loop()).result()  # type: ignore[attr-defined]

    def explain(self, failure: BaseException) -> ModelError:
        return failures.explain(failure, self.name, self.model.base_url or "", self.key_variable)

    def _wait_or_give_up(self, failure: BaseException, attempt: int, on_retry: OnText | None) -> None:
        error = self.explain(failure)
        if not failures.may_pass(failure):
            raise error from failure
        if attempt == ATTEMPTS:
            raise ModelError(f"{error} Gave up after {ATTEMPTS} attempts.") from failure
        wait = getattr(failure, "retry_after", None)
        if wait is None:
            wait = FIRST_WAIT * 2 ** (attempt - 1)
        if wait > LONGEST_WAIT:
            raise ModelError(f"{error} It asks for a wait of {wait:.0f} s.") from failure
        if on_retry:
            on_retry(f"{error} Trying again in {wait:g} s (attempt {attempt + 1} of {ATTEMPTS}).")
        time.sleep(wait)

    def _attempt(
        self,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition],
        settings: ModelSettings,
        on_text: OnText | None,
    ) -> ModelResponse | BaseException:
        """The reply, or the request's failure. Only Ctrl-C and the callback's own errors are raised."""
        texts: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        request = self._stream(messages, tools, settings, texts.put)
        future = asyncio.run_coroutine_threadsafe(request, _background_loop())
        try:
            future.add_done_callback(lambda _: texts.put(None))
            while (text := texts.get()) is not None:
                if on_text and text:
                    on_text(text)
            return future.exception() or future.result()
        finally:
            future.cancel()

    async def _stream(
        self,
        messages: Sequence[ModelMessage],
        tools: Sequence[ToolDefinition],
        settings: ModelSettings,
        emit: Callable[[str], None],
    ) -> ModelResponse:
        parameters = models.ModelRequestParameters(function_tools=list(tools))
        async with model_request_stream(
            self.model, messages, model_settings=settings, model_request_parameters=parameters
        ) as stream:
            async for event in stream:
                match event:
                    case PartStartEvent(part=TextPart(content=text)):
                        emit(text)
                    case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                        emit(text)
            response = stream.get()
        if response.finish_reason is None:
            raise ModelConnectionError(self.name, "the reply stopped before its end", phase="read")
        return response


@functools.cache
def _background_loop() -> asyncio.AbstractEventLoop:
    """Requests run on a loop of their own, since the caller's thread may be running one, as in a notebook."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="hutch-models", daemon=True).start()
    return loop
