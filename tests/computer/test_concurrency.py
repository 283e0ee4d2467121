import asyncio
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hutch import AsyncComputer, Computer
from hutch.stream.steps import INTERRUPT
from tests.helpers import count_inside


def test_threads_each_get_their_own_result(pc):
    def work(number):
        shell, python = pc.shell(f"echo {number}; (exit {number})"), pc.python(f"print({number}); {number}")
        return shell.stdout, shell.exit_code, python.stdout, python.value

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(work, range(100))) == [(f"{n}\n", n, f"{n}\n", str(n)) for n in range(100)]


def test_other_calls_run_while_the_shell_is_busy(pc):
    with ThreadPoolExecutor() as threads:
        running = threading.Event()
        waiting = threads.submit(
            pc.shell, "echo a; until [ -e go ]; do sleep 0.01; done", on_output=lambda _: running.set()
        )
        running.wait(30)
        queued = pc.shell("touch never", timeout=0.1)
        assert queued.timed_out and "not run" in queued.notice
        assert pc.python("1").value == "1"
        pc.exec(["touch", "go"])
        assert waiting.result().ok
    assert pc.shell("ls").stdout == "go\n"


def test_a_computer_outlives_the_thread_that_started_it(pc):
    thread = threading.Thread(target=pc.shell, args=["kept=1"])
    thread.start()
    thread.join()
    assert pc.shell("sleep 0.1; echo $kept").stdout == "1\n"


@pytest.mark.parametrize("command", ["sleep 4201", "sleep 4201 & yes"])
def test_ctrl_c_stops_the_command_and_keeps_the_state(pc, command):
    pc.shell("kept=1")
    threading.Timer(0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        pc.shell(f"{command}; touch never")
    signal.signal(signal.SIGINT, previous)
    assert pc.shell("echo $kept; ls").output == "1\n"
    assert count_inside(pc, "sleep 4201") == 0


def test_the_sync_api_inside_a_running_loop(pc):
    async def notebook():
        return pc.shell("echo hi").stdout, pc.python("1 + 1").value

    assert asyncio.run(notebook()) == ("hi\n", "2")


def test_the_async_api(make_computer, tmp_path):
    async def main():
        async with make_computer(AsyncComputer) as pc:
            heard = []

            async def listen(text):
                await asyncio.sleep(0)
                heard.append(text)

            results = await asyncio.gather(*(pc.shell(f"echo {n}") for n in range(20)), pc.python("2"))
            assert [each.stdout or each.value for each in results] == [*(f"{n}\n" for n in range(20)), "2"]
            await pc.files.write("big", bytes(5_000_000))
            await pc.files.download("big", tmp_path / "big")
            await pc.exec(["stat", "-c%s", "big"], on_output=listen)
            job = await pc.spawn("echo job")
            return heard, await job.read(10), await pc.changes()

    assert asyncio.run(main()) == (["5000000\n"], "job\n", [])


def test_one_computer_behind_both_apis(pc):
    pc.shell("x=1")
    assert asyncio.run(AsyncComputer.of(pc).shell("echo $x")).stdout == "1\n"


def test_cancelling_a_task_stops_the_code(make_computer):
    async def main():
        async with make_computer(AsyncComputer) as pc:
            await pc.python("x = 1")
            for call in (pc.python("while True: pass"), pc.shell("sleep 99; touch never")):
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(call, 0.3)
            return (await pc.python("x", timeout=10)).value, (await pc.shell("ls", timeout=10)).output

    assert asyncio.run(main()) == ("1", "")


def test_another_thread_can_interrupt_a_blocking_call(pc):
    interrupt = threading.Event()
    pc.start()

    def work():
        INTERRUPT.set(interrupt)
        pc.shell("a=1; echo begun; sleep 99; touch never", on_output=lambda _: interrupt.set())

    with ThreadPoolExecutor() as threads:
        assert isinstance(threads.submit(work).exception(10), KeyboardInterrupt)
    assert pc.shell("echo $a; ls", timeout=10).output == "1\n"


def test_both_apis_have_the_same_methods():
    assert {name for name in dir(Computer) if name[0] != "_"} == {name for name in dir(AsyncComputer) if name[0] != "_"}
