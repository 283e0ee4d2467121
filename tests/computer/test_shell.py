import gzip
import io
import os
import random
import time

import pytest

from hutch import HutchError
from tests.helpers import count_inside


def unique_sleep():
    return f"sleep {random.SystemRandom().randrange(10**5, 10**6)}"


def test_keeps_folder_variables_functions_and_last_status(pc):
    pc.shell("mkdir sub && cd sub; plain=1; export shared=2; greet() { echo hello $1; }; (exit 7)")
    result = pc.shell('echo $? "${PWD##*/}" $plain $shared; greet you; echo oops >&2')
    assert (result.stdout, result.stderr) == ("7 sub 1 2\nhello you\n", "oops\n")
    assert result.ok and not result.restarted and result.notice == ""


def test_errexit_gives_true_statuses(pc):
    assert pc.shell("set -e").ok
    failed = pc.shell("false; echo never")
    assert (failed.exit_code, failed.stdout, failed.restarted) == (1, "", True)
    after = pc.shell("echo ok")
    assert (after.stdout, after.restarted) == ("ok\n", False)


@pytest.mark.parametrize(("ending", "status"), [("exit 3", 3), ("kill -9 $$", 137), ("exec sh -c 'exit 5'", 5)])
def test_a_new_shell_has_the_folder_and_the_exported_variables(pc, ending, status):
    pc.shell("cd /tmp; export A='one\n\"two' ; unset PAGER; plain=1")
    ended = pc.shell(ending)
    assert (ended.exit_code, ended.restarted) == (status, True)
    assert "exported variables" in ended.notice
    assert pc.shell('echo "$PWD $A [$PAGER$plain]"').stdout == '/tmp one\n"two []\n'


def test_state_from_the_call_that_exits_comes_back(pc):
    pc.shell("cd /tmp; export A=1; exit")
    assert pc.shell("echo $PWD $A").stdout == "/tmp 1\n"


def test_a_shell_lost_between_calls_is_reported(pc):
    pid = pc.shell("echo $$").stdout.strip()
    pc.exec(["sh", "-c", f"kill -9 {pid}; while kill -0 {pid}; do sleep 0.01; done"])
    result = pc.shell("echo ok")
    assert (result.stdout, result.restarted) == ("ok\n", True)


def test_awkward_commands(pc):
    for command, output in [
        ("true && cat <<'E'\nhi\nE", "hi\n"),
        ("", ""),
        ("# only a comment", ""),
        ("echo a \\\n b # c", "a b\n"),
        ("echo 'wow!' \"!!\"", "wow! !!\n"),
        ("echo a > /dev/stdout; echo é", "a\né\n"),
        ("cat; read x; echo $?", "1\n"),
        ("for i in 1 2; do echo $i; break; done; return; echo no", "1\n"),
    ]:
        assert pc.shell(command, timeout=10).stdout == output


def test_errors_leave_the_state_alone(pc):
    pc.shell("kept=yes")
    for broken in ['echo "a', "echo $(", "if true; then", "fi", "echo ${nope?}", "echo `", "echo $((1/0))", "nope"]:
        result = pc.shell(broken, timeout=10)
        assert result.exit_code and result.stderr and not result.timed_out, broken
        assert pc.shell("echo $kept").stdout == "yes\n"


SCRIPTS = [
    ': "${DIR:?need it}"\necho went on',
    'set -u\necho "$NOPE"\necho went on',
    "set -e\ntest -f nope && echo y\n! true",
    "set -euo pipefail\nfalse | true\necho went on",
    "set -e; trap 'echo cleanup' EXIT; false",
    "trap 'echo cleanup' EXIT\nexit 4",
    "set -e\n# nothing more",
    "set -e\ncat <<E\na }\nE\necho b \\\n c",
    "shopt -s extglob; set -u\ncase ab in @(ab|c)) echo yes;; esac",
    'echo a\necho "b',
]


def test_scripts_behave_as_in_bash_itself(pc):
    for script in SCRIPTS:
        pc.files.write("script", script)
        expected, result = pc.exec(["bash", "script"]), pc.shell(script)
        assert (result.stdout, result.exit_code) == (expected.stdout, expected.exit_code), script
        pc.shell("trap - EXIT; exit")


def test_strict_mode_lasts_and_spares_what_bash_spares(pc):
    pc.shell("set -eu; kept=1")
    assert pc.shell("test -f nope && echo y").exit_code == 1
    pc.shell("set +e")
    assert pc.shell("echo $nope\necho went on").stdout == ""
    assert pc.shell("echo $kept").stdout == "1\n"


def test_programs_that_page_see_no_terminal(pc):
    assert pc.shell("test -t 0 || test -t 1 || test -t 2 || echo $PAGER").stdout == "cat\n"


def test_a_background_job_lives_on_and_stays_out_of_later_results(pc):
    sleep = unique_sleep()
    started = pc.shell(
        f"(until [ -e go ]; do sleep 0.01; done; seq 50000; echo x >&2; : >done; {sleep}) & echo started"
    )
    assert started.output == "started\n"
    assert (
        pc.shell(": >go; until [ -e done ]; do sleep 0.01; done; sleep 0.1; echo mine", timeout=20).output == "mine\n"
    )
    assert count_inside(pc, sleep) == 1


def test_a_timeout_ends_the_calls_own_processes_only(pc):
    earlier, subshell, first, second, daemon = (unique_sleep() for _ in range(5))
    pc.shell(f"kept=1; {earlier} & (sleep 0.2; {subshell}; :) &")
    result = pc.shell(f"echo a; (setsid {daemon} &); sh -c '{first} & {second}'; echo never", timeout=1)
    assert (result.stdout, result.timed_out, result.ok, result.restarted) == ("a\n", True, False, False)
    assert [count_inside(pc, each) for each in (first, second, daemon, earlier, subshell)] == [0, 0, 0, 1, 1]
    assert pc.shell("echo $kept").output == "1\n"


def test_a_timeout_stops_every_kind_of_command(pc):
    pc.shell("kept=1")
    for endless in [
        "while :; do :; done",
        "f() { sleep 9; echo never; }; while :; do f; done\necho never",
        "x=$(sleep 9); echo never",
        "sleep 9 & wait; echo never",
        "sh -c 'trap \"\" TERM INT; while :; do sleep 9; done'; echo never",
        "trap 'echo caught' INT; while :; do sleep 1; done",
        "mkfifo p; cat <p; echo never",
    ]:
        result = pc.shell(endless, timeout=0.3)
        assert result.timed_out and "never" not in result.output, endless
        after = pc.shell("echo $kept")
        assert after.output == "1\n" and not after.restarted, endless


def test_a_stop_at_any_moment_of_a_pipeline_keeps_the_shell(pc):
    pc.shell("kept=1")
    for step in range(1, 31):
        result = pc.shell("while :; do /bin/echo a | cat | cat >/dev/null; done", timeout=step / 10_000)
        assert result.timed_out and not result.restarted
    assert pc.shell("echo $kept").output == "1\n"


def test_a_stop_that_comes_just_too_late_does_nothing(pc):
    shell = pc.shell("trap : INT; echo $$").stdout.strip()
    assert pc.exec(["sh", "-c", f"kill -s URG {shell}"]).ok
    assert "INT" in pc.shell("trap").output  # an interrupt would have reset it


def test_a_shell_that_cannot_be_interrupted_is_replaced(pc):
    result = pc.shell("export A=1")
    result = pc.shell("kill -STOP $$", timeout=0.2)
    assert result.timed_out and result.restarted
    assert pc.shell("echo $A").stdout == "1\n"


def test_a_removed_folder(pc):
    pc.shell("mkdir d; cd d; rmdir ../d")
    assert pc.shell("echo ok").stdout == "ok\n"
    pc.shell("exit")
    assert pc.shell("pwd").stdout == pc.info.cwd + "\n"


def test_a_virtual_environment_and_a_prompt(pc):
    assert pc.shell("python3 -m venv --without-pip v && . v/bin/activate").ok
    pc.shell("PS1=x; PROMPT_COMMAND='echo prompt'")
    assert pc.shell("command -v python").output == f"{pc.info.cwd}/v/bin/python\n"


def test_nothing_wedges_the_plumbing(pc):
    for sabotage in [
        "exec >/dev/null",
        "exec 2>&-",
        "exec </dev/zero",
        'for fd in 3 4 5 6 7 8 9; do eval "exec $fd>&-"; done',
        "exec 10>/dev/null 11>&- 12<&-",
        "set -r",
        "ulimit -n 5",
        "ulimit -n 12",
        "ulimit -n 14",
        "enable -n echo",
        "set -o noclobber -u -n; IFS=x; umask 777",
        "alias echo=false printf=false export=false; eval() { :; }; export() { :; }",
        "trap 'printf junk' DEBUG; trap - DEBUG",
        "set -x; set +x; PATH=",
    ]:
        assert not pc.shell(sabotage, timeout=10).timed_out, sabotage
        assert pc.shell("\\echo ok", timeout=10).stdout == "ok\n", sabotage


def test_output_that_goes_through_a_process_substitution_is_kept(pc):
    assert pc.shell("exec > >(tee log) 2>&1; echo a").stdout == "a\n"
    assert pc.shell("sleep 0.01; printf 'b\\na\\n' > >(sort)").stdout == "a\nb\n"
    assert pc.shell("sleep 60 > >(cat) & echo started", timeout=10)[:2] == ("started\n", "")


@pytest.mark.isolated
def test_cleaning_up_everything_writable(pc):
    pc.shell("kept=1; find /tmp /dev/shm /.hutch/run -mindepth 1 -delete")
    assert pc.shell("echo $kept").stdout == "1\n"
    assert pc.python("1").value == "1"


@pytest.mark.isolated
def test_removing_the_top_folder_leaves_a_working_computer(pc):
    pc.shell('rm -rf "$PWD"')
    assert pc.python("open('made', 'w').close()").ok and pc.exec(["ls"]).stdout == "made\n"


def test_a_long_command_arrives_whole(pc):
    assert pc.shell(f"x='{'é' * 300_000}'; printf %s \"$x\" | wc -c").stdout.strip() == "600000"


@pytest.mark.isolated
def test_killing_python_leaves_a_working_computer(pc):
    pc.python("x = 1")
    pc.shell("pkill python; pkill -9 python; kill -9 1; sleep 0.1")
    assert pc.shell("echo ok").stdout == "ok\n"
    result = pc.python("2")
    assert (result.value, result.restarted) == ("2", True)


def test_a_nul_is_refused(pc):
    pc.shell("kept=1")
    with pytest.raises(HutchError, match="NUL"):
        pc.shell("echo a\0b")
    assert pc.shell("echo $kept").stdout == "1\n"


def test_there_is_no_terminal_to_reach(pc):
    result = pc.shell("echo x > /dev/tty; read y < /dev/tty", timeout=10)
    assert result.exit_code == 1 and result.stderr.count("/dev/tty") == 2


def test_input(pc):
    assert pc.shell("read a; cat; echo $a", stdin="one\ntwo\n").stdout == "two\none\n"
    assert pc.shell("cat; echo end", stdin=b"").stdout == "end\n"
    assert pc.shell("cat | wc -c", stdin=bytes(10_000_000)).stdout.strip() == "10000000"
    assert pc.shell("echo unread", stdin=io.BytesIO(bytes(10_000_000))).stdout == "unread\n"
    assert pc.shell("cat").stdout == ""
    assert pc.shell("sleep 0.1; cat /dev/stdin", stdin="hi", timeout=20).stdout == "hi"
    with pytest.raises(HutchError, match="stdin could not be read"):
        pc.shell("wc -c > count", stdin=gzip.GzipFile(fileobj=io.BytesIO(b"not gzip")))


def test_input_that_never_ends(pc):
    reader, writer = os.pipe()
    os.write(writer, b"first\n")
    with open(reader, "rb", buffering=0, closefd=False) as stdin:
        assert pc.shell("head -1", stdin=stdin, timeout=10).stdout == "first\n"
        os.close(writer)


def test_exec_shares_no_state_and_runs_beside_the_shell(pc):
    pc.shell("export A=shell; mkdir sub; cd /")
    result = pc.exec(["sh", "-c", 'echo "[$A] $B ${PWD##*/} $0"; cat; exit 3', "$(x)"], "sub", {"B": "b"}, "in")
    assert (result.stdout, result.exit_code) == ("[] b sub $(x)\nin", 3)


def test_exec_failures_are_results(pc):
    missing = pc.exec(["no-such-program"])
    assert missing.exit_code == 127 and "no-such-program" in missing.stderr
    assert "nowhere" in pc.exec(["true"], cwd="nowhere").stderr
    assert pc.exec(["/etc/passwd"]).exit_code == 126
    sleep, started = unique_sleep(), time.monotonic()
    assert pc.exec(["sh", "-c", f"{sleep} & {sleep}"], timeout=0.2).timed_out
    assert count_inside(pc, sleep) == 0 and time.monotonic() - started < 30
    with pytest.raises(HutchError, match="list"):
        pc.exec("ls -l")


def test_given_variables(make_computer):
    pc = make_computer(env={"GIVEN": "a 'b'\n$c", "PYTHONHASHSEED": "0"})
    assert pc.shell('printf %s "$GIVEN"').stdout == "a 'b'\n$c"
    assert pc.python("import os, sys; os.environ['GIVEN'], sys.flags.hash_randomization").value == repr(
        ("a 'b'\n$c", 0)
    )
