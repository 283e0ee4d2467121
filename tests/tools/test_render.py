import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hutch import Result
from hutch.tools.render import outcome_of, plain, shorten


@pytest.mark.parametrize(
    ("printed", "read"),
    [
        ("".join(f"\r{n}" for n in range(1, 1001)), "1000"),
        ("\x1b[1;31mred\x1b[0m", "red"),
        ("a\r\nb\r\n", "a\nb\n"),
        ("50%\r100%\r", "100%"),
        ("\x1b]0;title\x07text", "text"),
        ("\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\", "link"),
        ("a\0b\tc", "ab\tc"),
        ("\x1b]never closed\nnext line", "never closed\nnext line"),
    ],
)
def test_a_model_reads_what_a_terminal_would_show(printed, read):
    assert plain(printed) == read


@settings(derandomize=True, max_examples=200)
@given(st.text(alphabet="\x1b[]0;m\r\n\x07\\aé\x9b"))
def test_no_control_code_survives(text):
    assert all(character == "\n" or character.isprintable() for character in plain(text))


@settings(derandomize=True, max_examples=200)
@given(st.text(alphabet="ab\n", min_size=21, max_size=200))
def test_a_shortened_text_accounts_for_every_character(text):
    head, _, rest = shorten(text, 20).partition("\n[... ")
    note, _, tail = rest.partition(" ...]\n")
    assert text.startswith(head) and text.endswith(tail) and len(head + tail) <= 20
    assert len(head) + int(note.split()[0]) + len(tail) == len(text)


def test_the_status_is_always_there():
    assert outcome_of(Result()).text == "[exit status 0, no output]"
    late = outcome_of(Result(output="a\n", exit_code=124, timed_out=True, notice="Stopped after 1 s."))
    assert (late.text, late.ok) == ("a\n[timed out. Stopped after 1 s.]", False)


def test_displays_become_images_or_text():
    outcome = outcome_of(Result(displays=[{"image/png": b"png", "text/plain": "<Figure>"}, {"text/html": "<b>x</b>"}]))
    assert [(image.media_type, image.data) for image in outcome.images] == [("image/png", b"png")]
    assert outcome.output == "<b>x</b>"


@pytest.mark.parametrize(
    ("displays", "value", "read"),
    [
        ([{"text/html": "<i>shown</i>"}], "5", "<i>shown</i>\n5"),
        ([{"text/html": "<i>shown</i>"}, {"text/html": "<table>"}], "a\n1", "<i>shown</i>\na\n1"),
        ([{"image/svg+xml": "<svg/>"}], None, "[a display that cannot be shown: image/svg+xml]"),
        ([{"image/png": b"", "text/plain": "<Figure>"}], None, "<Figure>"),
    ],
)
def test_no_display_goes_missing_unsaid(displays, value, read):
    outcome = outcome_of(Result(displays=displays, value=value))
    assert (outcome.output, outcome.images) == (read, ())
