"""The routes for Etendo's DockerTool: one computer for each conversation."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Path, Request
from pydantic import BaseModel, Field
from starlette.convertors import PathConvertor, register_url_convertor

from hutch.async_computer import AsyncComputer
from hutch.integrations import etendo
from hutch.servers.http.common import fleet_of, while_wanted
from hutch.servers.http.problems import valid
from hutch.stream.threads import in_thread


class AnyText(PathConvertor):
    regex = "(?s:.*)"  # line ends too


register_url_convertor("any_text", AnyText())
router = APIRouter(prefix="/v1/conversations/{id:any_text}", tags=["conversations"])

Id = Annotated[str, Path(min_length=1, max_length=1000, description="Any text. Ids that differ share nothing.")]


class Execution(BaseModel):
    executor: str = Field(examples=["bash", "python"])
    code: str
    files_to_copy: list[str] | str | None = Field(None, description="The server's files, under the operator's roots.")


class Reply(BaseModel):
    message: str


@router.post("/execute")
async def execute(request: Request, id: Id, execution: Execution) -> Reply:
    """Run code in the conversation's computer, which starts at its first call. The reply is for a model to read."""
    fleet, name = fleet_of(request), etendo.computer_name(id)
    with while_wanted(request):
        try:
            order = etendo.Order.read(dict(execution))
            if order.paths or not (computer := fleet.at_hand(name)):
                computer = await in_thread(lambda: order.prepare(partial(fleet.ensure, name), fleet.roots))
        except etendo.NotRun as refusal:
            return Reply(message=valid(str(refusal)))
        return Reply(message=etendo.message(await order.call(AsyncComputer.of(computer))))


@router.delete("", status_code=204)
async def end_conversation(request: Request, id: Id) -> None:
    """End the conversation's computer now, not when it has been idle for long enough."""
    await in_thread(lambda: fleet_of(request).remove(etendo.computer_name(id)))
