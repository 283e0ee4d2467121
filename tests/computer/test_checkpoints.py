import os

import pytest

from hutch import HutchError
from hutch.core.marks import MAX_MARKS
from tests.helpers import make_wheel


@pytest.fixture(params=["empty", "staged", "copy"])
def folder_options(request, tmp_path):
    (tmp_path / "project").mkdir()
    return {
        "empty": {},
        "staged": {"workdir": tmp_path / "project"},
        "copy": {"workdir": tmp_path / "project", "staging": "copy"},
    }[request.param]


def test_the_shell_and_live_variables_come_back_many_times(pc):
    pc.shell("mkdir d; cd d; plain=1; list=(a 'b c'); f() { echo f; }; alias g='echo g'; set -o pipefail")
    pc.python("import random; numbers = (n for n in range(9)); next(numbers); random.seed(1)")
    mark = pc.checkpoint()
    expected = pc.python("next(numbers), random.random()").value
    for _ in range(2):
        pc.shell("cd /; plain=2; unset -f f; export late=1; set +o pipefail")
        pc.python("late = 1; del numbers")
        pc.rollback(mark)
        shell = pc.shell('echo "${PWD##*/} $plain ${list[1]} [$late]"; f; g; false | true')
        assert (shell.output, shell.exit_code, shell.restarted) == ("d 1 b c []\nf\ng\n", 1, False)
        assert pc.python("next(numbers), random.random()").value == expected
        assert pc.python("'late' in dir()").value == "False"
    assert pc.python("import os; os._exit(3)").exit_code == 3
    pc.rollback(mark)
    assert pc.python("next(numbers)").value == "1"


@pytest.mark.isolated
def test_files_and_open_files_come_back(make_computer, folder_options):
    pc = make_computer(**folder_options)
    pc.shell("mkdir d; cd d; seq 99999 > lines")
    pc.python("lines = open('d/lines'); next(lines); log = open('log', 'w', buffering=1); log.write('kept\\n')")
    mark = pc.checkpoint()
    for _ in range(2):
        assert pc.python("log.write('new\\n'); sum(1 for _ in lines)").value == "99998"
        assert pc.shell("cat ../log; cd ..; rm -r d; touch late").stdout == "kept\nnew\n"
        pc.rollback(mark)
        assert pc.shell("ls . ..").stdout == ".:\nlines\n\n..:\nd\nlog\n"


def test_patterns_and_traps_come_back_and_options_stay_out_of_jobs(pc):
    pc.shell("shopt -s extglob\ng() { case $1 in @(a|b)) echo g;; esac; }\nshopt -u extglob\nz() { echo z; }")
    pc.shell("export -f z; trap 'echo trapped' USR1; set -e")
    pc.rollback(pc.checkpoint())
    job = pc.spawn("false; z")
    assert (job.wait(20), job.read()) == (0, "z\n")
    assert pc.shell("shopt -s extglob; g a; z; kill -USR1 $$").stdout == "g\nz\ntrapped\n"


def test_a_file_that_a_library_closes_in_forks(pc):
    pc.python("import os; cache = open('cache', 'w'); os.register_at_fork(after_in_child=cache.close)")
    pc.rollback(pc.checkpoint())
    assert pc.python("cache.closed").value == "True"


def test_the_event_loop_gets_new_threads(pc):
    pc.python("import asyncio; await asyncio.to_thread(int)")
    pc.rollback(pc.checkpoint())
    assert pc.python("await asyncio.to_thread(int, '4')", timeout=20).value == "4"


def test_a_mark_says_what_it_cannot_keep(pc):
    pc.python("import threading, time; threading.Thread(target=time.sleep, args=[99], daemon=True).start()")
    pc.spawn("sleep 99")
    pc.python("import mmap; shared = mmap.mmap(-1, 4)")
    said = " ".join(pc.checkpoint().not_kept)
    assert "threads (1)" in said and "processes (1)" in said and "shared memory" in said


def test_marks_are_capped(pc):
    marks = [pc.checkpoint() for _ in range(MAX_MARKS + 1)]
    pc.rollback(marks[1])
    pc.forget(marks[1])
    for gone in marks[:2]:
        with pytest.raises(HutchError, match="lost"):
            pc.rollback(gone)


@pytest.mark.isolated
def test_a_lost_mark_changes_nothing(pc):
    pc.python("x = 1")
    mark = pc.checkpoint()
    assert mark.not_kept == ()
    pc.shell("touch late; pkill -9 python; sleep 0.2")
    with pytest.raises(HutchError, match="lost"):
        pc.rollback(mark)
    assert pc.shell("ls").stdout == "late\n"


@pytest.mark.isolated
def test_a_fork_starts_the_same_and_goes_its_own_way(make_computer, folder_options, tmp_path):
    pc = make_computer(**folder_options)
    pc.files.upload(make_wheel(tmp_path), "/tmp")
    assert pc.shell("pip install --no-index /tmp/tiny-*.whl && mkdir d && cd d && echo both > file && plain=1").ok
    with pc.fork() as twin:
        assert twin.shell("echo $plain; cat file; tiny; echo twin > file").output == "1\nboth\ntiny ran\n"
        pc.shell("touch mine")
        assert (twin.shell("ls").stdout, pc.shell("cat file").stdout) == ("file\n", "both\n")
    assert os.listdir(tmp_path / "project") == []


@pytest.mark.isolated
def test_a_named_computer_has_marks_and_forks(make_computer, tmp_path):
    pc = make_computer(name=os.urandom(4).hex(), workdir=tmp_path / "cwd")
    pc.shell("touch early")
    mark = pc.checkpoint()
    pc.shell("touch late")
    pc.rollback(mark)
    with pc.fork() as twin:
        assert [change.path for change in twin.changes()] == ["early"]
