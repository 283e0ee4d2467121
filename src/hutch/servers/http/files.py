"""Routes for a computer's files."""

import errno
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from hutch.core import files
from hutch.errors import OptionError
from hutch.servers.http.common import Name, on_computer
from hutch.servers.http.problems import too_large, valid

router = APIRouter(prefix="/v1/computers/{name}", tags=["files"])

FilePath = Annotated[str, Query(min_length=1, description="In the computer: absolute, or relative to its folder")]
_BYTES = "application/octet-stream"
_CONTENT = {"content": {_BYTES: {"schema": {"type": "string", "format": "binary"}}}}


class FileInfo(BaseModel):
    """An entry of a folder."""

    name: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    mode: int
    mtime: float

    @classmethod
    def of(cls, entry: files.FileInfo) -> "FileInfo":
        return cls(**entry._replace(name=valid(entry.name))._asdict())


@router.get("/files", response_class=Response, responses={200: _CONTENT})
async def read_file(request: Request, name: Name, path: FilePath) -> Response:
    """A file's content. The operator's limit on a request's body holds for it too."""
    limit = request.app.state.max_body
    try:
        content = await on_computer(request, name, lambda computer: computer.files.read(path, limit=limit))
    except OSError as error:
        if error.errno != errno.EFBIG:
            raise
        return too_large(limit)
    return Response(content, media_type=_BYTES, headers={"X-Content-Type-Options": "nosniff"})


@router.put("/files", status_code=204, openapi_extra={"requestBody": _CONTENT})
async def write_file(request: Request, name: Name, path: FilePath) -> None:
    """Create or replace a file, with any folders that it needs. The body is its content."""
    if "content-encoding" in request.headers or "multipart/form-data" in request.headers.get("content-type", ""):
        raise OptionError("Send the file's bytes as they are, not compressed or in a form: `curl -T FILE`.")
    content = await request.body()
    await on_computer(request, name, lambda computer: computer.files.write(path, content))


@router.delete("/files", status_code=204)
async def remove_file(request: Request, name: Name, path: FilePath, recursive: bool = False) -> None:
    await on_computer(request, name, lambda computer: computer.files.remove(path, recursive))


@router.get("/files/list")
async def list_files(request: Request, name: Name, path: FilePath = ".") -> list[FileInfo]:
    entries = await on_computer(request, name, lambda computer: computer.files.list(path))
    return [FileInfo.of(entry) for entry in entries]


@router.get("/files/stat")
async def describe_file(request: Request, name: Name, path: FilePath) -> FileInfo:
    return FileInfo.of(await on_computer(request, name, lambda computer: computer.files.stat(path)))
