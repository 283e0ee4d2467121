import re
import tracemalloc

import pytest


def test_any_bytes_become_valid_text(pc):
    for command, text in [("printf x", "x"), (r"printf 'a\377b'", "a\ufffdb"), (r"printf 'a\0b'", "a\0b")]:
        result = pc.shell(command)
        assert result.stdout == result.output == text


def test_a_character_split_by_the_other_stream(pc):
    result = pc.shell(r"printf '\303'; sleep 0.05; printf e >&2; sleep 0.05; printf '\251\303'")
    assert (result.stdout, result.stderr, result.output) == ("é\ufffd", "e", "eé\ufffd")


def test_output_is_in_order_of_arrival(pc):
    assert pc.shell("echo a >&2; sleep 0.1; echo b; sleep 0.1; echo c >&2").output == "a\nb\nc\n"


def test_an_error_that_comes_first_is_first_in_a_quick_call(pc):
    outputs = [pc.shell("echo a >&2; /bin/echo b").output for _ in range(21)]
    assert outputs.count("a\nb\n") > 10  # a busy machine may keep the guest from seeing which came first


@pytest.mark.parametrize("live", [False, True])
def test_a_flood_keeps_its_ends_in_flat_memory(pc, live):
    pc.start()
    sizes = []
    tracemalloc.start()
    result = pc.shell(
        "seq 10000000; echo failed >&2", on_output=(lambda text: sizes.append(len(text))) if live else None
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    total = 78888897
    head, left_out, tail = re.split(r"\n\[\.\.\. (\d+) bytes left out \.\.\.\]\n", result.stdout)
    assert result.truncated and head.startswith("1\n2\n") and tail.endswith("9999999\n10000000\n")
    assert len(head) + int(left_out) + len(tail) == total
    assert result.stderr == "failed\n" and "failed\n" in result.output
    assert sum(sizes) == (total + 7 if live else 0)
    assert peak < 40 * 2**20


def test_the_cap_is_exact(make_computer):
    pc = make_computer(max_output=2048)
    assert not pc.shell("head -c 2048 /dev/zero").truncated
    assert "[... 1 bytes left out ...]" in pc.shell("head -c 2049 /dev/zero").stdout
    assert "\ufffd" not in pc.python("print('a' + 'é' * 5000)").stdout


def test_endless_output(make_computer):
    pc = make_computer(max_output="64k").start()
    result = pc.shell("yes", timeout=0.5)
    assert result.timed_out and result.truncated and len(result.output) < 66_000
    pc.shell("yes &")
    assert pc.shell("sleep 0.1; echo ok").output == "ok\n"


def test_live_output_comes_before_the_end(pc):
    heard = []

    def listen(text, stream):
        heard.append((text, stream))
        pc.files.write("heard", "")

    pc.shell("echo a; until [ -e heard ]; do sleep 0.01; done; echo b >&2", on_output=listen, timeout=20)
    assert heard == [("a\n", "stdout"), ("b\n", "stderr")]


def test_callbacks_for_text_and_for_bytes(pc):
    texts, chunks = [], []
    pc.shell(r"printf 'a\377'", on_output=texts.append, on_bytes=lambda data, _: chunks.append(data))
    assert ("".join(texts), b"".join(chunks)) == ("a\ufffd", b"a\xff")


def test_a_failing_callback_stops_the_command(pc):
    pc.shell("kept=1")
    with pytest.raises(ZeroDivisionError):
        pc.shell("yes; touch never", on_output=lambda text: 1 / 0)
    assert pc.shell("echo $kept; ls").output == "1\n"
