"""The hunks between two texts, in time that grows with their length. By itself, difflib can take minutes."""

import difflib
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

_CONTEXT = 3
# The steps that difflib may take in a gap, for each of its lines. What is not matched up by then is replaced whole.
_EFFORT = 100


class _Gap(NamedTuple):
    """The old lines from `start` to `end` give way to the new ones from `new_start` to `new_end`."""

    start: int
    end: int
    new_start: int
    new_end: int


def hunks(old: list[str], new: list[str]) -> Iterator[str]:
    groups: list[list[_Gap]] = []
    for gap in (part for wide in _between_anchors(old, new) for part in _refined(old, new, wide)):
        if groups and gap.start - groups[-1][-1].end <= 2 * _CONTEXT:
            groups[-1].append(gap)
        else:
            groups.append([gap])
    for gaps in groups:
        first, last = gaps[0], gaps[-1]
        before, after = min(_CONTEXT, first.start), min(_CONTEXT, len(old) - last.end)
        at = first.start - before
        yield f"@@ -{_range(at, last.end + after)} +{_range(first.new_start - before, last.new_end + after)} @@\n"
        for start, end, new_start, new_end in gaps:
            yield _marked(" ", old[at:start]) + _marked("-", old[start:end]) + _marked("+", new[new_start:new_end])
            at = end
        yield _marked(" ", old[at : at + after])


def _between_anchors(old: list[str], new: list[str]) -> Iterator[_Gap]:
    start = new_start = 0
    for end, new_end in [*_anchors(old, new), (len(old), len(new))]:
        if end > start or new_end > new_start:
            yield _Gap(start, end, new_start, new_end)
        start, new_start = end + 1, new_end + 1


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Of the lines that stand once in each text, the most that keep their order, as in git's patience diff."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: place for place, line in enumerate(new) if in_new[line] == 1}
    pairs = [(at, places[line]) for at, line in enumerate(old) if line in places and in_old[line] == 1]
    ends: list[int] = []  # for each length, the earliest place at which a run of it ends
    lengths = []
    for _, place in pairs:
        lengths.append(length := bisect(ends, place))
        ends[length : length + 1] = [place]
    run: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(ends) - 1 - len(run):
            run.append(pair)
    return run[::-1]


def _refined(old: list[str], new: list[str], gap: _Gap) -> list[_Gap]:
    """The parts of a gap that really differ."""
    start, end, new_start, new_end = gap
    while start < end and new_start < new_end and old[start] == new[new_start]:
        start, new_start = start + 1, new_start + 1
    while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
        end, new_end = end - 1, new_end - 1
    lost, gained = old[start:end], new[new_start:new_end]
    differences = (places for tag, *places in _Matcher(lost, gained).get_opcodes() if tag != "equal")
    return [_Gap(start + a, start + b, new_start + c, new_start + d) for a, b, c, d in differences]


class _Matcher(difflib.SequenceMatcher[str]):
    b2j: dict[str, list[int]]

    def __init__(self, old: list[str], new: list[str]) -> None:
        super().__init__(None, old, new)
        self._steps_left = _EFFORT * (len(old) + len(new))
        self._steps_to = [0, *accumulate(1 + len(self.b2j.get(line, ())) for line in old)]

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> difflib.Match:
        self._steps_left -= self._steps_to[-1 if ahi is None else ahi] - self._steps_to[alo]
        return super().find_longest_match(alo, ahi, blo, bhi) if self._steps_left > 0 else difflib.Match(alo, blo, 0)


def _marked(mark: str, lines: list[str]) -> str:
    return "".join(mark + line for line in lines)


def _range(start: int, end: int) -> str:
    return str(end) if end - start == 1 else f"{start + (end > start)},{end - start}"
