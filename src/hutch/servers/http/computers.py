"""Routes for computers as a whole, and for their waiting changes."""

import secrets
from collections.abc import Iterable
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Header, Query, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field

from hutch import workspace
from hutch.computer import Computer
from hutch.servers.fleet import NAME, PREFIX
from hutch.servers.http.common import Body, Name, fleet_of, on_computer
from hutch.servers.http.problems import valid
from hutch.stream.threads import in_thread

router = APIRouter(prefix="/v1/computers", tags=["computers"])

IfMatch = Annotated[str, Header(description="The ETag of the changes or the diff that someone has approved")]
WithTag = Annotated[bool, Query(description="Send an ETag, for which every changed file is read")]


class Wishes(Body):
    name: str | None = Field(None, pattern=f"^{NAME}$")
    """Left out, one is made up."""
    workdir: str | None = Field(None, pattern=r"^/[^\x00]*$", max_length=4096)
    """A folder of the server's, under one of the operator's roots."""
    env: dict[str, str] = Field(default_factory=dict)


class Description(BaseModel):
    name: str
    backend: str
    isolated: bool
    staged: bool = Field(description="Writes to the folder wait to be applied.")
    cwd: str
    network: bool | list[str]
    timeout: float | None = Field(description="The most seconds that a call may take. null for no limit.")
    limits: dict[str, str] = Field(description="How each limit is enforced. One that is not enforced is absent.")


class Listed(BaseModel):
    name: str
    idle_seconds: float | None


class Change(BaseModel):
    path: str
    kind: Literal["added", "modified", "deleted"]
    conflicts: bool = Field(description="The folder has changed here too.")
    risky: bool = Field(description="The server's machine could later run it, so only the operator can apply it.")


class Applied(BaseModel):
    applied: list[Change]
    held: list[Change]


@router.post("", status_code=201, responses={200: {"model": Description, "description": "It was running already."}})
async def create_computer(request: Request, response: Response, wishes: Wishes | None = None) -> Description:
    """Start a computer. The operator decides its backend, network and limits."""
    wishes = wishes or Wishes(name=None, workdir=None)

    def create() -> Description:
        name = PREFIX + (wishes.name or secrets.token_hex(8))
        computer = fleet_of(request).create(name, wishes.workdir, wishes.env)
        response.status_code = 201 if computer.info.fresh else 200
        return _describe(computer)

    return await in_thread(create)


@router.get("")
async def list_computers(request: Request) -> list[Listed]:
    return [
        Listed(name=computer.name.removeprefix(PREFIX), idle_seconds=computer.idle_seconds)
        for computer in await in_thread(fleet_of(request).running)
        if computer.name.startswith(PREFIX)
    ]


@router.get("/{name}")
async def describe_computer(request: Request, name: Name) -> Description:
    return await on_computer(request, name, _describe)


@router.delete("/{name}", status_code=204)
async def remove_computer(request: Request, name: Name) -> None:
    """End a computer. Its changes to a workdir keep waiting for the next computer of this name."""
    await in_thread(lambda: fleet_of(request).remove(PREFIX + name))


@router.get("/{name}/changes")
async def list_changes(request: Request, response: Response, name: Name, etag: WithTag = False) -> list[Change]:
    if not etag:
        return _changes(await on_computer(request, name, Computer.changes))
    review = await on_computer(request, name, Computer.review)
    response.headers["ETag"] = _tag(review)
    return _changes(review.changes)


@router.get("/{name}/diff", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def show_diff(request: Request, name: Name) -> Response:
    """The waiting changes, as a patch that `git apply` takes."""
    review = await on_computer(request, name, lambda computer: computer.review(".", patch=True))  # with the bulk
    return PlainTextResponse(review.patch, headers={"ETag": _tag(review)})


async def _all_changes(query: Annotated[Body, Query()], body: Body | None = None) -> None:
    """Refuses every argument, so that a client that names some paths does not act on them all."""


@router.post("/{name}/apply", dependencies=[Depends(_all_changes)])
async def apply_changes(request: Request, name: Name, if_match: IfMatch = "*") -> Applied:
    """Write the waiting changes to the workdir, except risky ones. After a conflict, nothing is written."""

    def apply(computer: Computer) -> workspace.Applied:
        if if_match == "*":
            return computer.apply()
        if (review := computer.review()).digest not in if_match:  # a proxy that compresses puts W/ before it
            raise workspace.OutdatedError("The changes are no longer those of that ETag. Nothing was applied.", [])
        return computer.apply(reviewed=review)

    applied, held = await on_computer(request, name, apply)
    return Applied(applied=_changes(applied), held=_changes(held))


@router.post("/{name}/discard", dependencies=[Depends(_all_changes)])
async def discard_changes(request: Request, name: Name) -> list[Change]:
    return _changes(await on_computer(request, name, Computer.discard))


def _describe(computer: Computer) -> Description:
    info, options = computer.info, computer.options
    return Description(
        name=str(options.name).removeprefix(PREFIX),
        backend=info.backend,
        isolated=info.isolated,
        staged=info.staged,
        cwd=valid(info.cwd),
        network=list(options.network) if isinstance(options.network, tuple) else options.network,
        timeout=options.timeout,
        limits=info.limits,
    )


def _tag(review: workspace.Review) -> str:
    return f'"{review.digest}"'


def _changes(changes: Iterable[workspace.Change]) -> list[Change]:
    return [
        Change(path=valid(change.path), kind=change.kind, conflicts=bool(change.conflicts), risky=bool(change.risky))
        for change in changes
    ]
