"""The tools that a client needs beyond the agent's: the diff, and requests that only the user can grant."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import Field

from hutch.computer import Computer
from hutch.network.addresses import canonical_host, is_loopback, literal
from hutch.network.policy import Reach, entry_for
from hutch.tools import Outcome, Tool, Toolbox, ToolError
from hutch.tools.base import OnOutput
from hutch.workspace import Change, OutdatedError

MAX_LISTED = 50
OUTDATED = Outcome(
    "Nothing was done: things changed while the user was being asked. Stop any job that still writes, and ask again.",
    ok=False,
)


class Diff(Tool):
    """List your changes to the user's folder that wait to be applied, and show them as a patch."""

    name = "diff"
    read_only = True

    def run(self, box: Toolbox, on_output: OnOutput | None) -> Outcome:
        if not (review := box.computer.review(patch=True)).changes:
            return Outcome("no changes are waiting")
        patch = review.patch.rstrip("\n")
        return Outcome(f"changes waiting: {len(review.changes)}", f"{_listing(review.changes)}\n\n{patch}")


@dataclass(frozen=True)
class Proposal:
    question: str
    """For the user, in hutch's words and never the model's."""
    subject: str
    """Differs whenever what is proposed does, so that a yes holds only for what was asked."""
    carry_out: Callable[[], Outcome]
    by_hand: str
    """What the user can do if the client cannot put the question."""


class Grants:
    """The hosts that the user has allowed since the start."""

    def __init__(self) -> None:
        self.entries: set[str] = set()

    def cover(self, host: str, port: int) -> bool:
        return entry_for(host, port) in self.entries


class Request(Tool):
    """A tool that does nothing until the user has said yes."""

    def propose(self, computer: Computer, grants: Grants | None) -> Proposal:
        raise NotImplementedError


class RequestApply(Request):
    """Ask the user to apply your waiting changes to their real folder. Call it when the work is done and checked."""

    name = "request_apply"
    destructive = True

    def propose(self, computer: Computer, grants: Grants | None) -> Proposal:
        if not (review := computer.review()).changes:
            raise ToolError("No changes are waiting.")
        name = computer.options.name
        by_hand = f"run `hutch diff {name}` and `hutch apply {name}` in a terminal"
        if conflicts := [change for change in review.changes if change.conflicts and not change.risky]:
            raise ToolError(
                f"The user was not asked: only they can settle these. They can {by_hand}.\n{_listing(conflicts)}"
            )

        def apply() -> Outcome:
            try:
                applied, held = computer.apply(reviewed=review)
            except OutdatedError:
                return OUTDATED
            rest = f". These could run on the user's machine, so they wait for `hutch apply {name}`:\n{_listing(held)}"
            return Outcome(f"changes applied: {len(applied)}{rest if held else ''}")

        return Proposal(
            f"Apply these changes to {computer.options.workdir}? `hutch diff {name}` shows them in full.\n\n"
            + _listing(review.changes),
            review.digest,
            apply,
            by_hand,
        )


class RequestNetwork(Request):
    """Ask the user to let the sandbox reach one more host, after a connection to it was refused."""

    name = "request_network"

    host: str = Field(max_length=253, description="A name such as example.com, with no scheme or wildcard")
    port: int = Field(443, ge=1, le=65535)

    def propose(self, computer: Computer, grants: Grants | None) -> Proposal:
        try:
            host = canonical_host(self.host)
        except ValueError as error:
            raise ToolError(f"{self.host!r} cannot be allowed: {error}.") from None
        entry = entry_for(host, self.port)
        by_hand = f"add `--allow {entry}` to the arguments of `hutch mcp`"
        if is_loopback(host):
            raise ToolError(f"A port of the user's own machine can be opened only at the start: they can {by_hand}.")
        if (address := literal(host)) and not Reach.NOT_LINK_LOCAL.covers(address):
            raise ToolError(f"{host} is a link-local address, which a user's yes does not open.")

        def allow() -> Outcome:
            assert grants
            grants.entries.add(entry)
            return Outcome(f"the sandbox can now reach {entry}")

        question = f"Let the sandbox reach {entry}? Its code could then send that host anything that it can read."
        return Proposal(question, entry, allow, by_hand)


def _listing(changes: list[Change]) -> str:
    """A line for each change or folder of generated files, and a count of those that do not fit."""
    lines: Counter[str] = Counter()
    for change in sorted(changes, key=lambda change: not change.risky):
        path = f"{change.bulk}/" if change.bulk and not change.risky else change.path
        warning = " (could later run on the host; needs `hutch apply`)" if change.risky else ""
        warning += " (the user has changed it too)" if change.conflicts else ""
        lines[f"{change.kind} {path if path.isprintable() else ascii(path)}{warning}"] += 1
    shown = [line if count == 1 else f"{line} ({count} paths)" for line, count in lines.items()]
    rest = [f"and {len(shown) - MAX_LISTED} more"] if len(shown) > MAX_LISTED else []
    return "\n".join(shown[:MAX_LISTED] + rest)
