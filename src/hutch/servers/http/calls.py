"""Routes that run code and wait for it."""

import base64
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

import hutch
from hutch.servers.fleet import Forbidden
from hutch.servers.http import events
from hutch.servers.http.common import Body, Name, computer_of, fleet_of, while_wanted
from hutch.tools.render import shorten

router = APIRouter(prefix="/v1/computers/{name}", tags=["calls"])


class Call(Body):
    stdin: str | None = None
    timeout: float | None = Field(None, gt=0)
    """Seconds, up to the operator's limit, which is also the default."""
    stream: bool = False
    """Reply with server-sent events: `stdout` and `stderr`, each `{"text": ...}`, then `result` or `error`."""


class Shell(Call):
    command: str


class Python(Call):
    code: str


class Exec(Call):
    argv: list[str] = Field(min_length=1)
    cwd: str | None = None
    env: dict[str, str] | None = None


class Result(BaseModel):
    stdout: str
    stderr: str
    output: str = Field(description="Both streams, in order of arrival.")
    exit_code: int
    ok: bool
    duration: float
    timed_out: bool
    truncated: bool
    restarted: bool
    notice: str = Field(description="What hutch has to say, such as a timeout, a restart or a limit that was hit.")
    value: str | None = Field(description="The repr of Python's last expression.")
    displays: list[dict[str, str]] = Field(description="Figures and the like, by media type. Binary ones are base64.")


_RESULT: dict[str, Any] = {
    "response_model": Result,
    "responses": {200: {"description": "Code that fails is a result too.", "content": {events.MEDIA_TYPE: {}}}},
}


@router.post("/shell", **_RESULT)
async def run_shell(request: Request, name: Name, call: Shell) -> Result | events.Events:
    """Run a command in the lasting bash shell."""
    return await _run(request, name, call, lambda computer, **wishes: computer.shell(call.command, **wishes))


@router.post("/python", **_RESULT)
async def run_python(request: Request, name: Name, call: Python) -> Result | events.Events:
    """Run code in the lasting Python interpreter."""
    return await _run(request, name, call, lambda computer, **wishes: computer.python(call.code, **wishes))


@router.post("/exec", **_RESULT)
async def run_program(request: Request, name: Name, call: Exec) -> Result | events.Events:
    """Run one program, with no shell and beside any other call."""
    return await _run(
        request, name, call, lambda computer, **wishes: computer.exec(call.argv, call.cwd, call.env, **wishes)
    )


async def _run(
    request: Request, name: str, call: Call, method: Callable[..., Awaitable[hutch.Result]]
) -> Result | events.Events:
    if call.timeout and call.timeout > (limit := fleet_of(request).options.timeout):
        raise Forbidden(f"This server gives a call at most {limit:g} s. Start a job for anything longer.")
    computer = await computer_of(request, name)

    async def run(on_output: events.OnOutput | None = None) -> Result:
        result = await method(computer, stdin=call.stdin, timeout=call.timeout, on_output=on_output)
        return _as_json(_in_brief(result) if on_output else result)

    if call.stream:
        return events.Events(run)
    with while_wanted(request):
        return await run()


def _in_brief(result: hutch.Result) -> hutch.Result:
    """For a client that has had all of the output already."""
    stdout, stderr, output = (shorten(text, events.PIECE) for text in (result.stdout, result.stderr, result.output))
    truncated = result.truncated or output != result.output
    return result._replace(stdout=stdout, stderr=stderr, output=output, truncated=truncated)


def _as_json(result: hutch.Result) -> Result:
    displays: list[dict[str, Any]] = [
        {media: base64.b64encode(data).decode() if isinstance(data, bytes) else data for media, data in forms.items()}
        for forms in result.displays
    ]
    return Result.model_validate(result._replace(displays=displays) if displays else result, from_attributes=True)
