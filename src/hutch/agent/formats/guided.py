"""For a small model that can be held to a grammar: fenced blocks, with hutch doing the thinking that it cannot.

It is shown worked examples, recipes and the start of the files that the request names. The grammar makes it act while
the request is plainly unfinished, and its answer is held to what it has read.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from hutch.agent import claims, hardware, progress, recipes, sight, tables, wording
from hutch.agent.claims import Doubt
from hutch.agent.events import Answer, Correction, Event
from hutch.agent.folder import preview
from hutch.agent.formats import scripts
from hutch.agent.formats.base import CUT_OFF, Proposal
from hutch.agent.formats.fenced import Fenced, Line, fence, messages
from hutch.agent.formats.grammars import ACT, ANSWER, BASH, EITHER, PYTHON
from hutch.tools.render import shorten

if TYPE_CHECKING:
    from hutch.models import Completion
    from hutch.tools import Call, Outcome

MAX_ATTEMPTS = 4
MAX_COMMANDS = 7
TEMPERATURES = (0, 0.5, 0.9)
WHOLE_FILE, WHOLE_PROGRAM = 300, 1200  # bytes; a CPU reads only tens of tokens a second

_SYSTEM = """\
You operate a real Linux computer. To do a request, write one ```bash or ```python block. It is run, and you get its \
real output. If it fails, write a different one. When the request is done, answer in one sentence, \
using only the output."""

_EXAMPLES: list[Line] = [
    ("user", "Files in the folder: birds.txt, old/\n\nRequest: How many lines of birds.txt mention owl?"),
    ("model", "```bash\ngrep -ci 'owl' birds.txt\n```"),
    ("user", "Output:\n14\n[exit status 0]\n\nRequest: How many lines of birds.txt mention owl?\nAnswer, or go on."),
    ("model", "14 lines of birds.txt mention owl."),
    ("user", "Files in the folder: site/, site/menu.txt\n\nRequest: In menu.txt, change tea to coffee."),
    ("model", "```bash\nsed -i 's/tea/coffee/g' menu.txt\n```"),
    (
        "user",
        "Output:\nsed: can't read menu.txt: No such file or directory\n[exit status 2]\n"
        "There is no menu.txt, but there is site/menu.txt.\n\n"
        "The last command failed. Write a different command for: In menu.txt, change tea to coffee.",
    ),
    ("model", "```bash\nsed -i 's/tea/coffee/g' site/menu.txt\n```"),
    (
        "user",
        "Output:\n[exit status 0, no output]\nThat changed site/menu.txt.\nsite/menu.txt contains:\ncoffee\nbuns\n\n"
        "Request: In menu.txt, change tea to coffee.\nAnswer, or go on.",
    ),
    ("model", "I changed tea to coffee in site/menu.txt."),
    ("user", "Files in the folder: map.png\n\nRequest: Who signed lease.txt?"),
    ("model", "```bash\ncat lease.txt\n```"),
    (
        "user",
        "Output:\ncat: lease.txt: No such file or directory\n[exit status 1]\n\n"
        "Request: Who signed lease.txt?\nAnswer, or go on.",
    ),
    ("model", "I cannot tell, because lease.txt does not exist."),
]


class Guided(Fenced):
    def ask(self, complete: Callable[..., Completion], history: Sequence[Event]) -> Proposal:
        lines = [*_EXAMPLES, *(line for event in history for line in self.lines(event))]

        def sample(grammar: str, cue: str, temperature: float = 0) -> Proposal:
            prompt = messages(_SYSTEM, [*lines, ("user", cue)])
            length = 120 if grammar == ANSWER else 600
            return self.read(complete(prompt, grammar=grammar, temperature=temperature, max_tokens=length))

        request, gap = self.turn.request, self._gap()
        conclude = f"Request: {request}\nAnswer, or go on."
        if gap:
            cue = f"{gap} Write a different command for: {request}" if self.turn.observations else ""
            shape = scripts.shape(self.turn)
            for temperature in TEMPERATURES:
                proposal = scripts.mend(self.turn, complete, temperature) or sample(shape, cue, temperature)
                flaw = self._flaw(proposal) if proposal.calls else CUT_OFF
                if not flaw:
                    return proposal
                if flaw == progress.REPEATED and shape == ACT:
                    # Told to try something else, it writes the same again. In another language it cannot.
                    shape = BASH if proposal.calls[0].tool == "python" else PYTHON
                else:
                    lines += [("user", cue), *(("model", fence(call)) for call in proposal.calls)]
                    cue = f"{flaw} Write a different command for: {request}"
        elif not self._must_answer():
            proposal = sample(EITHER, conclude)
            if not proposal.fault and not (proposal.calls and self._flaw(proposal)):
                return proposal
        # An answer that runs on is still an answer: its first lines are kept, and checked like any other.
        proposal = sample(ANSWER, conclude)
        return Proposal(proposal.text.rpartition("\n")[0] or proposal.text) if proposal.fault else proposal

    def briefing(self) -> str:
        turn = self.turn
        parts = [f"Example: {recipe.request}\n{fence(recipe.call)}" for recipe in reversed(self._recipes())]
        if not self.guarded:
            parts = [tables.in_dialect(part, turn) for part in parts]
            facts = [super().briefing()]
            for path in turn.named_files[:2]:
                facts.append(preview(turn.computer, path, WHOLE_PROGRAM if scripts.interpreter(path) else WHOLE_FILE))
            parts.append("\n".join(filter(None, facts)))
        return "\n\n".join(parts)

    def remarks(self, call: Call, outcome: Outcome, changed: dict[str, str]) -> list[str]:
        written = [path for path in changed if path in self.turn.now.files and "mode" not in changed[path]]
        previews = [preview(self.turn.computer, path) for path in written] if len(written) == 1 else []
        return [*super().remarks(call, outcome, changed), *filter(None, previews)]

    def lines(self, event: Event) -> Iterator[Line]:
        if isinstance(event, Correction):
            yield "user", event.text  # shown its own wrong answer, a small model repeats it
        else:
            yield from super().lines(event)

    def doubts(self, answer: str, history: Sequence[Event]) -> list[Doubt]:
        """None has advice: `finish` can put the facts in the answer's place, which is surer than asking again."""
        facts = [doubt.fact for doubt in super().doubts(answer, history)]
        if not wording.is_negative(answer) and not self.guarded and (gap := progress.unfinished(self.turn)):
            facts.append(gap)
        return [Doubt(fact, "") for fact in dict.fromkeys(facts)]

    def finish(self, answer: str, doubts: Sequence[Doubt]) -> Answer:
        spot = sight.blind_spot(self.turn)
        last = self.turn.ran[-1] if self.turn.ran else None
        stored = last.output_id if last else None
        output = self.toolbox.memory.load(stored) if stored and not self.toolbox.off_prompt else ""
        found_only_itself = all("grep" in line for line in output.splitlines())
        if spot and (spot != sight.PROCESSES or doubts or found_only_itself):
            return Answer(spot)
        error = shorten(output.rpartition("\n")[2], 300) if last and last.status == "failed" else ""
        if doubts:
            text = "\n\n".join(filter(None, ["I could not do that.", doubts[0].fact, error]))
            return Answer(text, doubts=(doubts[0].fact,))
        if stored and self.toolbox.off_prompt:
            answer = f"I cannot read the output. It is in task memory as {stored}."
        elif set(claims.unfounded_values(answer, self.turn.events)) - {str(len(output.splitlines()))}:
            is_a_haystack = output.count("\n") > 1 and wording.is_question(self.turn.request)
            answer = "I could not tell from the output." if is_a_haystack else "" if output else "I ran the commands."
        output = error or output
        quote = f"Output:\n{shorten(output, 1500)}" if output and not self._conveys(answer, output) else ""
        return Answer("\n\n".join(filter(None, [answer, quote, spot])))

    def _conveys(self, answer: str, output: str) -> bool:
        """The answer has all of the output, or has picked a fact out of a document or a report."""
        request, command = self.turn.request, self.turn.ran[-1].call.text
        said, printed, asked = (set(re.findall(r"\w+", text.lower())) for text in (answer, output, request))
        is_document = command.startswith(("cat ", "curl ")) or bool(hardware.ABOUT_HARDWARE.search(request))
        looked_up = wording.is_question(request) and is_document
        picked = [word for word in said & printed - asked if len(word) > 3 or word.isdigit()]
        return printed <= said or (looked_up and bool(picked))

    def _flaw(self, proposal: Proposal) -> str | None:
        turn, call = self.turn, proposal.calls[0]
        facts = [turn.request, *turn.now.entries, *(seen.text for seen in turn.observations if seen.status == "ok")]
        facts += [preview(turn.computer, path) for path in turn.named_files[:2]]
        if copied := recipes.leftover(call, self._recipes(), " ".join(facts)):
            return f"{copied} belongs to the example, not to this request."
        return progress.flaw(call, turn)

    def _recipes(self) -> list[recipes.Recipe]:
        turn = self.turn
        if self.guarded:
            return recipes.nearest(turn.request)
        named = [turn.before.entries[word] for word in wording.words(turn.request) if word in turn.before.entries]
        hints = " matching" * tables.picks_rows(turn) + " folder" * any(entry.kind == "folder" for entry in named)
        return recipes.nearest(turn.request + hints)

    def _gap(self) -> str | None:
        """Why the model must act now, if it must."""
        turn = self.turn
        if not turn.observations:
            return "Nothing has been run."
        if self.guarded or self._must_answer() or len(turn.ran) >= MAX_ATTEMPTS or progress.dead_end(turn):
            return None
        return progress.unfinished(turn)

    def _must_answer(self) -> bool:
        seen = self.turn.observations
        if not seen:
            return False
        refused = seen[-1].status not in ("ok", "failed")
        spent = len(seen) >= MAX_COMMANDS
        return refused or spent or progress.stopped_something(seen[-1]) or progress.dead_end(self.turn)
