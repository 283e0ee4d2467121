"""Scripted models behind the OpenAI and Anthropic HTTP APIs, on loopback. They refuse what the real servers refuse.

A script is a list of turns: a `Say`, a `Fail`, a string, or a function from the request's body to one of those.
"""

import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    name: str
    arguments: object
    """A string is sent as it is, so it need not be JSON."""

    @property
    def raw(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


@dataclass
class Say:
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    cut_off: bool = False
    breaks: bool = False
    """Ends in a server error instead of a finish reason."""
    hangs_up: bool = False
    """Ends in a closed connection instead of a finish reason."""
    stall: bool = False
    """Never ends."""


@dataclass
class Fail(Exception):
    status: int
    retry_after: float | None = None
    message: str = "Scripted failure"
    code: str | None = None


def shell(*commands, text=""):
    return Say(text, [Call("shell", {"command": command}) for command in commands])


class MockModel:
    """`tools` is "native", "refused" (as by Ollama) or "dropped" (as by llama.cpp, which owns up in `/props`)."""

    def __init__(self, script=(), *, key=None, max_chars=None, tools="native", repeat_last=False, pages=None):
        self.script = list(script)
        self.key, self.max_chars, self.tools, self.repeat_last = key, max_chars, tools, repeat_last
        self.pages = dict(pages or {})
        """Fixed JSON answers by path."""
        if tools == "dropped":
            self.pages["/props"] = {
                "chat_template_caps": {"supports_tools": False},
                "modalities": {"vision": False},
                "default_generation_settings": {"n_ctx": 8192},
            }
        self.requests = []
        self.headers = []
        """Of every HTTP request, with names in lower case."""
        self.refusals = []
        """Why each malformed request was refused."""
        self.closing = threading.Event()
        self.ids = itertools.count(1)
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.root = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def sent_text(self, index=-1):
        """Every string in one request's system prompt and messages."""
        request = self.requests[index]
        return "\n".join(_strings([request.get("system"), request["messages"]]))

    def answer(self, request, headers):
        self.requests.append(request)
        key = headers.get("x-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
        if self.key and key != self.key:
            raise Fail(401, message=f"Incorrect API key provided: {key}", code="invalid_api_key")
        if problem := next(self.problems(request), None):
            self.refusals.append(problem)
            raise Fail(400, message=problem)
        if request.get("tools") and self.tools == "refused":
            raise Fail(400, message=f"{request['model']} does not support tools")
        if self.max_chars and len(self.sent_text()) > self.max_chars:
            raise self.too_long(len(self.sent_text()) // 4, self.max_chars // 4)
        if not self.script:
            raise Fail(400, message="The script has no more turns")
        turn = self.script[0] if self.repeat_last and len(self.script) == 1 else self.script.pop(0)
        if callable(turn):
            turn = turn(request)
        if isinstance(turn, Fail):
            raise turn
        return Say(turn) if isinstance(turn, str) else turn

    def usage(self, say):
        return len(json.dumps(self.requests[-1])) // 4, 1 + len(say.text + "".join(c.raw for c in say.calls)) // 4


class MockOpenAI(MockModel):
    model = "openai:mock"
    path = "/v1/chat/completions"

    @property
    def url(self):
        return f"{self.root}/v1"

    def too_long(self, tokens, limit):
        message = f"This model's maximum context length is {limit} tokens. Your messages resulted in {tokens} tokens."
        return Fail(400, message=message, code="context_length_exceeded")

    def error(self, fail):
        kind = "server_error" if fail.status >= 500 else "invalid_request_error"
        return {"error": {"message": fail.message, "type": kind, "param": None, "code": fail.code}}

    def problems(self, request):
        if not request["messages"]:
            yield "'messages' is empty"
        if request.get("tools") == []:
            yield "'tools' is empty"
        unanswered = set()
        for message in request["messages"]:
            if not message.get("content") and not message.get("tool_calls"):
                yield f"A message with role '{message['role']}' has no content"
            if message["role"] == "tool":
                if message["tool_call_id"] not in unanswered:
                    yield "A message with role 'tool' must be a response to a preceding message with 'tool_calls'"
                unanswered.discard(message["tool_call_id"])
            elif unanswered:
                break
            else:
                unanswered = {call["id"] for call in message.get("tool_calls", ())}
        if unanswered:
            yield f"These tool_call_ids did not have response messages: {sorted(unanswered)}"

    def opening(self, say):
        yield self._chunk({"role": "assistant", "content": ""})
        for piece in _pieces(say.text):
            yield self._chunk({"content": piece})
        for index, call in enumerate(say.calls):
            head = {
                "id": f"call_{next(self.ids)}",
                "type": "function",
                "function": {"name": call.name, "arguments": ""},
            }
            yield self._chunk({"tool_calls": [{"index": index, **head}]})
            for piece in _pieces(call.raw):
                yield self._chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})

    def ending(self, say):
        yield self._chunk({}, "length" if say.cut_off else "tool_calls" if say.calls else "stop")
        read, written = self.usage(say)
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        yield {**self._chunk({}), "choices": [], "usage": usage}
        yield "[DONE]"

    def _chunk(self, delta, finish_reason=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "mock",
            "choices": choices,
        }


class MockResponses(MockOpenAI):
    """The Responses API, which only OpenAI's own address is sent. It does not examine requests."""

    path = "/v1/responses"

    def problems(self, request):
        yield from ()

    def opening(self, say):
        yield self._event("created", "in_progress")
        yield {"type": "response.output_text.delta", "item_id": "msg_1", "content_index": 0, "delta": say.text}
        for number, call in enumerate(say.calls):
            item = {"id": f"fc_{number}", "call_id": f"call_{next(self.ids)}", "name": call.name, "arguments": call.raw}
            yield {"type": "response.output_item.added", "item": {"type": "function_call", **item}}

    def ending(self, say):
        if say.cut_off:
            yield self._event("incomplete", "incomplete", incomplete_details={"reason": "max_output_tokens"})
        else:
            yield self._event("completed", "completed")

    def _event(self, kind, status, **more):
        response = {"id": "resp_1", "created_at": 1, "model": "mock", "status": status, "output": [], **more}
        return {"type": f"response.{kind}", "response": response}


class MockAnthropic(MockModel):
    model = "anthropic:mock"
    path = "/v1/messages"

    @property
    def url(self):
        return self.root

    def too_long(self, tokens, limit):
        return Fail(400, message=f"prompt is too long: {tokens} tokens > {limit} maximum")

    def error(self, fail):
        kinds = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error"}
        kind = {**kinds, 429: "rate_limit_error", 529: "overloaded_error"}.get(fail.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": fail.message}}

    def problems(self, request):
        if "max_tokens" not in request:
            yield "max_tokens: Field required"
        if not request["messages"]:
            yield "messages: at least one message is required"
        if not all(message["content"] for message in request["messages"]):
            yield "messages: all messages must have non-empty content"
        asked = []
        for role, messages in itertools.groupby(request["messages"], lambda message: message["role"]):
            blocks = [block for message in messages for block in _blocks(message["content"])]
            results = [block for block in blocks if block["type"] == "tool_result"]
            inner = [block for result in results for block in _blocks(result.get("content", []))]
            if any(block["type"] == "text" and not block["text"].strip() for block in blocks + inner):
                yield "messages: text content blocks must contain non-whitespace text"
            if sorted(result["tool_use_id"] for result in results) != asked or blocks[: len(results)] != results:
                yield f"messages: each `tool_use` needs one `tool_result` immediately after ({role}, {asked})"
            calls = [block for block in blocks if block["type"] == "tool_use"]
            if not all(isinstance(call["input"], dict) for call in calls):
                yield "messages: tool_use.input: Input should be a valid dictionary"
            asked = sorted(call["id"] for call in calls)
        if asked:
            yield f"messages: `tool_use` ids were found without `tool_result` blocks: {asked}"

    def opening(self, say):
        usage = {"input_tokens": self.usage(say)[0], "output_tokens": 1}
        message = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "mock",
            "content": [],
            "usage": usage,
        }
        yield {"type": "message_start", "message": message}
        yield {"type": "ping"}
        blocks = [({"type": "text", "text": ""}, "text_delta", "text", say.text)] if say.text else []
        for call in say.calls:
            block = {"type": "tool_use", "id": f"toolu_{next(self.ids)}", "name": call.name, "input": {}}
            blocks.append((block, "input_json_delta", "partial_json", call.raw))
        for index, (block, kind, name, content) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            for piece in _pieces(content):
                yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: piece}}
            yield {"type": "content_block_stop", "index": index}

    def ending(self, say):
        reason = "max_tokens" if say.cut_off else "tool_use" if say.calls else "end_turn"
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": reason},
            "usage": {"output_tokens": self.usage(say)[1]},
        }
        yield {"type": "message_stop"}


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        mock, path = self.server.mock, self.path.partition("?")[0]
        headers = {name.lower(): value for name, value in self.headers.items()}
        mock.headers.append(headers)
        body = self.rfile.read(int(headers.get("content-length", 0)))
        try:
            if path in mock.pages:
                self._send_json(200, mock.pages[path])
            elif path == mock.path:
                self._stream(mock, mock.answer(json.loads(body), headers))
            else:
                raise Fail(404, message=f"No such path: {path}")
        except Fail as fail:
            self._send_json(fail.status, mock.error(fail), fail.retry_after)
        except ConnectionError:
            pass  # The client has hung up, as after Ctrl-C.

    do_GET = do_POST

    def log_message(self, *_):
        pass

    def _send_json(self, status, content, retry_after=None):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        if retry_after is not None:
            self.send_header("Retry-After", str(retry_after))
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def _stream(self, mock, say):
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self._send_events(mock.opening(say))
        if say.stall:
            mock.closing.wait()
        elif say.breaks:
            self._send_events([mock.error(Fail(500, message="Internal server error"))])
        elif not say.hangs_up:
            self._send_events(mock.ending(say))

    def _send_events(self, events):
        for event in events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode())


def _pieces(text):
    """At most 20 pieces, which split words and JSON tokens as real streams do."""
    return re.findall(f".{{1,{max(7, len(text) // 20 + 1)}}}", text, re.DOTALL)


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
