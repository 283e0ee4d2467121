"""The MCP server, whatever carries its messages."""

import base64
from collections.abc import Awaitable, Callable
from functools import partial
from importlib.metadata import version
from time import monotonic
from typing import Any

import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from hutch.async_computer import AsyncComputer
from hutch.computer import Computer
from hutch.errors import HutchError
from hutch.options import Options
from hutch.servers.mcp.consent import Context, with_consent
from hutch.servers.mcp.memory import ComputerMemory
from hutch.servers.mcp.requests import Diff, Grants, Request, RequestApply, RequestNetwork
from hutch.servers.ticking import ticking
from hutch.stream.threads import in_thread
from hutch.tools import Call, Outcome, Tool, Toolbox
from hutch.tools.code import CodeTool
from hutch.tools.images import fit_images
from hutch.tools.render import plain
from hutch.tools.toolbox import SHOWN, TOOLS

HEARTBEAT = 5.0
_ROOM_FOR_IMAGES = 600_000
"""In base64 and with the text, that is under 1 MiB, which is the most that some clients take."""
_RUNS_CODE = {"shell", "python", "start_job", "write_job"}


def make_server(
    computer_of: Callable[[Context], Awaitable[Computer]],
    options: Options,
    grants: Grants | None = None,
    any_folder: bool = False,
) -> Server[Any]:
    """`computer_of` gives the caller's computer. `options` are those of every such computer.

    With `grants`, the model may ask the user for more hosts. With `any_folder`, a computer may have a workdir other
    than the one in `options`.
    """
    on_host = options.backend == "host"
    staged = bool(options.workdir) and not (options.live or on_host)
    offered: list[type[Tool]] = [*TOOLS]
    if staged or (any_folder and not on_host):
        offered += [Diff, RequestApply]
    if grants:
        offered.append(RequestNetwork)
    tools = {tool.name: tool for tool in offered}
    schemas = {tool.name: tool.input_schema() for tool in offered}

    async def list_tools(ctx: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        reaches_out = bool(options.network or (grants and grants.entries) or on_host)
        return types.ListToolsResult(tools=[_describe(tool, schemas[tool.name], reaches_out) for tool in offered])

    async def call_tool(
        ctx: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if params.name not in tools:
            raise MCPError(
                types.INVALID_PARAMS, f"There is no tool {params.name!r}. The tools are: {', '.join(tools)}."
            )
        try:
            tool = tools[params.name].checked(Call.parse(params.name, params.arguments))
            if isinstance(tool, Request):
                outcome = await with_consent(ctx, params, partial(tool.propose, await computer_of(ctx), grants))
                if isinstance(tool, RequestNetwork) and isinstance(outcome, Outcome) and outcome.ok:
                    await ctx.session.send_tool_list_changed()  # their openWorldHint
            elif ctx.meta and ctx.meta.get("progress_token") is not None:
                progress = Progress(ctx)
                with ticking(progress.report):
                    outcome = await _run(tool, await computer_of(ctx), progress.note)
            else:
                outcome = await _run(tool, await computer_of(ctx), None)
        except HutchError as error:
            outcome = Outcome(str(error), ok=False)
        return _as_result(outcome) if isinstance(outcome, Outcome) else outcome

    return Server(
        "hutch",
        version=version("hutch"),
        instructions=_instructions(options, on_host, staged, any_folder),
        get_tool_input_schema=schemas.get,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


class Progress:
    """Tells the client a call's latest line of output, or that it still runs."""

    def __init__(self, ctx: Context) -> None:
        self._session = ctx.session
        self._started = self._told_at = monotonic()
        self._tail = self._told = ""

    def note(self, text: str, stream: str) -> None:
        self._tail = (self._tail + text[-400:])[-400:]

    async def report(self) -> None:
        line, now = plain(self._tail).rstrip().rpartition("\n")[2], monotonic()
        if line != self._told or now - self._told_at >= HEARTBEAT:
            self._told, self._told_at = line, now
            await self._session.report_progress(round(now - self._started, 3), message=line or None)


async def _run(tool: Tool, computer: Computer, on_output: Callable[[str, str], None] | None) -> Outcome:
    def box() -> Toolbox:
        return Toolbox(computer, ComputerMemory(computer))

    if isinstance(tool, CodeTool):
        outcome = await tool.run_async(AsyncComputer.of(computer), on_output)
    else:
        outcome = await in_thread(partial(box().run, tool, on_output))
    if outcome.images:
        outcome = await in_thread(partial(fit_images, outcome, computer, _ROOM_FOR_IMAGES))
    # A model learns an output's id only when the output is cut, so no other is worth storing.
    return await in_thread(partial(box().present, tool, outcome)) if len(outcome.output) > SHOWN else outcome


def _as_result(outcome: Outcome) -> types.CallToolResult:
    text = outcome.text.encode(errors="backslashreplace").decode()  # a file's name may not be valid Unicode
    images = [
        types.ImageContent(data=base64.b64encode(image.data).decode(), mime_type=image.media_type)
        for image in outcome.images
    ]
    return types.CallToolResult(content=[types.TextContent(text=text), *images], is_error=not outcome.ok)


def _describe(tool: type[Tool], schema: dict[str, Any], reaches_out: bool) -> types.Tool:
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only,
        destructive_hint=tool.destructive,
        open_world_hint=tool is RequestNetwork or (reaches_out and tool.name in _RUNS_CODE),
    )
    return types.Tool(name=tool.name, description=tool.description(), input_schema=schema, annotations=hints)


def _instructions(options: Options, on_host: bool, staged: bool, any_folder: bool) -> str:
    if on_host:
        return "These tools work directly on the user's machine, with no sandbox. What you change is changed for real."
    facts = [f"These tools work in a Linux sandbox{'' if any_folder else f', in {options.folder}'}."]
    if any_folder:
        facts.append("If its folder is the user's, changes that diff lists wait for request_apply; others are real.")
    elif staged:
        facts.append(
            "That is a private view of the user's folder: no other program or tool sees your changes until the user "
            "applies them. Check them with diff, then call request_apply."
        )
    elif options.workdir:
        facts.append("That is the user's folder, and what you change in it is changed for real.")
    facts.append("The user's other files and processes are out of its sight.")
    if options.network is not True:
        facts.append(f"It can reach only {', '.join(options.network)}." if options.network else "It has no network.")
    return " ".join(facts)
