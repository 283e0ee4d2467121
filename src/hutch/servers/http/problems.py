"""Errors as HTTP responses."""

from fastapi.exceptions import RequestValidationError
from fastapi.sse import format_sse_event
from pydantic import BaseModel
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse

from hutch.errors import ComputerLost, HutchError, OptionError, StartError
from hutch.servers.fleet import Forbidden, Full, NoSuchComputer
from hutch.workspace import OutdatedError


class Problem(BaseModel):
    detail: str


class NoSuchJob(HutchError):
    pass


class HungUp(HutchError):
    """The client is gone, so nobody reads this."""


MEANINGS = {
    400: "The address or the body cannot be read.",
    401: "The token is missing or wrong.",
    403: "The origin, the host path or the file is not allowed.",
    404: "There is no such computer, job or file.",
    409: "The computer's state does not allow this.",
    412: "The changes are not those that were approved.",
    413: "The body or the file is too large.",
    421: "The Host header is not one of the server's names.",
    422: "An argument is wrong.",
    429: "As many computers run as the operator allows.",
    502: "The computer ended during the call, which is not repeated.",
    503: "No computer could be started, or the server is stopping.",
}
_STATUSES: dict[type, int] = {
    Forbidden: 403,
    PermissionError: 403,
    NoSuchComputer: 404,
    NoSuchJob: 404,
    FileNotFoundError: 404,
    OutdatedError: 412,
    OptionError: 422,
    RequestValidationError: 422,
    Full: 429,
    ComputerLost: 502,
    StartError: 503,
}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "10"}}
EXPECTED = (HutchError, OSError, RequestValidationError, ClientDisconnect)


def problem(status: int, detail: str) -> JSONResponse:
    return JSONResponse({"detail": valid(detail)}, status, _HEADERS.get(status))


def explain(error: Exception) -> JSONResponse:
    status = next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 409)
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes):
            return problem(status, "The body must be JSON, sent with `Content-Type: application/json`.")
        if (first := error.errors()[0])["type"] == "json_invalid":
            return problem(status, f"The body is not JSON at character {first['loc'][1]}: {first['ctx']['error']}")
        # The error's own text would repeat the input, secrets and all.
        faults = (f"{'.'.join(map(str, fault['loc']))[:200]}: {fault['msg']}" for fault in error.errors()[:10])
        return problem(status, "; ".join(faults))
    return problem(status, str(error))


async def handle(request: Request, error: Exception) -> JSONResponse:
    return explain(error)


def error_event(refusal: JSONResponse) -> bytes:
    """For a stream, whose status has been sent already."""
    return format_sse_event(event="error", data_str=bytes(refusal.body).decode())


def too_large(limit: int) -> JSONResponse:
    return problem(413, f"This server takes and sends at most {limit >> 20} MiB at a time. Split the data.")


def valid(text: str) -> str:
    """A file's name may hold bytes that are not UTF-8, which JSON cannot carry."""
    return text.encode(errors="backslashreplace").decode()
