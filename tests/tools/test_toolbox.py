import pytest

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("shell", '{"command":', "not valid JSON"),
        ("shell", "", "command: Field required"),
        ("shell", None, "command: Field required"),
        ("shell", "[]", "must be a JSON object"),
        ("shell", "[" * 100_000, "not valid JSON"),
        ("shell", {"command": 5}, "command: Input should be a valid string"),
        ("shell", {"command": "touch m", "cwd": "/"}, "cwd: Extra inputs"),
        ("shell", {"command": "touch m \ud800"}, "Invalid JSON"),
        ("shell", {"command": "touch m\0"}, "NUL"),
        ("write_file", {"path": "m\0", "content": ""}, "path: String should match"),
        ("bash", {"command": "touch m"}, "no tool 'bash'. The tools are: shell, python"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_call_runs_nothing_and_says_what_is_wrong(box, name, arguments, complaint):
    outcome = box.call(name, arguments)
    assert not outcome.ok and complaint in outcome.text
    assert box.computer.files.list(".") == []


def test_shell_and_python_keep_their_state_and_report_the_truth(box):
    box.call("shell", {"command": "A=1"})
    box.call("python", '{"code": "x = 21"}')
    assert box.call("shell", {"command": "echo $A; false"}).text == "1\n[exit status 1]"
    assert box.call("python", {"code": "print('a'); x * 2"}).text == "a\n42\n[exit status 0]"


def test_schemas_and_annotations(box):
    assert box.tools["shell"].input_schema() == {
        "type": "object",
        "properties": {"command": {"type": "string", "minLength": 1}},
        "required": ["command"],
        "additionalProperties": False,
    }
    assert {name for name, tool in box.tools.items() if tool.read_only} == {
        "read_file",
        "read_job",
        "read_memory",
        "search_memory",
    }
    assert all(tool.description() and tool.read_only != tool.destructive for tool in box.tools.values())


def test_write_then_read_a_range(box):
    assert box.call("write_file", {"path": "new/é.txt", "content": "a\nb\nc\n"}).ok
    assert box.call("read_file", {"path": "new/é.txt", "start": 2, "lines": 1}).text == "b\n[lines 2 to 2 of 3]"
    assert "there are 3 lines" in box.call("read_file", {"path": "new/é.txt", "start": 9}).text


def test_reading_what_is_not_text(box):
    box.computer.files.write("picture", PNG)
    box.computer.files.write("blob", b"a\0b")
    box.computer.shell("mkfifo pipe; truncate -s 20M huge")
    assert [(i.media_type, i.data) for i in box.call("read_file", {"path": "picture"}).images] == [("image/png", PNG)]
    for path, complaint in {"blob": "not UTF-8", "huge": "over 16 MiB", "gone": "No such file", "pipe": "pipe"}.items():
        outcome = box.call("read_file", {"path": path})
        assert not outcome.ok and complaint in outcome.text


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"a\nb\nc\n", b"x\n\\1\nc\n"),
        (b"a\r\nb\r\nc\r\n", b"x\r\n\\1\r\nc\r\n"),
        (b"\xef\xbb\xbfa\r\nb\r\n\xff", b"\xef\xbb\xbfx\r\n\\1\r\n\xff"),
    ],
)
def test_an_edit_matches_any_line_end_and_keeps_every_other_byte(box, before, after):
    box.computer.files.write("f", before)
    box.computer.shell("chmod 755 f")
    assert box.call("edit_file", {"path": "f", "old": "a\nb", "new": "x\n\\1"}).ok
    assert box.computer.files.read("f") == after
    assert box.computer.shell("test -x f").ok


def test_an_unclear_edit_changes_nothing(box):
    box.computer.files.write("f", b"port = 80\nport = 80\n")
    assert "occurs 2 times" in box.call("edit_file", {"path": "f", "old": "80", "new": "81"}).text
    assert "'port = 80'" in box.call("edit_file", {"path": "f", "old": "port=80", "new": ""}).text
    assert box.computer.files.read("f") == b"port = 80\nport = 80\n"
    assert box.call("edit_file", {"path": "f", "old": "80", "new": "81", "replace_all": True}).ok
    assert box.computer.files.read("f") == b"port = 81\nport = 81\n"


def test_a_job_is_started_typed_into_and_read_to_its_end(box):
    started = box.call("start_job", {"command": "read name; echo hi $name; exit 3", "wait": 0})
    (job,) = box.computer.jobs()
    assert started.text == f"[job {job.id} is running]"
    ended = box.call("write_job", {"job": job.id, "text": "Ada\n", "wait": 30})
    assert (ended.text, ended.ok) == (f"hi Ada\n[job {job.id} ended with exit status 3]", False)


def test_a_job_is_stopped(box):
    box.call("start_job", {"command": "sleep 301", "wait": 0.05})
    (job,) = box.computer.jobs()
    assert "is running" in box.call("read_job", {"job": job.id, "wait": 0}).text
    assert box.call("stop_job", {"job": job.id}).ok
    assert not box.computer.shell("pgrep -f 'sleep 30[1]'").ok
    assert "There is no job 999" in box.call("read_job", {"job": 999}).text


def test_an_edit_does_not_corrupt_utf_16(box):
    box.computer.files.write("f", before := "a\r\nb\r\n".encode("utf-16"))
    assert "not UTF-8" in box.call("edit_file", {"path": "f", "old": "b", "new": "cc"}).text
    assert box.computer.files.read("f") == before


def test_an_edit_that_misses_shows_the_bytes_that_are_not_utf_8(box):
    box.computer.files.write("f", "un café noir".encode("latin-1"))
    assert "xe9" in box.call("edit_file", {"path": "f", "old": "un caf\ufffd noir", "new": ""}).text
