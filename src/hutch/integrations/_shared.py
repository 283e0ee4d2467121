"""What more than one adapter needs."""

import base64
import math
from collections.abc import Mapping, Sequence

from hutch.async_computer import AsyncComputer
from hutch.computer import Computer
from hutch.errors import HutchError
from hutch.result import Result
from hutch.tools import Image, Toolbox

Tools = Computer | AsyncComputer | Toolbox
"""A computer, or a `Toolbox` for its options such as `off_prompt`."""

RUN_INPUT = 'eval "$(command -p cat)"'
"""For `sh -c`. The command comes on standard input, because an argument cannot be longer than 128 KiB."""


def toolbox(source: Tools) -> Toolbox:
    return source if isinstance(source, Toolbox) else Toolbox(Computer.of(source))


def in_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{in_base64(image)}"


def with_notice(text: str, result: Result) -> str:
    """Frameworks have no field for what hutch says about a call, such as a limit that was hit."""
    return f"{text}\n[hutch: {result.notice}]\n" if result.notice else text


class TooMuchOutput(HutchError):
    def __init__(self, stdout: str, stderr: str) -> None:
        super().__init__("The command was stopped because it wrote too much output.")
        self.stdout, self.stderr = stdout, stderr


async def exec_uncut(
    computer: AsyncComputer,
    argv: Sequence[str],
    *,
    limit: int,
    timeout: float | None,
    env: Mapping[str, str] | None,
    cwd: str | None = None,
    stdin: str | bytes | None = None,
    user: str | None = None,
) -> Result:
    """`exec` for callers that parse output: each stream comes whole, or is an error once it passes `limit` bytes.

    With no `timeout` there is none.
    """
    streams = {"stdout": bytearray(), "stderr": bytearray()}

    def texts() -> list[str]:
        return [data[:limit].decode(errors="replace") for data in streams.values()]

    def keep(data: bytes, stream: str) -> None:
        streams[stream] += data
        if len(streams[stream]) > limit:
            raise TooMuchOutput(*texts())

    seconds = math.inf if timeout is None else timeout
    result = await computer.exec(argv, cwd, env, stdin, seconds, on_bytes=keep, user=user)
    stdout, stderr = texts() if result.truncated else (result.stdout, result.stderr)
    return result._replace(stdout=stdout, stderr=with_notice(stderr, result))
