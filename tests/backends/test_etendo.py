import os
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hutch import Computer
from hutch.core import named
from hutch.integrations.etendo import PREFIX, NotRun, Order, computer_name, execute
from tests.engines import DEFAULT, container_options, engine
from tests.network.servers import Recorder, web_server


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")
    return tmp_path / "cwd"


@pytest.fixture
def conversation():
    container_options("docker")
    return os.urandom(6).hex()


def bash(code, conversation, **more):
    return execute({"executor": "bash", "code": code, **more}, conversation)["message"]


def python(code, conversation):
    return execute({"executor": " python ", "code": code, "files_to_copy": None}, conversation_id=conversation)[
        "message"
    ]


def refusal(request, *roots):
    with pytest.raises(NotRun) as refused:
        Order.read(request).prepare(lambda: pytest.fail("a computer was started"), roots)
    return str(refused.value)


def test_a_conversation_has_one_container_for_an_hour(conversation, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "1")
    assert execute({"executor": "Bash", "code": 'a=1; echo "it\'s" \'"$a"\''}, conversation) == {
        "message": 'it\'s "$a"\n'
    }
    assert bash("echo $a $HOST_SECRET", conversation) == "1\n"
    assert python("x = 21; print('a \"b\"')", conversation) == 'a "b"\n'
    assert python("x * 2", conversation) == "42"
    assert bash("printf no; false", conversation) == "no\nExit status 1."
    assert "ZeroDivisionError" in python("1/0", conversation)
    assert engine("docker", "inspect", "--format={{.Config.Image}}", PREFIX + conversation) == "python:3.10-slim"
    with Computer(name=PREFIX + conversation) as pc:
        assert (pc.options.idle_timeout, pc.options.network) == (3600, ("*",))


def test_other_ids_and_calls_with_no_id_share_nothing(conversation):
    for each in (f"{conversation}/a", f"{conversation}_a", None, None, ""):
        assert bash("ls; touch mine", each) == ""
    assert len(named.running()) == 2


def test_files_appear_at_the_same_paths(conversation, folder):
    (folder / "data").mkdir()
    (folder / "data" / "it's.csv").write_text("a")
    (folder / "relative").write_text("b")
    path = folder / "data" / "it's.csv"
    assert bash(f'cat "{path}" relative', conversation, files_to_copy=[str(path), "relative"]) == "ab"


def test_the_users_own_network_is_out_of_reach(conversation):
    with web_server(Recorder) as server:
        said = bash(f"curl -s --noproxy '' http://127.0.0.1:{server.port}", conversation)
    assert "hutch refused" in said and server.requests == []


def test_one_setting_gives_the_container_its_own_network(conversation, monkeypatch):
    monkeypatch.setenv("HUTCH_ETENDO_NETWORK", "Container")
    other = engine("docker", "run", "--detach", "--rm", DEFAULT, "sleep", "60")
    try:
        address = engine("docker", "inspect", "--format={{.NetworkSettings.Networks.bridge.IPAddress}}", other)
        assert "4 packets transmitted, 4 received" in bash(f"ping -c 4 {address}", conversation)
    finally:
        engine("docker", "rm", "--force", other)


def test_a_failure_to_start_is_a_message(conversation, monkeypatch):
    monkeypatch.setenv("HUTCH_ETENDO_IMAGE", "hutch-test:no-python")
    assert "hutch-test:no-python has no Python" in bash("true", conversation)


def test_with_no_engine_the_local_backend_serves(tmp_path, monkeypatch):
    monkeypatch.chdir(Path(__file__).parent)  # unlike /tmp, not a place where a sandbox can write anyway
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools" / "bwrap").symlink_to(shutil.which("bwrap"))
    monkeypatch.setenv("PATH", str(tmp_path / "tools"))
    monkeypatch.setenv("HUTCH_ETENDO_NETWORK", "container")
    assert bash(f"a=1; cat '{__file__}'", 42, files_to_copy=[__file__]) == Path(__file__).read_text()
    assert bash("echo $a", "42") == "1\n"
    with Computer(name=f"{PREFIX}42") as pc:
        assert (pc.info.backend, pc.options.network) == ("local", ("*",))


@pytest.mark.parametrize(
    ("request_", "named_in_message"),
    [
        ({"executor": "ruby", "code": "1"}, "'ruby'"),
        ({"code": "1"}, "executor"),
        ({"executor": "bash"}, "code"),
        ({"executor": "bash", "code": "ls", "files_to_copy": ["absent.txt"]}, "absent.txt does not exist"),
        ({"executor": "bash", "code": "ls", "files_to_copy": [5]}, "files_to_copy"),
        ({"executor": "bash", "code": "ls", "files_to_copy": 5}, "files_to_copy"),
        ("ls", "object"),
    ],
)
def test_a_bad_request_is_named_and_nothing_runs(folder, request_, named_in_message):
    assert named_in_message in refusal(request_, folder)


@pytest.mark.parametrize("path", ["../outside", "link", "../cwd-too/file", ".env", "a/b/c/d/.ssh/key", "a"])
def test_only_plain_files_under_the_roots_are_copied(tmp_path, folder, path):
    for name in ("outside", "cwd-too/file", "cwd/.env", "cwd/a/b/c/d/.ssh/key"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("SECRET")
    (folder / "link").symlink_to(tmp_path / "outside")
    assert refusal({"executor": "bash", "code": "ls", "files_to_copy": [path]}, folder).startswith(f"{path} ")


def test_the_hosts_environment_is_no_file_to_copy():
    request = {"executor": "bash", "code": "ls", "files_to_copy": ["/proc/self/environ"]}
    assert "is outside the folders" in refusal(request, Path("/"))


def test_the_roots_can_be_set(tmp_path, folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setenv("HUTCH_ETENDO_ROOTS", str(tmp_path / "elsewhere"))
    assert "is outside the folders" in bash("ls", "1", files_to_copy=["file"])


@settings(derandomize=True, database=None)
@given(st.text(st.characters(), min_size=1, max_size=300), st.text("aA_./ \n\ud800", min_size=1, max_size=3))
def test_ids_that_differ_get_different_valid_names(first, second):
    ids = {first, second, first + second, computer_name(first).removeprefix(PREFIX)}
    names = set(map(computer_name, ids))
    assert len(names) == len(ids)
    assert all(re.fullmatch(rf"{PREFIX}[A-Za-z0-9_.-]{{1,100}}", name) for name in names)
