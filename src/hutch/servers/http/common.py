"""What the routes share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Annotated, TypeVar

from fastapi import Path, Request
from pydantic import BaseModel, ConfigDict

from hutch.async_computer import AsyncComputer
from hutch.computer import Computer
from hutch.servers.fleet import NAME, PREFIX, Fleet
from hutch.servers.http.problems import HungUp
from hutch.servers.ticking import ticking
from hutch.stream.threads import in_thread

T = TypeVar("T")

Name = Annotated[str, Path(pattern=f"^{NAME}$", description="The computer's name")]


class Body(BaseModel):
    """A field that the server does not know is refused, so that no client believes that it took effect."""

    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)


def fleet_of(request: Request) -> Fleet:
    fleet: Fleet = request.app.state.fleet
    return fleet


def while_wanted(request: Request) -> AbstractContextManager[None]:
    """Cancels the block if the client hangs up."""
    return ticking(partial(insist_on_client, request))


async def insist_on_client(request: Request) -> None:
    if await request.is_disconnected():
        raise HungUp


async def on_computer(request: Request, name: str, work: Callable[[Computer], T]) -> T:
    with while_wanted(request):
        return await in_thread(lambda: work(fleet_of(request).find(PREFIX + name)))


async def computer_of(request: Request, name: str) -> AsyncComputer:
    """For the routes that are too quick to be worth a thread."""
    fleet = fleet_of(request)
    return AsyncComputer.of(fleet.at_hand(PREFIX + name) or await in_thread(partial(fleet.find, PREFIX + name)))
