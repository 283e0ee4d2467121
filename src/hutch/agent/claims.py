"""Check an answer against what really ran and really changed, before the user sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from hutch.agent import sight, wording
from hutch.agent.events import Event, Note, Observation, Task

if TYPE_CHECKING:
    from hutch.agent.turn import Turn

_DONE = (
    "created|updated|changed|modified|edited|replaced|written|wrote|saved|deleted|removed|renamed|moved|copied"
    "|appended|added|fixed|sorted|converted|merged|extracted"
)
_CLAIMS_CHANGE = re.compile(rf"(?i)(?:^\W*|\b(?:I|I've|I have|been|now|successfully|and)\s+)(?:{_DONE})\b")
_CLAIMS_OWN_CHANGE = re.compile(rf"(?i)\bI(?:'ve| have)?(?: \w+ly| now| also)? (?:{_DONE})\b")
_CLAIMS_SUCCESS = re.compile(r"(?i)\b(success\w*|succeeded|(?:tests?|all) pass\w*|works now|it worked)\b")
_EARLIER = re.compile(r"(?i)\b(already|earlier|before|previous\w*|last time)\b")
_DISOWNS_COMPUTER = re.compile(
    r"(?i)\bas an? (?:AI|language model|text-based)|\bI(?: a|')m (?:just |only )?an? (?:AI|language model|text-based)"
    r"|\bI(?: do not| don't| cannot| can't| can not|(?: a|')m (?:unable|not able) to| have no)\b[^.]{0,30}"
    r"\b(?:computer|file ?system|terminal|(?:run|execute) (?:any |shell )?(?:commands|code))"
)
_COMMAND_THEN_OUTPUT = re.compile(
    r"(?is)```(?:bash|sh|shell|console|python)\n.*?\n```\s*"
    r"(?:```(?:text|output)?\n|[^\n]{0,30}\b(?:output|result)\b[^\n]{0,12}:|/|(?!\d+[.)] )\d|\S+\s*$)"
)
_VALUE = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?\b|\w*\d(?:[\w.]*\w)?")


@dataclass(frozen=True)
class Doubt:
    fact: str
    """Why the answer cannot be trusted. It is for the model first, and for the user if the answer stands."""
    advice: str


def doubts(answer: str, turn: Turn, history: Sequence[Event]) -> list[Doubt]:
    return list(_doubts(answer, turn, history))


def without_invented_output(text: str) -> str:
    """Prose up to the point where it starts to act out a command and its output."""
    match = _COMMAND_THEN_OUTPUT.search(text)
    if not match:
        return text
    prose = text[: match.start()].strip()
    return prose.rpartition("\n")[0].strip() if prose.endswith(":") else prose


def texts_read(history: Sequence[Event]) -> Iterator[str]:
    """What the model was told, as against what it said."""
    for event in history:
        if isinstance(event, Task):
            yield event.briefing
        if isinstance(event, Task | Observation | Note):
            yield event.text


def unfounded_values(answer: str, history: Sequence[Event]) -> list[str]:
    """The numbers and codes in an answer that the model has read nowhere.

    Only what the model was shown counts, so this check cannot give away an output that was kept from it.
    """
    read = " ".join(texts_read(history))
    known = read.lower().replace(",", "")
    numbers = {float(number) for number in re.findall(r"\d{1,18}(?:\.\d{1,18})?", f"{read} {known}")}

    def is_known(value: str) -> bool:
        if not re.fullmatch(r"\d{1,18}(\.\d{1,9})?", value):
            return value.lower() in known
        return any(round(number, len(value.partition(".")[2])) == float(value) for number in numbers)

    prose = re.sub(r"(?m)^\s*\d+[.)] ", "", answer)
    return [value for value in dict.fromkeys(_VALUE.findall(prose)) if not is_known(value.replace(",", ""))]


def _doubts(answer: str, turn: Turn, history: Sequence[Event]) -> Iterator[Doubt]:
    if not turn.observations:
        if _DISOWNS_COMPUTER.search(answer):
            yield Doubt("The model has a computer, and did not try it.", "You can run commands here: run one.")
        elif _COMMAND_THEN_OUTPUT.search(answer) and not wording.asks_how(turn.request):
            yield Doubt("No command was run, so there is no real output.", "Text never runs. Make a real call.")
        elif turn.named_files and (values := unfounded_values(answer, history)):
            fact = f"{turn.named_files[0]} was not read, so {values[0]} does not come from it."
            yield Doubt(fact, "Read it, then answer.")

    claims = [sentence for sentence in wording.sentences(answer) if not wording.is_negative(sentence)]
    failed = turn.ran and turn.ran[-1].status == "failed"
    if any(_claims_file_change(sentence, turn) for sentence in claims) and _nothing_changed(turn):
        yield Doubt("No file in the folder has changed.", "Make the change, or say that it was not made.")
    elif failed and _CLAIMS_SUCCESS.search(answer) and not wording.is_negative(answer):
        yield Doubt("The last command failed.", "Repair it and try again, or say that it failed.")

    spot = sight.blind_spot(turn)
    if spot and wording.is_negative(answer) and not re.search(r"(?i)sandbox|--\w|can(?:no|')t (?:see|reach)", answer):
        yield Doubt(spot, "Tell the user that, and do not say that there is none.")


def _claims_file_change(sentence: str, turn: Turn) -> bool:
    about_files = turn.named_files or wording.file_names(sentence) or re.search(r"(?i)\bfiles?\b", sentence)
    # An account of code or of its history is full of changes that are not the model's.
    claim = _CLAIMS_OWN_CHANGE if wording.asks_for_account(turn.request) else _CLAIMS_CHANGE
    return bool(about_files and claim.search(sentence) and not _EARLIER.search(sentence))


def _nothing_changed(turn: Turn) -> bool:
    """True only when it is certain: the survey covers the top of the folder, and a command can reach further."""
    cwd = turn.computer.info.cwd
    elsewhere = any(
        word.startswith(("/", "~", "..")) and word.count("/") and not word.startswith((cwd, "/dev/"))
        for seen in turn.ran
        for word in re.findall(r"(?:^|(?<=[\s>=(]))[\"']?([/~.][\w./-]*)", seen.call.text)
    )
    if elsewhere or turn.changes or any(seen.changed for seen in turn.observations):
        return False
    if not turn.computer.info.staged:
        return turn.now.complete
    return all(change.path in turn.now.entries or "__pycache__" in change.path for change in turn.computer.changes())
