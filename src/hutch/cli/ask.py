"""`hutch ask`: one request."""

import os
import sys
from dataclasses import asdict
from typing import Any

from hutch.cli import piped
from hutch.cli.display import print_json
from hutch.cli.flags import AGENT, COMPUTER
from hutch.cli.session import Session, open_session
from hutch.cli.syntax import Flags, UsageError, Words, command, switch
from hutch.errors import HutchError
from hutch.workspace import Applied


@command(
    *AGENT,
    switch("--json", "Print the events, one JSON object a line."),
    *COMPUTER,
    words=Words("request", "REQUEST", many=True),
    hint='Put the request in quotes, as in: hutch ask "what does ls -l do?"',
)
def ask(request: tuple[str, ...], **flags: Any) -> None:
    """Give a model one request about the current folder.

    The answer goes to stdout and the rest to stderr. Piped input becomes a file for the request or, with no REQUEST,
    the request itself.
    """
    try:
        done = _ask(request, flags)
    except HutchError as error:
        if flags["json"]:
            print_json({"type": "error", "text": str(error)})
        raise
    sys.exit(0 if done else 1)


def _ask(request: tuple[str, ...], flags: Flags) -> bool:
    words, data = os.fsencode(" ".join(request)), piped.read(needed=not request)
    if not request:
        words, data = data, b""
    if not (text := words.decode("utf-8-sig", "replace").strip()):
        raise UsageError('The request is missing, as in: hutch ask "count the lines of Python here"')
    with open_session(flags) as session:
        reply = session.request(text, {"stdin.txt": data} if data else None)
        # Work that was cut short is never applied unseen.
        settled = _settle(session, yes=session.yes and reply.ok, as_json=flags["json"])
    return reply.ok and settled


def _settle(session: Session, yes: bool, as_json: bool) -> bool:
    """Deal with the changes, and tell whether all that were to be applied are."""
    pc = session.pc
    changes = pc.changes() if as_json and pc.info.staged else []
    outcome = None
    try:
        outcome = session.settle(yes)
    finally:
        if as_json:
            applied = [change.path for change in outcome.changes] if isinstance(outcome, Applied) else []
            print_json({"type": "changes", "changes": [asdict(change) for change in changes], "applied": applied})
    return not (yes and isinstance(outcome, Applied) and outcome.held)
