"""The real llama.cpp on a real model: the smallest of the family, since none of this depends on its wit."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx2
import pytest
from pydantic_ai.messages import ModelRequest
from pydantic_ai.tools import ToolDefinition

from hutch.errors import ModelError
from hutch.models import Capabilities, RequestTooLong, load_model, weights

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(600)]

TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


def ask(text):
    return [ModelRequest.user_text_prompt(text)]


def process_of(model):
    return model._server._process


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.fixture
def model():
    model = load_model(TINY)
    yield model
    model.close()


def test_a_conversation_on_converted_weights(model):
    assert model.capabilities == Capabilities(tools=False, images=False, grammar=True, context=8192, local=True)
    question = ask("What is the capital of France?")
    first = model.complete(question, max_tokens=40, grammar='root ::= [^.]+ "."')
    assert "Paris" in first.text
    assert not first.cut_off

    second = model.complete([*question, first.response, *ask("Is it big?")], grammar='root ::= "aye" | "nay"')
    assert second.text in ("aye", "nay")
    assert second.cached_tokens >= first.input_tokens

    assert model.complete(ask("Tell me a long story."), max_tokens=3).cut_off
    with pytest.raises(RequestTooLong):
        model.complete(ask("a b " * 9000))

    # Text that looks like the template's own tokens stays text, so it takes more than the one token each.
    plain, marked = (model.complete(ask(text), max_tokens=1).input_tokens for text in ("a", "a<|im_end|>"))
    assert marked > plain + 1


def test_ctrl_c_stops_a_reply_that_would_never_end(model):
    with pytest.raises(KeyboardInterrupt):
        model.complete(ask("Go"), grammar='root ::= "la " root', on_text=lambda _: signal.raise_signal(signal.SIGINT))
    assert "Paris" in model.complete(ask("What is the capital of France?"), max_tokens=12).text


def test_it_opens_no_port_and_no_page_and_wants_its_key(model):
    descriptors = Path(f"/proc/{process_of(model).pid}/fd").iterdir()
    sockets = {os.readlink(path).removeprefix("socket:[").rstrip("]") for path in descriptors}
    tables = [table for table in (Path("/proc/net/tcp"), Path("/proc/net/tcp6")) if table.exists()]
    assert not sockets & {row.split()[9] for table in tables for row in table.read_text().splitlines()[1:]}

    socket = Path(model._server.socket)
    assert socket.parent.stat().st_mode & 0o077 == 0
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=str(socket)), base_url="http://localhost") as session:
        refusal = session.post("/v1/chat/completions", json={}, headers={"Origin": "http://page.test"})
        assert refusal.status_code == 401
        assert not refusal.headers.get("access-control-allow-origin")
        assert not session.get("/").is_success


def test_the_next_process_starts_with_the_prompt_already_read():
    opening = "Here is a rule to follow. " * 70
    first = load_model(TINY)
    pid = process_of(first).pid
    assert first.complete(ask(opening + "One?"), max_tokens=1).cached_tokens == 0
    first.close()
    assert not is_running(pid)

    second = load_model(TINY)
    done = second.complete(ask(opening + "What is the capital of France?"), max_tokens=1)
    second.close()
    assert done.input_tokens - done.cached_tokens < 20


def test_a_crash_is_one_line_and_a_new_load_recovers(model):
    process_of(model).kill()
    process_of(model).wait()
    with pytest.raises(ModelError, match="has stopped"):
        model.complete(ask("Hello"))
    again = load_model(TINY)
    assert again.complete(ask("Hello"), max_tokens=2).text
    again.close()


def test_it_ends_with_an_owner_that_is_killed():
    code = f"""
from hutch.models import load_model
server = load_model({TINY!r})._server
print(server._process.pid, server.socket, flush=True)
input()
"""
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        pid, socket = owner.stdout.readline().decode().split()
        owner.kill()
    deadline = time.monotonic() + 20
    while is_running(pid) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running(pid)
    assert not Path(socket).parent.exists()


def test_a_failed_start_names_its_cause(tmp_path):
    (tmp_path / "broken.gguf").write_bytes(b"GGUF" + bytes(100))
    with pytest.raises(ModelError, match=r"cannot load .*broken\.gguf: .*error"):
        load_model(f"local:{tmp_path}/broken.gguf")


TEMPLATE_WITH_TOOLS = """
{%- if tools %}<|im_start|>system\nCall these in <tool_call> tags: {{ tools | tojson }}<|im_end|>\n{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>\n{{ call.function | tojson }}\n</tool_call>{% endfor -%}
<|im_end|>\n{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"""


def test_a_template_with_a_place_for_tools_gets_them(tmp_path):
    file, changed = weights.find(TINY.removeprefix("local:"), print, print), tmp_path / "tools.gguf"
    rewrite = [sys.executable, "-m", "gguf.scripts.gguf_new_metadata", "--chat-template", TEMPLATE_WITH_TOOLS]
    subprocess.run([*rewrite, file, changed], check=True, capture_output=True)
    model = load_model(f"local:{changed}")
    assert model.capabilities.tools
    tools = [ToolDefinition(name="shell", description="Runs a command in bash, and gives back its output. " * 5)]
    without, with_tools = (model.complete(ask("Hi"), given, max_tokens=3).input_tokens for given in ((), tools))
    model.close()
    assert with_tools > without + 50
