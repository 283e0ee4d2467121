"""Turn what a program printed into what a model should read."""

import re

from hutch.result import Result
from hutch.tools.base import Image, Outcome

LONGEST = 100_000
"""The most characters of output for a model that has no task memory to look up the rest in."""

IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_TEXT_TYPES = ("text/markdown", "text/plain", "text/latex", "text/html")

_ESCAPES = re.compile(
    r"""
      \x1b\[ [0-?]* [ -/]* [@-~]                        # colours and cursor moves
    | \x1b[\]PX^_] [^\x07\x1b\n]* (?:\x07|\x1b\\)       # titles, links and other strings
    | \x1b [ -/]* [0-~]
    | [\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]
    """,
    re.VERBOSE,
)


def plain(text: str) -> str:
    """The text without escape codes, and with only the last state of a line that was redrawn."""
    text = _ESCAPES.sub("", text)
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def encodable(text: str) -> str:
    """File names and command lines can hold bytes that are not UTF-8, which no model API takes."""
    return text.encode(errors="replace").decode()


def shorten(text: str, limit: int, where: str = "") -> str:
    """The start and the end of a text that is longer than `limit`, cut between lines where there are any."""
    if len(text) <= limit:
        return text
    head, tail = text[: limit // 2], text[-(limit // 2) :]
    head = head.rpartition("\n")[0] or head
    tail = tail.partition("\n")[2] or tail
    lines = text.count("\n") + 1
    return f"{head}\n[... {len(text) - len(head) - len(tail)} characters left out, of {lines} lines{where} ...]\n{tail}"


def outcome_of(result: Result) -> Outcome:
    """A result as a model gets it: output, the last expression, rich displays, and the true status."""
    parts = [plain(result.output).rstrip("\n")]
    images = []
    # The last expression is a display too. A value of several lines, such as a table, says the same in fewer tokens.
    is_table = "\n" in (result.value or "")
    for display in result.displays:
        kind = next((kind for kind in (*IMAGE_TYPES, *_TEXT_TYPES) if display.get(kind)), None)
        if kind is None:
            parts.append(f"[a display that cannot be shown: {plain(', '.join(display))}]")
        elif isinstance(content := display[kind], bytes):
            images.append(Image(kind, content))
        elif not (is_table and display is result.displays[-1]):
            parts.append(plain(content))
    parts.append(plain(result.value or ""))
    output = "\n".join(filter(None, parts))

    status = "timed out" if result.timed_out else f"exit status {result.exit_code}"
    if not output and not images:
        status += ", no output"
    return Outcome(status, output, result.ok, tuple(images), result).noting(result.notice)
