"""`hutch` itself, and where its commands are."""

import importlib
from typing import Any

from hutch.cli.flags import AGENT, COMPUTER
from hutch.cli.syntax import Command, UsageError, Words, command, switch

# Each command's module and summary. Kept here so that `hutch --help` and Tab load none of them.
COMMANDS = {
    "ask": ("ask", "Give a model one request."),
    "run": ("run", "Run shell or Python code in a computer, with no model."),
    "shell": ("shell", "Open an interactive terminal in a computer."),
    "diff": ("changes", "Show the waiting changes."),
    "apply": ("changes", "Write the waiting changes to your folder."),
    "discard": ("changes", "Drop the waiting changes."),
    "undo": ("changes", "Take back the last apply."),
    "ls": ("computers", "List computers and waiting changes."),
    "rm": ("computers", "Remove a named computer."),
    "log": ("log", "Show a conversation, step by step."),
    "mcp": ("mcp", "Give another agent a computer, over MCP on stdio."),
    "serve": ("serve", "Serve computers over HTTP and MCP."),
    "doctor": ("doctor", "Check what works on this machine."),
}


def load(name: str) -> Command:
    found: Command = getattr(importlib.import_module(f"hutch.cli.{COMMANDS[name][0]}"), name)
    return found


@command(
    *AGENT,
    *COMPUTER,
    switch("--version", "Show the version and exit."),
    words=Words("stray", "COMMAND", many=True),
    hint="A command's flags go after the command.",
)
def hutch(stray: tuple[str, ...], version: bool, **flags: Any) -> None:
    """A computer for language models.

    With no command, start a conversation about the current folder. The model works in a sandbox, and its changes reach
    your folder only when you apply them.
    """
    if version:
        from importlib import metadata

        print("hutch", metadata.version("hutch"))
    elif stray:
        raise UsageError(_advice(stray[0]))
    else:
        from hutch.cli.chat import chat

        chat(flags)


def _advice(word: str) -> str:
    from difflib import get_close_matches

    if word in COMMANDS:
        return f"A flag goes after the command: hutch {word} FLAG"
    close = get_close_matches(word, [*COMMANDS, "--help", "--version"], n=1)
    hint = f"Did you mean `hutch {close[0]}`?" if close else 'For a request, use: hutch ask "..."'
    return f"No such command {word!r}. {hint}"
