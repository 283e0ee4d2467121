"""`hutch log`: a saved conversation, with times and tokens."""

import time

from hutch.agent import Conversation, events
from hutch.cli.display import call_lines, print_json, prose
from hutch.cli.flags import NAME, OR_FOLDER, folder
from hutch.cli.output import OutputView
from hutch.cli.screen import Style, out
from hutch.cli.syntax import command, switch
from hutch.cli.text import count, duration
from hutch.errors import HutchError


@command(
    OR_FOLDER,
    switch("--full", "Show each stored output whole, not what the model got of it."),
    switch("--json", "Print the events, one JSON object a line."),
    words=NAME,
)
def log(name: str | None, workdir: str | None, full: bool, json: bool) -> None:
    """Show the conversation NAME, or this folder's latest: task, thought, action, response and output."""
    conversation = Conversation.find(name, folder(workdir))
    if conversation is None:
        raise HutchError(f"There is no conversation {f'named {name!r}' if name else 'in this folder'}.")
    if json:
        for event in conversation.events:
            print_json(event.to_dict())
        return
    out.say(f"{time.strftime('%Y-%m-%d %H:%M', time.localtime(conversation.updated))} {conversation.workdir}", "dim")
    for event in conversation.events:
        _show(event, conversation if full else None)
    usages = [event for event in conversation.events if isinstance(event, events.Usage)]
    out.line()
    out.say(f"In all: {count(len(usages), 'model call')}, {_cost(usages)}", "dim")


def _show(event: events.Event, outputs: Conversation | None) -> None:
    def heading(title: str, style: Style, detail: str = "") -> None:
        clock = time.strftime("%H:%M:%S", time.localtime(event.time))
        out.line(f"{out.paint(clock, 'dim')} {out.paint(title, style)} {out.paint(detail, 'dim')}".rstrip())

    match event:
        case events.Task(text=text):
            out.line()
            heading("Task", "bold")
            prose(out, text)
        case events.Usage(model=model):
            out.line()
            heading("Model", "dim", f"{model}: {_cost([event])}")
        case events.Thought(text=text) if text.strip():
            heading("Thought", "yellow")
            prose(out, text)
        case events.Action(call=call):
            heading("Action", "cyan")
            for line in call_lines(out, call, whole=True):
                out.line(line)
        case events.Observation(status="ok" | "failed" | "interrupted", output_id=output_id):
            heading(
                "Response", "green" if event.status == "ok" else "red", f"{event.status}, {duration(event.seconds)}"
            )
            OutputView.show(out, outputs.output(output_id) if outputs and output_id else event.text)
            for plot in event.plots:
                out.say(f"Plot saved as {plot}", "green")
        case events.Observation(call=call):
            heading("Not run", "red", event.status)
            for line in call_lines(out, call, whole=True):
                out.line(line)
            OutputView.show(out, event.text)
        case events.Correction(text=text) | events.Notice(text=text) | events.Note(text=text):
            heading(event.type.capitalize(), "yellow")
            OutputView.show(out, text)
        case events.Answer(text=text, stop=stop):
            heading("Output", "bold", stop)
            prose(out, text)
        case events.TakeBack():
            heading("The last turn was taken back", "yellow")


def _cost(usages: list[events.Usage]) -> str:
    sent, received = sum(usage.input_tokens for usage in usages), sum(usage.output_tokens for usage in usages)
    return f"{sent:,} tokens in, {received:,} out, {duration(sum(usage.seconds for usage in usages))}"
