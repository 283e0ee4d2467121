"""Putting a model's request to the user, through the client's elicitation."""

from collections.abc import Callable
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from hutch.servers.mcp.requests import OUTDATED, Proposal
from hutch.stream.threads import in_thread
from hutch.tools import Outcome

Context = ServerRequestContext[Any, Any]

# The box starts empty, so a client that submits forms unread says no.
_FORM = {
    "type": "object",
    "properties": {"approve": {"type": "boolean", "title": "Approve", "default": False}},
    "required": ["approve"],
}


async def with_consent(
    ctx: Context, params: types.CallToolRequestParams, propose: Callable[[], Proposal]
) -> Outcome | types.InputRequiredResult:
    proposal = await in_thread(propose)
    is_modern = ctx.protocol_version in MODERN_PROTOCOL_VERSIONS
    if not (_has_forms(ctx) and (is_modern or ctx.session.can_send_request)):
        return Outcome(f"Nothing was done: this client cannot ask the user. Tell them to {proposal.by_hand}.", ok=False)

    answer: object
    if not is_modern:
        answer = await ctx.session.elicit_form(proposal.question, _FORM, ctx.request_id)
        asked_about = proposal.subject
    elif answer := (params.input_responses or {}).get("consent"):
        asked_about = params.request_state or ""
    else:  # the client asks, and then repeats the call with the answer
        form = types.ElicitRequestFormParams(message=proposal.question, requested_schema=_FORM)
        question = types.ElicitRequest(params=form)
        return types.InputRequiredResult(input_requests={"consent": question}, request_state=proposal.subject)

    if not _is_yes(answer):
        return Outcome("Nothing was done: the user did not approve.", ok=False)
    if asked_about != proposal.subject:
        return OUTDATED
    return await in_thread(proposal.carry_out)


def _has_forms(ctx: Context) -> bool:
    capabilities = ctx.session.client_capabilities
    elicitation = capabilities.elicitation if capabilities else None
    return elicitation is not None and (elicitation.form is not None or elicitation.url is None)


def _is_yes(answer: object) -> bool:
    accepted = answer.content if isinstance(answer, types.ElicitResult) and answer.action == "accept" else None
    return (accepted or {}).get("approve") is True
