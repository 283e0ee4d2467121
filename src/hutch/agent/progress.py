"""Judge, for a model that cannot, whether a command is worth running and whether the request is finished."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from hutch.agent import repairs, sight, wording
from hutch.agent.folder import read

if TYPE_CHECKING:
    from hutch.agent.events import Observation
    from hutch.agent.turn import Turn
    from hutch.tools import Call

REPEATED = "That command was already tried."

_ONLY_SAYS = re.compile(r"""(?:echo|printf) [^$`>|;&\n]*|print\((["'])[^"'{]*\1\)""")
_WRITES = re.compile(
    r"""\b(?:rm|mv|touch|mkdir|sed -i)\s|-delete\b|\s>>?\s*(?!/dev/|/tmp/|&)[\w'"]+\.|, *['"][wa]['"]"""
)
_DELETES = re.compile(r"\brm +(?!(?:-\w+ )?/tmp/)|-delete\b|os\.remove|\.unlink\(|rmtree")
_COULD_NOT_START = re.compile(r"(?m)^\w+: .*(?:No such file or directory|command not found)\)?$")
_MINDS_CASE = re.compile(r"\bgrep\b(?![^|;&\n]* (?:-\w*i|--ignore-case))")
_ONLY_SHOWS = re.compile(r"(?:cat|head|less|more) [^|;&\n]*")


def flaw(call: Call, turn: Turn) -> str | None:
    """Why a call must not run, if that can be seen beforehand."""
    for seen in reversed(turn.observations):
        if seen.call.text.split() == call.text.split():
            return REPEATED
        if seen.changed:
            break
    if call.text in turn.request:
        return None
    if _ONLY_SAYS.fullmatch(call.text) and not re.search(r"(?i)\b(echo|print|say|hello|hi|thanks?)\b", turn.request):
        return "Printing a fixed text finds out nothing."
    if wording.is_question(turn.request) and not wording.asks_for_change(turn.request) and _WRITES.search(call.text):
        return "The request is a question, so no file may be changed."
    if _DELETES.search(call.text) and not wording.asks_to_delete(turn.request):
        return "The request does not ask to delete anything."
    if stray := _outside_the_kind(call, turn):
        return stray
    if rewrite := re.match(r"(?s)cat > (\S+) <<'END'\n(.*?)\nEND", call.text):
        content = read(turn.computer, rewrite[1]) or b""
        if content.strip() == rewrite[2].strip().encode():
            return f"That is what {rewrite[1]} holds already. Change the line that is wrong."
    for line in re.split(r"&&|;|\n", call.command or ""):
        before, redirect, after = line.rpartition(" > ")
        target = after.strip().strip("'\"")
        if redirect and target in turn.now.files and target in before.split():
            return f"That would empty {target} before it is read."
    return None


def unfinished(turn: Turn) -> str | None:
    """What shows that the request is not finished, if anything does."""
    if not turn.ran:
        return "Nothing has been run."
    last = turn.ran[-1]
    # A pipeline has the status of its last part, so `wc -l` turns a missing file into a successful 0.
    hidden_failure = not last.changed and _COULD_NOT_START.search(last.text) and "|" in (last.call.command or "")
    if hidden_failure or (last.status == "failed" and not _found_nothing(last)):
        return "The last command failed."
    if wording.asks_to_stop(turn.request) and not turn.changes and not any(map(stopped_something, turn.ran)):
        return "Nothing was stopped. pkill -f NAME stops a program."
    gaps = _missing_changes(turn) if wording.asks_for_change(turn.request) else _missing_facts(turn)
    return next(gaps, None)


def dead_end(turn: Turn) -> bool:
    """Another attempt cannot help: what the request needs is out of reach, or not there."""
    if sight.blind_spot(turn) in (sight.NETWORK, sight.FILES):
        return True
    last = turn.ran[-1]
    if "not a git repository" in last.text and not wording.asks_to_make(turn.request):
        return True
    needed = wording.file_names(turn.request) if wording.asks_to_make(turn.request) else wording.words(turn.request)
    # A file with a similar name may be read in place of a missing one, but not deleted in its place.
    is_exact = wording.asks_to_delete(turn.request)
    return any(
        path in needed
        and not (turn.now.find(path) if is_exact else repairs.lookalikes(turn.now, path))
        and not (turn.named_files and "/" in path)
        for path in repairs.missing_paths(turn, last.call, last.text)
    )


def _missing_changes(turn: Turn) -> Iterator[str]:
    request, changes = turn.request, turn.changes
    if wording.is_conditional(request) and not changes and not (turn.named_files and wording.asks_to_delete(request)):
        return
    if turn.now.complete and not changes and not re.search(r"(?<![\w.:/])[~/][\w/]", request):
        yield "No file has changed."
    for name in wording.file_names(request) if wording.asks_to_make(request) else ():
        if not (turn.now.find(name) or turn.before.find(name) or name.lower() in map(str.lower, turn.before.entries)):
            yield f"{name} does not exist."
    if not re.search(r"(?i)\b(empty|touch|blank|clear)", request) and "touch" not in turn.ran[-1].call.text:
        yield from (
            f"{path} is empty." for path in changes if path in turn.now.files and not turn.now.entries[path].size
        )
    for step in wording.later_steps(request):
        alters = wording.asks_for_change(step) and not wording.asks_to_make(step)
        if alters and turn.named_files and len(turn.ran) == 1 and set(changes.values()) == {"created"}:
            yield f"This part is not done: {step}"
    if wording.asks_for_facts(request) and changes and not any(seen.output_id for seen in turn.ran):
        yield "Nothing was printed, so there is nothing to tell yet."


def _missing_facts(turn: Turn) -> Iterator[str]:
    last = turn.ran[-1]
    if not wording.asks_for_facts(turn.request) or turn.changes:
        return
    if _found_nothing(last):
        if len(turn.ran) == 1 and not last.output_id and _MINDS_CASE.search(last.call.text):
            yield "Nothing matched, but letter case may differ: grep -i ignores it."
        return
    for name in wording.file_names(turn.request):
        is_document = name.endswith((".txt", ".md", ".csv", ".json", ".log", ".pdf", ".xlsx", ".yaml", ".ini"))
        was_sought = any(name in seen.call.text + seen.text for seen in turn.ran)
        if is_document and turn.now.complete and not was_sought and not repairs.lookalikes(turn.now, name):
            yield f"{name} does not exist."
    if not last.output_id:
        yield "The command printed nothing."
    elif _ONLY_SHOWS.fullmatch(last.call.text) and wording.asks_to_compute(turn.request) and len(turn.ran) == 1:
        yield "That only shows the file. The answer must be computed."


def _outside_the_kind(call: Call, turn: Turn) -> str | None:
    """Asked about the files of one type, a small model lists them by name, and takes in others."""
    kinds = [f".{kind.lower()}" for kind in re.findall(r"(\w+) files\b", turn.request)]
    if len(kinds) != 1 or not any(path.endswith(kinds[0]) for path in turn.before.files):
        return None
    for word in wording.words(call.text):
        if word in turn.before.files and not word.endswith(kinds[0]) and word not in turn.request:
            return f"{word} is not a {kinds[0]} file. Use the pattern *{kinds[0]} instead of names."
    return None


def stopped_something(seen: Observation) -> bool:
    return seen.status == "ok" and bool(
        re.search(r"\bp?kill(all)?\b|\.terminate\(|\b(systemctl|service|docker)\b.* stop\b", seen.call.text)
    )


def _found_nothing(seen: Observation) -> bool:
    """grep, test, diff and their kin answer "no" with status 1."""
    return seen.exit_code == 1 and (not seen.output_id or bool(re.match(r"(diff|cmp|grep -\w*c)", seen.call.text)))
