import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hutch import HutchError, Pool
from hutch.backends.local import LocalBackend
from hutch.errors import StartError


def test_each_computer_is_fresh_and_handed_out_once(backend_options):
    def use(_):
        with pool.take() as pc:
            return pc.shell("echo $A$used; used=1").stdout

    with Pool(size=2, env={"A": "a"}, **backend_options) as pool, ThreadPoolExecutor(3) as threads:
        assert list(threads.map(use, range(5))) == ["a\n"] * 5
        kept = pool.take()
    assert not kept.running
    with pytest.raises(HutchError, match="closed"):
        pool.take()


@pytest.mark.parametrize("backend", ["local"])
def test_map_is_bounded_and_a_failure_spoils_nothing_else(backend_options):
    slots = threading.BoundedSemaphore(2)

    def divide(pc, number):
        assert slots.acquire(blocking=False)
        try:
            return 6 // int(pc.shell(f"sleep 0.05; echo {number}").stdout)
        finally:
            slots.release()

    with Pool(size=4, **backend_options) as pool:
        outcomes = pool.map(divide, [1, 2, 0, 3, 6], concurrency=2)
    assert isinstance(outcomes.pop(2), ZeroDivisionError) and outcomes == [6, 3, 2, 1]


def test_bad_options_are_refused_at_once():
    for options in ({"size": 0}, {"name": "one"}, {"memory": "lots"}):
        with pytest.raises(HutchError):
            Pool(**options)
    with pytest.raises(HutchError, match="container backend"), Pool(backend="local", image="any"):
        pass


def test_an_option_that_can_be_read_only_once_holds_for_every_computer(tmp_path):
    (tmp_path / "a.private").write_text("made-up secret")
    with Pool(size=2, backend="local", workdir=tmp_path, hide=tmp_path.glob("*.private")) as pool:
        assert pool.map(lambda pc, _: "secret" in pc.shell("cat a.private").stdout, range(2)) == [False, False]


def test_map_refuses_a_coroutine_function():
    async def work(pc, item): ...

    with pytest.raises(HutchError, match="plain function"):
        Pool().map(work, [1])


def test_a_start_that_failed_in_the_background_spoils_no_later_item():
    room, refused = threading.Semaphore(1), threading.Event()

    class WithQuota(LocalBackend):
        def start(self, plan):
            if not room.acquire(blocking=False):
                refused.set()
                raise StartError("no room")
            return super().start(plan)

    with Pool(size=1, backend=WithQuota()) as pool:
        with pool.take():
            assert refused.wait(30)
        room.release()
        assert pool.take().shell("true").ok
        with pytest.raises(StartError, match="no room"):
            pool.take()
