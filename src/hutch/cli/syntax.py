"""What a command takes, and the reading of a command line.

Click would take a seventh of `hutch run`'s time just to load. So getopt reads the line, and `hutch.cli.help` hands the
same declarations to Click only for --help and Tab.
"""

import getopt
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from hutch.errors import HutchError

Flags = dict[str, Any]
Kind = Literal["path", "folder", "computer"] | None
"""What a value names, for Tab to complete."""


class UsageError(HutchError):
    """The command line is malformed."""


class HelpWanted(Exception):
    """The command line has --help."""


class Flag(NamedTuple):
    names: str
    """As in "-C --workdir". A switch that can be turned off has a second long name: "--confirm --no-confirm"."""
    help: str
    metavar: str = ""
    """Stands for the value in the help. A switch has none."""
    read: Callable[[str], object] = str
    """Its ValueError says what the value must be."""
    default: object = None
    many: bool = False
    key: str = ""
    """The command's parameter, if that is not named after the flag."""
    kind: Kind = None

    @property
    def parameter(self) -> str:
        return self.key or self.names.split("--")[1].strip().replace("-", "_")

    def value(self, name: str, text: str) -> object:
        if not self.metavar:
            return not name.startswith("--no-")
        try:
            return self.read(text)
        except ValueError as error:
            wanted = "a whole number" if self.read is int else "a number" if self.read is float else error
            raise UsageError(f"{name} must be {wanted}, not {text!r}.") from None


class Words(NamedTuple):
    """What a command takes besides flags."""

    parameter: str
    metavar: str
    required: bool = False
    many: bool = False
    kind: Kind = None


class Command(NamedTuple):
    function: Callable[..., None]
    words: Words | None
    flags: tuple[Flag, ...]
    hint: str
    """Added to a complaint about an unknown flag or a word too many."""

    def parse(self, line: list[str]) -> Flags:
        """The arguments for `function`."""
        by_name = {name: flag for flag in (*self.flags, HELP) for name in flag.names.split()}
        short = "".join(name[1] + ":" * bool(flag.metavar) for name, flag in by_name.items() if len(name) == 2)
        long = [name[2:] + "=" * bool(flag.metavar) for name, flag in by_name.items() if len(name) > 2]
        try:
            given, words = getopt.gnu_getopt(line, short, long)
        except getopt.GetoptError as error:
            advice = self._advice(error.opt, [*by_name])
            raise UsageError(f"{error.msg}. {advice}".strip()) from None
        if any(by_name[name] is HELP for name, _ in given):
            raise HelpWanted
        values: Flags = {flag.parameter: () if flag.many else flag.default for flag in self.flags}
        typed = {word.partition("=")[0] for word in line}
        for name, text in given:
            if name.startswith("--") and name not in typed:  # getopt takes a slip such as --ho for --host.
                raise UsageError(f"A flag is cut short. Did you mean {name}?")
            flag = by_name[name]
            value = flag.value(name, text)
            values[flag.parameter] = (*values[flag.parameter], value) if flag.many else value
        return values | self._take(words)

    def _take(self, words: list[str]) -> Flags:
        wanted = self.words
        most = 1 if wanted else 0
        if len(words) > most and not (wanted and wanted.many):
            raise UsageError(f"There is a word too many: {words[most]!r}. {self.hint}".strip())
        if wanted is None:
            return {}
        if wanted.required and not words:
            raise UsageError(f"{wanted.metavar} is missing.")
        if wanted.kind == "computer" and "" in words:  # An unset variable in a script must not stand for another one.
            raise UsageError("The name is empty.")
        return {wanted.parameter: tuple(words) if wanted.many else next(iter(words), None)}

    def _advice(self, typed: str, names: list[str]) -> str:
        """What to say about a flag that getopt refused, which it names without its dashes."""
        from difflib import get_close_matches

        if f"-{typed}" in names or f"--{typed}" in names:
            return ""
        close = get_close_matches(f"--{typed}", names, n=1, cutoff=0.75)
        return f"Did you mean {close[0]}?" if close else self.hint


HELP = Flag("-h --help", "Show this message and exit.")


def command(*flags: Flag, words: Words | None = None, hint: str = "") -> Callable[[Callable[..., None]], Command]:
    """Declares a command. The function's docstring is its help."""
    return lambda function: Command(function, words, flags, hint)


def switch(names: str, help: str, key: str = "") -> Flag:
    return Flag(names, help, default=False, key=key)


def whole_number(least: int, most: float = float("inf")) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise ValueError(f"a whole number from {least} {'up' if most == float('inf') else f'to {most}'}")
        return int(text)

    return read
