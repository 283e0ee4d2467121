"""Text for people to read. Whatever came from a model, a sandbox or a file name passes through here first."""

import re

# Controls, invisible characters, those that reorder a line, and lone surrogates. Compiled when first used.
_ACTIVE = (
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f\ud800-\udfff\ufeff"
    r"\U000e0000-\U000e007f]"
)


def visible(text: str) -> str:
    """The text with everything that a terminal would obey or hide spelled out, as in `\\x1b`."""
    return re.sub(_ACTIVE, lambda found: _spelled(found[0]), text)


def exact(line: str) -> str:
    """One line of a command, or a path: here even an unusual space matters, and is spelled out."""
    return line if line.isprintable() else "".join(c if c.isprintable() else _spelled(c) for c in line)


def _spelled(character: str) -> str:
    return ascii(character)[1:-1]


class Lines:
    """Makes a stream of output visible. A carriage return starts a new line, so that it overwrites nothing."""

    def __init__(self) -> None:
        self._previous = "\n"

    def feed(self, text: str) -> str:
        # What a carriage return means depends on both its neighbours, which may be in other pieces.
        joined = re.sub("\r+", "\r", self._previous + text)
        known = joined.removesuffix("\r")
        self._previous = joined[len(known) - 1 :]
        return visible(known.replace("\r\n", "\n").replace("\n\r", "\n").replace("\r", "\n")[1:])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    for unit, length in ("d", 86400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
