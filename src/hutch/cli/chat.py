"""`hutch` with no command: a conversation."""

import inspect
import re
import sys
from collections.abc import Callable, Iterator
from difflib import get_close_matches

from hutch.cli import review
from hutch.cli.questions import can_ask, confirm
from hutch.cli.screen import complain, err, note, warn
from hutch.cli.session import Session, model_named, open_session
from hutch.cli.syntax import Flags
from hutch.cli.text import count
from hutch.errors import HutchError
from hutch.workspace import Applied, Review


def chat(flags: Flags) -> None:
    with open_session(flags) as session:
        all_went_well = Chat(session).run()
    sys.exit(0 if all_went_well or can_ask() else 1)


class Chat:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._pc = session.pc
        self._applies_this_turn = 0
        self._ran_own_since_turn = False
        self._over = False
        self._diffs: dict[str, Review] = {}
        """What /diff has just shown, by path. /apply lets nothing else through."""
        # Each one's docstring is its line in the help.
        self._commands: dict[str, Callable[[str], None]] = {
            "/diff": self._diff,
            "/apply": self._apply,
            "/discard": self._discard,
            "/undo": self._undo,
            "/model": self._model,
            "/help": self._help,
            "/exit": self._exit,
        }

    def run(self) -> bool:
        all_went_well = True
        for entered in self._entries():
            try:
                all_went_well &= self._handle(entered)
            except (HutchError, OSError) as error:
                if isinstance(error, BrokenPipeError):
                    raise
                complain(str(error))
                all_went_well = False
            except KeyboardInterrupt:
                if not can_ask():
                    raise
                warn("Stopped.")
            if self._over:
                break
        return all_went_well

    def _entries(self) -> Iterator[str]:
        """From the prompt or, with no terminal, a line of input each."""
        if not can_ask():
            lines = (line.decode("utf-8-sig", "replace").strip() for line in sys.stdin.buffer)
            return filter(None, lines)
        from hutch.cli.prompt import requests

        note("Type a request, !command, or /help.")
        return requests(list(self._commands))

    def _handle(self, entered: str) -> bool:
        word, *rest = entered.split(maxsplit=1)
        if word.lower() not in ("/diff", "/apply"):
            self._diffs.clear()
        if entered.startswith("!"):
            return self._run_own(entered[1:].strip())
        if entered.lower() in ("exit", "quit", "/quit"):
            word = "/exit"
        if word.lower() in self._commands:
            self._commands[word.lower()]("".join(rest))
            return True
        # Anything else may be a request that starts with a path.
        if re.fullmatch(r"/\w*", entered) or (word[0] == "/" and get_close_matches(word, self._commands, cutoff=0.8)):
            raise HutchError(f"There is no command {word}. /help lists them.")
        return self._request(entered)

    def _request(self, text: str) -> bool:
        self._applies_this_turn, self._ran_own_since_turn = 0, False
        reply = self._session.request(text)
        if self._session.has_new_changes():
            outcome = self._session.settle(self._session.yes and reply.ok)
            self._applies_this_turn += isinstance(outcome, Applied) and bool(outcome.changes)
            if outcome == "waiting":
                note("Left waiting: /diff, /apply, /discard")
        return reply.ok

    def _run_own(self, command: str) -> bool:
        if not command:
            raise HutchError("Put a command after the !, as in !ls.")
        self._ran_own_since_turn = True
        return self._session.run_own(command).ok

    def _diff(self, path: str) -> None:
        """Show the waiting changes, or those under a path"""
        if self._any_wait():
            self._diffs[path] = review.show_diff(err, self._pc, [path] if path else None)

    def _apply(self, path: str) -> None:
        """Write them to your folder"""
        if self._any_wait():
            shown, self._diffs = self._diffs.get(path), {}
            applied = review.apply(self._pc, [path] if path else None, shown=shown)
            self._applies_this_turn += bool(applied.changes)

    def _discard(self, path: str) -> None:
        """Drop them"""
        if self._any_wait():
            review.discard(self._pc, [path] if path else None)
            self._session.agent.tell(f"The user discarded the changes to {path or 'files'} that were not yet applied.")

    def _undo(self, _: str) -> None:
        """Take back the last turn, applied or not"""
        if self._ran_own_since_turn and not confirm("That also takes back your own commands since then. Go on?"):
            raise HutchError("Nothing was taken back.")
        self._ran_own_since_turn = False
        while self._applies_this_turn:
            note(f"Restored {count(len(self._pc.undo()), 'path')} in your folder.")
            self._applies_this_turn -= 1
        self._session.agent.take_back()
        if self._pc.info.staged:
            note("Took back the last turn.")
        else:
            warn("Took back the last turn, but not its changes to files: those were made at once, and stay.")

    def _model(self, choice: str) -> None:
        """Show the model, or switch: /model NAME [BASE_URL]"""
        session = self._session
        if choice:
            model = model_named(*choice.split(maxsplit=1))
            unseen = session.needs_review(model) and not session.agent.review and session.agent.conversation.events
            if not unseen or confirm(f"{model.name} would get the output so far, with no review. Switch?"):
                session.use(model)
        note(f"The model is {session.agent.model.name}.")

    def _help(self, _: str) -> None:
        """Show this"""
        keys = {
            "!command": "Run your own command; the model is told",
            "Alt-Enter": "Add a line, as does \\ then Enter",
            "Up, Ctrl-R": "Go through the history, or search it",
            "Ctrl-C": "Stop what is running",
        }
        commands = {name: inspect.getdoc(command) for name, command in self._commands.items()}
        for name, description in (commands | keys).items():
            for line in err.wrap(f"{name:12}{description}", " " * 12):
                err.line(err.paint(line[:12], "cyan") + line[12:])

    def _exit(self, _: str) -> None:
        """Leave, as does Ctrl-D"""
        self._over = True

    def _any_wait(self) -> bool:
        if self._pc.info.staged and self._pc.changes():
            return True
        note("No changes are waiting." if self._pc.info.staged else "Nothing is staged: changes are made at once.")
        return False
