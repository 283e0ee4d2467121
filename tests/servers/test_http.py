"""The HTTP API, as a client uses it."""

import base64
import gzip
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import httpx2
import pytest

from tests.helpers import eventually
from tests.servers.server import Server, events_of


def test_a_computer_is_made_listed_and_removed(server):
    made = server.http.post("/v1/computers", json={"name": "one", "env": {"A": "1"}})
    assert (made.status_code, made.json()["cwd"], made.json()["network"]) == (201, "/workspace", False)
    assert server.shell("/v1/computers/one", "echo $A")["stdout"] == "1\n"
    assert server.http.post("/v1/computers", json={"name": "one"}).status_code == 200
    assert server.http.post("/v1/computers", json={"name": "one", "env": {"A": "2"}}).status_code == 409
    assert "one" in [each["name"] for each in server.http.get("/v1/computers").json()]

    assert server.http.delete("/v1/computers/one").status_code == 204
    assert server.http.delete("/v1/computers/one").status_code == 404
    assert server.http.post("/v1/computers/one/shell", json={"command": "true"}).status_code == 404
    assert server.http.post("/v1/computers/one/shell", json={"command": "true", "stream": True}).status_code == 404


def test_calls_keep_state_and_give_the_true_status(server, computer):
    server.shell(computer, "a=1")
    result = server.shell(computer, r"cat; printf $a; printf '\377' >&2; (exit 3)", stdin="in")
    assert (result["stdout"], result["stderr"], result["exit_code"], result["ok"]) == ("in1", "\ufffd", 3, False)
    assert server.shell(computer, "sleep 9", timeout=0.2)["timed_out"]
    program = {"argv": ["sh", "-c", "echo $PWD $B $a"], "cwd": "/tmp", "env": {"B": "b"}}
    assert server.http.post(f"{computer}/exec", json=program).json()["stdout"] == "/tmp b\n"


def test_python_gives_values_and_images(server, computer):
    server.http.post(f"{computer}/python", json={"code": "class A:\n def _repr_png_(self): return b'\\x89PNG'"})
    result = server.http.post(f"{computer}/python", json={"code": "A()"}).json()
    assert base64.b64decode(result["displays"][0]["image/png"]) == b"\x89PNG"
    assert server.http.post(f"{computer}/python", json={"code": "6 * 7"}).json()["value"] == "42"


def test_output_is_streamed_while_the_code_runs(server, computer):
    command = "echo a; until [ -e go ]; do sleep 0.02; done; printf 'b\\n\\nevent: result\\r' >&2; false"
    with server.http.stream("POST", f"{computer}/shell", json={"command": command, "stream": True}) as reply:
        events = events_of(reply)
        assert next(events) == ("stdout", {"text": "a\n"})
        server.http.put(f"{computer}/files", params={"path": "go"})
        *errors, (last, result) = events
    assert "".join(data["text"] for name, data in errors if name == "stderr") == "b\n\nevent: result\r"
    assert (last, result["exit_code"]) == ("result", 1)


@pytest.mark.parametrize("text", ["a\u2028b\x85", "\0" * 2**20], ids=["line ends of Unicode", "long"])
def test_any_output_can_be_streamed_to_a_client_that_reads_lines(server, computer, text):
    server.http.put(f"{computer}/files", params={"path": "text"}, content=text)
    with server.http.stream("POST", f"{computer}/shell", json={"command": "cat text", "stream": True}) as reply:
        *pieces, (_, result) = events_of(reply)
    assert "".join(data["text"] for _, data in pieces) == text
    assert (result["stdout"][:100], result["truncated"]) == (text[:100], len(text) > 100)


def test_a_stream_ends_in_an_error_when_its_computer_goes(server):
    computer = server.create()
    with server.http.stream("POST", f"{computer}/shell", json={"command": "echo a; sleep 50", "stream": True}) as reply:
        events = events_of(reply)
        next(events)
        server.http.delete(computer)
        assert [name for name, _ in events] == ["error"]


@pytest.mark.parametrize("command", ["echo a; sleep 50", "yes"])
def test_hanging_up_on_a_stream_stops_the_code(server, computer, command):
    body = {"command": f"a=1; {command}; touch never", "stream": True}
    with server.http.stream("POST", f"{computer}/shell", json=body) as reply:
        next(events_of(reply))
    assert server.shell(computer, "echo $a; ls", timeout=10)["stdout"] == "1\n"


def test_a_client_that_stops_reading_holds_the_shell_no_longer_than_its_timeout(server, computer):
    flood = "import os\nwhile 1: os.write(1, b'o' * 2**20); os.write(2, b'e' * 2**20)"
    body = {"command": f'python3 -c "{flood}" & yes >&2', "stream": True, "timeout": 1}
    with server.http.stream("POST", f"{computer}/shell", json=body) as reply:
        events = events_of(reply)
        next(events)
        assert server.shell(computer, "echo free", timeout=8)["stdout"] == "free\n"
        *_, (last, result) = events
    assert (last, result["timed_out"]) == ("result", True)


def test_hanging_up_on_a_plain_call_stops_the_code(server, computer):
    with pytest.raises(httpx2.ReadTimeout):
        server.http.post(f"{computer}/shell", json={"command": "a=1; sleep 50; touch never"}, timeout=1)
    assert server.shell(computer, "echo $a; ls", timeout=10)["stdout"] == "1\n"


@pytest.mark.parametrize("path", ["a b.txt", "it's", "-n", "$(touch z)", "é.txt", "new/folder/a?b#c", "/tmp/x"])
def test_files_go_in_and_out_unchanged(server, computer, path):
    files, query, content = f"{computer}/files", {"path": path}, bytes(range(256))
    assert server.http.put(files, params=query, content=content).status_code == 204
    assert server.http.get(files, params=query).content == content
    assert server.http.get(f"{files}/stat", params=query).json()["size"] == 256
    assert server.http.delete(files, params=query).status_code == 204
    assert server.http.get(files, params=query).status_code == 404


def test_an_upload_that_breaks_off_writes_nothing_and_is_no_fault_of_the_servers(server, computer):
    def half():
        yield b"half"
        raise InterruptedError

    with pytest.raises((InterruptedError, httpx2.TransportError)):
        server.http.put(f"{computer}/files?path=a", content=half())
    assert server.shell(computer, "ls")["stdout"] == ""
    assert "Traceback" not in server.log


def test_a_file_in_a_wrapping_is_not_stored_with_it(server, computer):
    for wrapped in {"files": {"file": b"a"}}, {"content": gzip.compress(b"a"), "headers": {"Content-Encoding": "gzip"}}:
        assert server.http.put(f"{computer}/files?path=a", **wrapped).status_code == 422
    assert server.shell(computer, "ls")["stdout"] == ""


def test_files_that_cannot_be_served_get_a_reason(server, computer):
    server.shell(computer, r"mkfifo pipe; mkdir folder; truncate -s 3M big; touch $'\377'")
    replies = {path: server.http.get(f"{computer}/files", params={"path": path}) for path in ("pipe", "folder", "big")}
    assert {path: reply.status_code for path, reply in replies.items()} == {"pipe": 409, "folder": 409, "big": 413}
    assert "2 MiB" in replies["big"].json()["detail"]
    listing = server.http.get(f"{computer}/files/list").json()
    assert {entry["name"] for entry in listing} == {"pipe", "folder", "big", r"\udcff"}


def test_a_job_takes_input_and_gives_output(server, computer):
    job = f"{computer}/jobs/{server.http.post(f'{computer}/jobs', json={'command': 'cat; exit 4'}).json()['id']}"
    server.http.post(f"{job}/write", json={"text": "hi\n"})
    reading = server.http.post(f"{job}/read", params={"wait": 10}).json()
    assert (reading["output"], reading["exit_code"]) == ("hi\n", None)
    server.http.post(f"{job}/write", json={"text": "", "end": True})
    assert server.http.get(job, params={"wait": 10}).json()["exit_code"] == 4

    sleeper = server.http.post(f"{computer}/jobs", json={"command": "sleep 99"}).json()["id"]
    server.http.post(f"{computer}/jobs/{sleeper}/kill")
    eventually(lambda: all(job["exit_code"] for job in server.http.get(f"{computer}/jobs").json()))
    assert server.http.get(f"{computer}/jobs/99").status_code == 404


def test_changes_wait_until_applied_and_risky_ones_wait_for_the_operator(server, root):
    (folder := root / "project").mkdir()
    computer = server.create(workdir=str(folder))
    server.shell(computer, "echo new > a.txt; echo 'echo hi' > .envrc")
    assert "+new" in server.http.get(f"{computer}/diff").text
    assert not [*folder.iterdir()]
    applied = server.http.post(f"{computer}/apply").json()
    assert [change["path"] for change in applied["held"]] == [".envrc"]
    assert [path.name for path in folder.iterdir()] == ["a.txt"]
    server.http.post(f"{computer}/discard")
    assert server.http.get(f"{computer}/changes").json() == []


@pytest.mark.parametrize("action", ["apply", "discard"])
def test_naming_some_changes_does_not_act_on_them_all(server, root, action):
    (folder := root / f"some-{action}").mkdir()
    computer = server.create(workdir=str(folder))
    server.shell(computer, "touch a b")
    for naming in {"json": {"paths": ["a"]}}, {"params": {"path": "a"}}, {"data": {"path": "a"}}:
        assert server.http.post(f"{computer}/{action}", **naming).status_code == 422
    assert len(server.http.get(f"{computer}/changes").json()) == 2
    assert server.http.post(f"{computer}/{action}", json={}).is_success


@pytest.mark.parametrize(("shown", "by_a_proxy"), [("changes?etag=true", ""), ("diff", "W/")])
def test_only_what_was_approved_is_applied(server, root, shown, by_a_proxy):
    (folder := root / f"approved-{shown}").mkdir()
    computer = server.create(workdir=str(folder))
    server.shell(computer, "echo good > a.txt")
    approval = {"If-Match": by_a_proxy + server.http.get(f"{computer}/{shown}").headers["etag"]}
    server.shell(computer, "echo evil > a.txt")
    assert server.http.post(f"{computer}/apply", headers=approval).status_code == 412
    assert not [*folder.iterdir()]
    server.shell(computer, "echo good > a.txt")
    assert server.http.post(f"{computer}/apply", headers=approval).status_code == 200
    assert (folder / "a.txt").read_text() == "good\n"


def test_conversations_keep_their_state_and_share_none(server):
    ids = ["42", "42\n", "a/b", "a-b", "A-b", "é ?#%", "x" * 300]

    def converse(id):
        server.execute(quote(id, safe=""), f"mine = {id!r}", " Python ", files_to_copy=None).raise_for_status()
        return server.execute(quote(id, safe=""), "print(mine)", "python").json()["message"].removesuffix("\n")

    with ThreadPoolExecutor(len(ids)) as threads:
        assert list(threads.map(converse, ids)) == ids
    assert server.http.delete("/v1/conversations/42").status_code == 204
    assert "NameError" in server.execute("42", "print(mine)", "python").json()["message"]


def test_a_conversations_reply_is_fit_for_a_model(server):
    drawn = server.execute("fit", r"printf '\r%s' $(seq 1000); printf '\e[31m red\e[0m\r\nb\r\n'")
    assert drawn.json() == {"message": "1000 red\nb\n"}
    long = server.execute("fit", "seq 300000; false").json()["message"]
    assert long.startswith("1\n2\n") and long.endswith("\n300000\nExit status 1.")
    assert "left out" in long and len(long) < 101_000


def test_addresses_that_are_not_utf_8_are_refused_since_they_would_all_read_the_same(server, computer):
    for reply in server.execute("%FF", "true"), server.http.put(f"{computer}/files?path=%FE"):
        assert (reply.status_code, "UTF-8" in reply.text) == (400, True)


def test_simultaneous_first_calls_meet_in_one_computer(server):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(lambda _: server.execute("crowd", "echo >> tally").raise_for_status(), range(6)))
    assert server.execute("crowd", "wc -l < tally").json()["message"].strip() == "6"


def test_a_conversation_copies_files_from_the_roots_only(server, root, tmp_path):
    (root / "in.txt").write_text("inside")
    (tmp_path / "out.txt").write_text("private")
    inside, outside = (
        server.execute("files", f"cat {path}", files_to_copy=[str(path)]).json()["message"]
        for path in (root / "in.txt", tmp_path / "out.txt")
    )
    assert inside == "inside"
    assert server.execute("files", "echo ok", files_to_copy=str(root / "in.txt")).json() == {"message": "ok\n"}
    assert "out.txt" in outside and "private" not in outside
    assert "ruby" in server.execute("files", "puts 1", "ruby").json()["message"]


def test_a_file_is_copied_from_a_root_that_a_sandbox_could_not_make(hutch_home):
    file = Path(__file__)
    with Server(hutch_home, "--root", file.parent) as server:
        assert server.execute(1, f"cat {file}", files_to_copy=[str(file)]).json()["message"] == file.read_text()
