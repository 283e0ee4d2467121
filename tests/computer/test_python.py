import pytest

from tests.helpers import count_inside, make_wheel


def test_runs_as_a_script_would_and_the_names_last(pc):
    code = (
        "import math\ndef area(r):\n    return math.pi * r * r\nif __name__ == '__main__':\n    print(round(area(1)))"
    )
    first = pc.python(code)
    assert (first.stdout, first.value) == ("3\n", None)
    assert pc.python("x = 21\nx * round(area(0.8))").value == "42"
    assert pc.python("_ + 1").value == "43"
    assert (pc.python("x; # quiet").value, pc.python("x # loud;").value) == (None, "21")


def test_system_exit_is_a_status(pc):
    result = pc.python('x = 1; print("a"); raise SystemExit(3)')
    assert (result.output, result.exit_code, result.restarted) == ("a\n", 3, False)
    assert pc.python("exit('why')").stderr == "why\n"
    assert pc.python("x").value == "1"


@pytest.mark.parametrize(("crash", "status"), [("os._exit(7)", 7), ("os.kill(os.getpid(), 9)", 137)])
def test_a_crash_says_that_the_variables_are_gone(pc, crash, status):
    result = pc.python(f"import os; x = 1; open('runs', 'a', buffering=1).write('once\\n'); {crash}")
    assert (result.exit_code, result.restarted) == (status, True)
    assert "variables are gone" in result.notice
    after = pc.python("print(2, 'x' in dir(), open('runs').read())")
    assert (after.stdout, after.restarted) == ("2 False once\n\n", False)


def test_a_timeout_keeps_the_variables(pc):
    pc.python("import asyncio, os, subprocess, time; x = 1")
    for endless in [
        "while True: pass",
        "time.sleep(99)",
        "await asyncio.sleep(99)",
        "subprocess.run(['sleep', '987'])",
        "for _ in range(9): os.system('sleep 987'); print('went on')",
    ]:
        result = pc.python(f"print('a')\n{endless}", timeout=0.3)
        assert (result.stdout, result.timed_out, result.restarted) == ("a\n", True, False), endless
        assert pc.python("x").value == "1"
    assert count_inside(pc, "sleep 987") == 0


def test_code_that_cannot_be_interrupted_is_killed(pc):
    pc.python("x = 1")
    result = pc.python("sum(range(10**12))", timeout=0.2)
    assert result.timed_out and result.restarted
    assert "NameError" in pc.python("x").stderr


def test_top_level_await_and_asyncio_run(pc):
    pc.python("import asyncio")
    assert pc.python("await asyncio.sleep(0, 5)").value == "5"
    assert pc.python("asyncio.run(asyncio.sleep(0, 6))").value == "6"
    pc.python("await asyncio.sleep(0); task = asyncio.ensure_future(asyncio.sleep(0.01, 7))")
    assert pc.python("await task").value == "7"
    assert pc.python("task = asyncio.create_task(asyncio.sleep(0, 8))\nawait task").value == "8"
    assert pc.python("await asyncio.sleep(0)\nasyncio.get_running_loop().is_running()").value == "True"


def test_postponed_annotations_last(pc):
    pc.python("from __future__ import annotations")
    assert pc.python("def f(x: Later): pass\nf.__annotations__").value == "{'x': 'Later'}"


@pytest.mark.isolated
def test_pip_shares_packages_with_the_interpreter(pc, tmp_path):
    assert not pc.python("import tiny").ok
    pc.files.upload(make_wheel(tmp_path), ".")
    installed = pc.shell("pip install --no-index ./tiny-*.whl")
    assert installed.ok, installed.output
    assert pc.python("import tiny; tiny.VALUE").value == "7"
    assert pc.shell("python -c 'import tiny; print(tiny.VALUE)'; tiny").output == "7\ntiny ran\n"
    assert pc.exec(["bash", "-lc", "python -c 'import tiny'"]).ok
    with pytest.raises(ImportError):
        import tiny  # noqa: F401


@pytest.mark.isolated
def test_an_editable_install_reaches_the_running_interpreter(pc):
    folder = pc.python("import os, sys; print([p for p in sys.path if 'site-p' in p and os.access(p, os.W_OK)][0])")
    assert pc.shell(f"mkdir src; echo VALUE=7 > src/tiny.py; echo $PWD/src > {folder.stdout.strip()}/tiny.pth").ok
    assert pc.python("import tiny; tiny.VALUE").value == "7"


def test_tracebacks_show_the_users_lines_and_none_of_ours(pc):
    pc.python("def divide(n):\n    return n / 0")
    for call in ('print("a"); divide(1)', 'import asyncio; print("a"); await asyncio.sleep(0); divide(1)'):
        result = pc.python(call)
        assert (result.stdout, result.exit_code) == ("a\n", 1)
        assert result.stderr.count("  File ") == 2 and call in result.stderr and "return n / 0" in result.stderr
        assert result.output.startswith("a\nTraceback") and result.output.endswith("division by zero\n")


def test_a_syntax_error_runs_nothing(pc):
    for broken in ("print('ran')\nx = (", "print('ran')\n(yield)"):
        result = pc.python(broken)
        assert result.stdout == "" and "SyntaxError" in result.stderr and "hutch" not in result.stderr


def test_source_as_people_save_it(pc):
    assert pc.python("\ufeffx = 'é'\r\n\r\nx\r\n").value == "'é'"
    assert pc.python(f"x = '{'a' * 300_000}'\nlen(x)").value == "300000"
    assert "return 1" in pc.python("import inspect\ndef f():\n    return 1\nprint(inspect.getsource(f))").stdout


def test_output_keeps_its_order(pc):
    code = (
        "import os, sys\nos.system('echo a'); print('b'); print('c', file=sys.stderr); print('d'); os.system('echo e')"
    )
    assert pc.python(code).output == "a\nb\nc\nd\ne\n"


def test_rich_objects(pc):
    code = """
class Table:
    def _repr_html_(self): return "<b>é</b>"
    def _repr_png_(self): return b"\\x89PNG", {}
    def _repr_latex_(self): return None
display(Table(), 5)
Table()
"""
    result = pc.python(code)
    assert result.displays == 2 * [{"text/html": "<b>é</b>", "image/png": b"\x89PNG"}]
    assert result.stdout == "5\n"
    assert pc.python("Table").displays == []


def test_a_repr_that_misbehaves(pc):
    assert "ZeroDivisionError" in pc.python("class A:\n    def __repr__(self): 1/0\nA()").stderr
    pc.python("class B:\n    def __repr__(self): return '\\udc80'\nB()").value.encode()
    assert "left out" in pc.python("'x' * 50_000_000").value


def test_the_cell_cannot_break_its_streams(pc):
    for sabotage in [
        "sys.stdout.close()",
        "os.close(1)",
        "os.closerange(3, 100)",
        "sys.stdin.close()",
        "sys.stdout = __import__('io').StringIO(); 1/0",
        "input()",
    ]:
        pc.python(f"import os, sys; x = 1; {sabotage}", timeout=10)
        assert pc.python("print(x)").output == "1\n", sabotage


def test_streams_can_be_reconfigured_and_c_output_is_not_held_back(pc):
    result = pc.python("import ctypes, sys; sys.stdout.reconfigure(encoding='utf-8'); ctypes.CDLL(None).puts(b'c');")
    assert result.output == "c\n"


def test_forks_and_process_pools(pc):
    pc.python("import multiprocessing\ndef double(n): return 2 * n")
    assert pc.python("with multiprocessing.Pool(2) as p: print(p.map(double, [1, 2]))").output == "[2, 4]\n"
    pc.python("import os; pid = os.fork()")
    assert [pc.python("pid > 0").value for _ in range(3)] == ["True"] * 3


def test_a_background_process_stays_out_of_later_results(pc):
    pc.python("import subprocess; p = subprocess.Popen('read x; echo late', shell=True, stdin=subprocess.PIPE)")
    assert pc.python("p.communicate(b'go\\n'); print(p.returncode)").output == "0\n"


def test_input_and_new_modules(pc):
    assert pc.python("input()", stdin="one\ntwo\n").value == "'one'"
    assert "EOFError" in pc.python("input()").stderr
    assert not pc.python("import fresh").ok
    pc.files.write("fresh.py", "VALUE = 3")
    assert pc.python("import fresh; fresh.VALUE").value == "3"
