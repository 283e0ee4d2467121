"""An agent at the terminal: what `hutch` and `hutch ask` have in common."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from hutch import settings
from hutch.agent import Agent, Approver, Conversation, Reply, events
from hutch.cli import approvals, review, start
from hutch.cli.display import Display, print_json
from hutch.cli.flags import folder
from hutch.cli.output import HEAD_LINES
from hutch.cli.questions import can_ask
from hutch.cli.screen import err, note, status, warn
from hutch.cli.syntax import Flags, UsageError
from hutch.cli.text import count, duration
from hutch.computer import Computer
from hutch.errors import HutchError
from hutch.models import Model, load_model
from hutch.result import Result
from hutch.workspace import Change

_LIMITS = ["max_steps", "max_tokens", "max_seconds"]


class Session:
    def __init__(self, pc: Computer, flags: Flags, conversation: Conversation | None, hosts: approvals.HostQuestions):
        self.pc = pc
        self.yes = bool(flags["yes"])
        self.display = Display()
        self._hosts = hosts
        self._files_changed = False
        self._left_waiting: list[Change] = []
        self._json = flags.get("json")
        self._chosen = chosen = _with_settings(flags)
        self.agent = Agent(
            pc,
            model=model_named(chosen.get("model"), chosen.get("base_url")),
            memory_model=model_named(chosen["memory_model"]) if "memory_model" in chosen else None,
            approve=self._approver(),
            off_prompt=chosen.get("off_prompt", False),
            on_event=self._on_event,
            conversation=conversation,
            **{limit: chosen[limit] for limit in _LIMITS if limit in chosen},
        )
        self.use(self.agent.model)

    def needs_review(self, model: Model) -> bool:
        """By default, nothing from the real machine leaves it unseen."""
        remote = any(reader and not reader.capabilities.local for reader in (model, self.agent.memory_model))
        return bool(self._chosen.get("review_output", remote and not self.pc.info.isolated))

    def use(self, model: Model) -> None:
        reviews = self.needs_review(model)
        if reviews and not can_ask():
            raise HutchError(
                "Output is to be reviewed before the model gets it, and there is no terminal to do that in. "
                "To send it unseen, pass --no-review-output."
            )
        self.agent.model = model
        self.agent.review = partial(approvals.review, self.display, self._hosts) if reviews else None
        self.display.head_lines = 0 if reviews else HEAD_LINES  # The review shows it.

    def request(self, text: str, attachments: Mapping[str, bytes] | None = None) -> Reply:
        with self._working():
            reply = self.agent.run(text, attachments=attachments)
        tokens = count(reply.input_tokens + reply.output_tokens, "token")
        note(f"{count(reply.steps, 'step')}, {tokens}, {duration(reply.seconds)}")
        return reply

    def run_own(self, command: str) -> Result:
        """The user's own command, with all of its output."""
        usual = self.display.head_lines
        self.display.head_lines = usual and math.inf
        try:
            with self._working():
                self._hosts.open.set()
                result = self.agent.run_own(command)
        finally:
            self.display.head_lines = usual
        if result.notice:
            warn(result.notice)
        if result.exit_code:
            err.say(f"Exit status {result.exit_code}", "red")
        return result

    def has_new_changes(self) -> bool:
        """Whether anything waits that the user has not been asked about."""
        return self.pc.info.staged and (self._files_changed or self.pc.changes() != self._left_waiting)

    def settle(self, yes: bool) -> review.Outcome:
        outcome = review.settle(self.pc, yes)
        if outcome == "discarded":
            self.agent.tell("The user discarded the changes to files that were not yet applied.")
        self._files_changed = False
        self._left_waiting = self.pc.changes() if outcome else []
        return outcome

    def _approver(self) -> Approver | None:
        if self.yes:
            return lambda call: True
        asks = self._chosen.get("confirm") or not self.pc.info.isolated
        return partial(approvals.approve, self.display) if asks else None

    @contextmanager
    def _working(self) -> Iterator[None]:
        try:
            with status.running():
                try:
                    yield
                finally:
                    self._hosts.open.clear()
        finally:
            self.display.end_output()

    def _on_event(self, event: events.Event) -> None:
        self._hosts.follow(event)
        self._files_changed |= isinstance(event, events.Observation) and bool(event.changed)
        if not self._json:
            self.display.show(event)
        elif not isinstance(event, events.Draft):
            print_json(event.to_dict())


@contextmanager
def open_session(flags: Flags) -> Iterator[Session]:
    if flags["yes"] and flags["confirm"]:
        raise UsageError("--yes and --confirm contradict each other.")
    conversation = _conversation(flags)
    options = start.computer_options(flags | {"name": conversation.name} if conversation else flags)
    hosts = approvals.HostQuestions()
    if can_ask() and not flags["yes"] and options.get("backend") != "host":
        options["on_new_host"] = hosts
    with start.computer(options) as pc:
        session = Session(pc, flags, conversation, hosts)
        note(f"{session.agent.model.name}. {start.describe(pc)}.")
        start.tell_notes(pc)
        if conversation:
            turns = sum(isinstance(event, events.Task) for event in conversation.events)
            note(f"Going on with a conversation of {count(turns, 'request')}; hutch log shows it.")
        if pc.info.staged and (changes := pc.changes()):
            note(f"Going on from {count(len(changes), 'waiting change')}.")
        yield session


def model_named(name: str | None, base_url: str | None = None) -> Model:
    def show_download(file: str, done: int, total: int) -> None:
        status.update(f"{done / 1e6:,.0f} of {total / 1e6:,.0f} MB ({done / (total or 1):.0%}) {file}")

    def notice(sentence: str) -> None:
        note(sentence)
        status.update("Loading the model")

    with status.running("Loading the model"):
        return load_model(name, base_url, on_notice=notice, on_download=show_download)


def _with_settings(flags: Flags) -> Flags:
    saved = settings.load()
    if flags["model"] not in (None, saved.get("model")):
        saved.pop("base_url", None)  # That is the server of the model in the settings.
    return saved | {key: value for key, value in flags.items() if value is not None}


def _conversation(flags: Flags) -> Conversation | None:
    if not (flags["name"] or flags["resume"]):
        return None
    found = Conversation.find(flags["name"], folder(flags["workdir"]))
    if flags["resume"] and not found:
        raise HutchError(
            f"There is no conversation to continue {'by that name' if flags['name'] else 'in this folder'}."
        )
    return found
