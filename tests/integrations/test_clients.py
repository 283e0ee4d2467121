"""The dispatchers for plain clients, and the examples that show them."""

import runpy
import sys

import pytest
from anthropic import Anthropic
from openai import OpenAI

from hutch import AsyncComputer, HutchError
from hutch.integrations.anthropic import AnthropicTools
from hutch.integrations.openai import ChatTools, ResponsesTools
from hutch.tools import Toolbox
from tests.integrations.models import Chat, Messages, Responses, calling
from tests.integrations.support import EXAMPLES, PNG, require
from tests.mock_models import Call, Say

PLOT = f"class Plot:\n    def _repr_png_(self): return {PNG!r}\nPlot()"
ASK = [{"role": "user", "content": "Go."}]


@pytest.mark.parametrize(
    ("example", "api", "shell"),
    [
        ("openai_client", Chat, "shell"),
        ("anthropic_client", Messages, "bash"),
        ("openai_agents_sdk", Responses, "shell"),
    ],
)
def test_an_example_runs(example, api, shell, monkeypatch, capsys):
    if example == "openai_agents_sdk":
        require("agents")
    calls = [
        Call(shell, {"command": "sleep 0.2; echo 7007 > n"}),
        Call("python", {"code": "6 * int(open('n').read())"}),
    ]
    with api([Say(calls=calls), calling("python", code=PLOT), "It is done."]) as server:
        for provider in ("OPENAI", "ANTHROPIC"):
            monkeypatch.setenv(f"{provider}_BASE_URL", server.url)
            monkeypatch.setenv(f"{provider}_API_KEY", "none")
        monkeypatch.setattr(sys, "argv", [example, "mock", "Multiply."])
        runpy.run_path(str(EXAMPLES / f"{example}.py"))
    assert capsys.readouterr().out == "It is done.\n"
    assert "42042" in str(server.requests[1])
    assert "iVBORw0KGg" in str(server.requests[2])  # the start of a PNG in base64


MISTAKES = [Call("shell", '{"command":'), Call("shell", "[]"), Call("shell", {"command": 5}), Call("nope", {})]


def test_chat_answers_every_mistake_and_puts_images_after_all_results(pc):
    tools = ChatTools(pc)
    with Chat([Say(calls=[Call("python", {"code": PLOT}), *MISTAKES]), "Done."]) as server:
        create = OpenAI(base_url=server.url, api_key="none").chat.completions.create
        reply = create(model="mock", messages=ASK, tools=tools.schemas).choices[0].message
        last = create(model="mock", messages=[*ASK, reply, *tools.answer(reply)]).choices[0].message
    assert ["Nothing was run" in result for result in server.results()] == [False, True, True, True, True]
    assert server.requests[-1]["messages"][-1]["content"][1]["type"] == "image_url"
    assert tools.answer(last) == []


def test_responses_answers_each_call(pc):
    tools = ResponsesTools(pc)
    with Responses([Say(calls=[Call("python", {"code": PLOT}), *MISTAKES])]) as server:
        response = OpenAI(base_url=server.url, api_key="none").responses.create(model="mock", tools=tools.schemas)
    plot, *mistakes = results = tools.answer(response)
    assert [result["call_id"] for result in results] == [item.call_id for item in response.output]
    assert [part["type"] for part in plot["output"]] == ["input_text", "input_image"]
    assert all("Nothing was run" in result["output"] for result in mistakes)


def answer(tools, say):
    with Messages([say]) as server:
        create = Anthropic(base_url=server.url, api_key="none").messages.create
        [message] = tools.answer(create(model="mock", max_tokens=9, messages=ASK, tools=tools.schemas))
    return [(result["content"][0]["text"], result["is_error"]) for result in message["content"]]


def test_a_call_that_was_cut_off_is_not_run(pc):
    say = Say(calls=[Call("bash", {"command": "touch whole"}), Call("bash", {"command": "touch half"})], cut_off=True)
    whole, half = answer(AnthropicTools(pc), say)
    assert not whole[1] and half[1] and "cut off" in half[0]
    assert [entry.name for entry in pc.files.list()] == ["whole"]


def test_builtin_tools_replace_hutchs_own_unless_turned_off(pc):
    box = Toolbox(pc)
    names = {schema["name"] for schema in AnthropicTools(box).schemas}
    assert {"bash", "str_replace_based_edit_tool", "python"} <= names and not names & {"shell", "edit_file"}
    assert [schema["name"] for schema in AnthropicTools(box, builtin=False).schemas] == list(Toolbox(pc).tools)


def test_a_toolbox_brings_its_options(pc):
    [(text, _)] = answer(AnthropicTools(Toolbox(pc, off_prompt=True)), calling("bash", command="echo $((6 * 7007))"))
    assert "42042" not in text and "out-1" in text


def test_either_kind_of_computer_is_taken_and_nothing_else(make_computer):
    tools = AnthropicTools(make_computer(AsyncComputer))
    assert answer(tools, calling("bash", command="echo hi")) == [("hi\n[exit status 0]", False)]
    with pytest.raises(HutchError, match="hutch Computer is needed"):
        ChatTools("my-computer")
