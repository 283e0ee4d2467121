import asyncio
import signal
import socket
import threading
import time

import pytest
from pydantic_ai.messages import ModelRequest, ToolReturnPart
from pydantic_ai.tools import ToolDefinition

from hutch.errors import ModelError
from hutch.models import RequestTooLong, ToolsUnsupported, load_model
from tests.mock_models import Call, Fail, MockOpenAI, Say, shell

HELLO = [ModelRequest.user_text_prompt("Hello")]
SHELL = ToolDefinition(
    name="shell", parameters_json_schema={"type": "object", "properties": {"command": {"type": "string"}}}
)


def connect(server):
    return load_model(server.model, server.url)


def test_text_streams_on_the_calling_thread_and_tokens_are_counted(mock):
    pieces = []
    with mock(["Good morning, é and 🐇."]) as server:
        done = connect(server).complete(HELLO, on_text=lambda text: pieces.append((text, threading.get_ident())))
        assert (done.input_tokens, done.output_tokens) == server.usage(Say(done.text))
    texts, threads = zip(*pieces, strict=True)
    assert len(texts) > 1
    assert "".join(texts) == done.text == "Good morning, é and 🐇."
    assert set(threads) == {threading.get_ident()}
    assert not done.cut_off


@pytest.mark.parametrize("arguments", [{"command": "ls"}, '{"command":', "", "[]"])
def test_a_call_and_its_result_make_the_round_trip(mock, arguments):
    with mock([Say(calls=[Call("shell", arguments)]), "Done."]) as server:
        model = connect(server)
        first = model.complete(HELLO, [SHELL])
        [call] = first.response.tool_calls
        result = ModelRequest([ToolReturnPart("shell", "a.txt", call.tool_call_id)])
        assert model.complete([*HELLO, first.response, result], [SHELL]).text == "Done."
        assert "a.txt" in server.sent_text()


def test_a_cut_off_reply_says_so(mock):
    with mock([Say(calls=[Call("shell", '{"command": "rm -r bu')], cut_off=True)]) as server:
        assert connect(server).complete(HELLO, [SHELL]).cut_off


def test_an_empty_reply_is_a_reply(mock):
    with mock([Say(""), "Here."]) as server:
        model = connect(server)
        empty = model.complete(HELLO)
        assert empty.text == ""
        assert model.complete([*HELLO, empty.response, *HELLO]).text == "Here."


def test_a_rate_limit_is_waited_out_in_sight(mock):
    notices = []
    with mock([Fail(429, retry_after=1), Fail(429, retry_after=0), "At last."]) as server:
        model, start = connect(server), time.monotonic()
        assert model.complete(HELLO, on_retry=notices.append).text == "At last."
    assert time.monotonic() - start >= 1
    assert len(notices) == 2
    assert "429" in notices[0]
    assert "in 1 s (attempt 2 of 5)" in notices[0]


@pytest.mark.parametrize(
    ("turn", "requests", "words"),
    [
        (Fail(429), 5, "Gave up after 5 attempts"),
        (Fail(529), 5, "Gave up after 5 attempts"),
        (Say("par", breaks=True), 5, "Gave up after 5 attempts"),
        (Fail(429, retry_after=3600), 1, "a wait of 3600 s"),
        (Fail(400, message="bad\n\x1b[2Jrequest"), 1, "HTTP 400: bad"),
        (Fail(404, message="no such model"), 1, "not found"),
    ],
)
def test_failures_end_in_one_plain_line(mock, turn, requests, words):
    with mock([turn], repeat_last=True) as server, pytest.raises(ModelError, match=words) as caught:
        connect(server).complete(HELLO)
    assert len(server.requests) == requests
    assert str(caught.value).isprintable()


def test_a_spent_quota_is_not_retried():
    spent = Fail(429, message="You exceeded your current quota", code="insufficient_quota")
    with MockOpenAI([spent, "Never."]) as server, pytest.raises(ModelError, match="quota"):
        connect(server).complete(HELLO)


@pytest.mark.parametrize("ending", ["breaks", "hangs_up"])
def test_a_broken_stream_starts_again_and_its_calls_are_dropped(mock, ending):
    seen = []
    with mock([Say("Half", [Call("shell", {"command": "rm a"})], **{ending: True}), "Whole"]) as server:
        done = connect(server).complete(HELLO, [SHELL], on_text=seen.append, on_retry=lambda _: seen.append("|"))
    assert "".join(seen) == "Half|Whole"
    assert (done.text, done.response.tool_calls) == ("Whole", [])


def test_too_long_a_request_has_its_own_error(mock):
    with mock(["Fits."], max_chars=1000) as server:
        model = connect(server)
        with pytest.raises(RequestTooLong):
            model.complete([ModelRequest.user_text_prompt("x" * 2000)])
        assert model.complete(HELLO).text == "Fits."


def test_a_wrong_key_names_its_variable_and_is_not_shown(mock, monkeypatch):
    monkeypatch.setenv("HUTCH_API_KEY", "sk-wrong")
    with mock(key="sk-right") as server, pytest.raises(ModelError, match="HUTCH_API_KEY") as caught:
        connect(server).complete(HELLO)
    assert "sk-wrong" not in str(caught.value)
    assert len(server.requests) == 1


def test_an_unreachable_server_is_named_at_once(mock):
    notices = []
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"Cannot reach {mock.model} at {url}"):
            load_model(mock.model, url).complete(HELLO, on_retry=notices.append)
    assert not notices


def test_a_server_that_speaks_another_protocol_is_an_error(mock):
    with mock(pages={mock.path: {"hello": "world"}}) as server, pytest.raises(ModelError, match=mock.model):
        connect(server).complete(HELLO)


def test_ctrl_c_ends_the_request_and_leaves_the_model_usable(mock):
    def press_ctrl_c_soon(_):
        threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()

    with mock([Say("Hm", stall=True), "Next."]) as server:
        model = connect(server)
        with pytest.raises(KeyboardInterrupt):
            model.complete(HELLO, on_text=press_ctrl_c_soon)
        assert model.complete(HELLO).text == "Next."


def test_it_works_inside_a_running_event_loop(mock):
    async def cell(server):
        return connect(server).complete(HELLO).text

    with mock(["Yes."]) as server:
        assert asyncio.run(cell(server)) == "Yes."


@pytest.mark.parametrize(
    "words",
    [
        "registry.ollama.ai/library/gemma3:4b does not support tools",
        '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set',
        "tools param requires --jinja flag",
        "Unrecognized request argument supplied: tools",
    ],
)
def test_refused_tools_change_the_capabilities(words):
    with MockOpenAI([Fail(400, message=words), "Plain."]) as server:
        model = connect(server)
        with pytest.raises(ToolsUnsupported):
            model.complete(HELLO, [SHELL])
        assert not model.capabilities.tools
        assert model.complete(HELLO).text == "Plain."


def test_a_server_that_would_drop_tools_is_never_sent_them():
    with MockOpenAI(tools="dropped") as server:
        model = connect(server)
        with pytest.raises(ToolsUnsupported):
            model.complete(HELLO, [SHELL])
    assert not server.requests
    assert (model.capabilities.grammar, model.capabilities.context) == (True, 8192)


def test_the_mocks_refuse_a_call_without_its_result(mock):
    server = mock()
    call = {"type": "tool_use", "id": "1", "name": "shell", "input": {}}
    asked = {"role": "assistant", "content": [call], "tool_calls": [call]}
    hello = {"role": "user", "content": "Hello"}
    assert not list(server.problems({"max_tokens": 1, "messages": [hello]}))
    assert list(server.problems({"max_tokens": 1, "messages": [hello, asked, hello]}))
    assert list(server.problems({"max_tokens": 1, "messages": [{**hello, "content": ""}]}))


def test_settings_reach_the_server(mock):
    with mock([shell("ls")]) as server:
        connect(server).complete(HELLO, [SHELL], max_tokens=77, temperature=0.25)
    assert server.requests[0].get("temperature") == (0.25 if mock is MockOpenAI else None)
    assert 77 in server.requests[0].values()
