"""Running code: the shell, Python, and one-off programs."""

import io
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from time import monotonic
from typing import IO, NamedTuple

from hutch.core.output import Output
from hutch.core.records import Ending
from hutch.core.session import Session
from hutch.errors import HutchError, OptionError
from hutch.guest import wire
from hutch.options import StrPath, seconds, text, user_name, variables
from hutch.result import Result
from hutch.stream.link import Channel, request
from hutch.stream.outcome import Outcome
from hutch.stream.steps import Foreign, run

Stdin = str | bytes | IO[bytes]
OnOutput = Callable[[str], object] | Callable[[str, str], object]
OnBytes = Callable[[bytes, str], object]

MAX_CODE = 16 * 2**20
TIMED_OUT_STATUS = 124
_QUICK = 0.005
_TAIL = 4096
_LOOK_INTERVAL = 0.25
_LONGEST_GAP = 2.0
"""More than a wait and a look take together. A longer one means that this process was suspended."""
_STOP_PATIENCE = 10.0
_INTERRUPT_PATIENCE = 3.0
_STOPPING_LIMITS = {"processes", "disk"}
"""The kernel ends nothing when these are hit, so the call is stopped."""
_STREAM_NAMES = {wire.DATA: "stdout", wire.STDERR: "stderr"}
_TEXT_MEDIA = ("text/", "json", "+xml", "javascript")
_RESTARTS = {
    "shell.run": (
        "The shell ended{} and a new one takes its place. "
        "It has the folder and exported variables that were last saved; other variables and options are gone."
    ),
    "interpreter.run": "The Python interpreter ended{} and a new one takes its place. Its variables are gone.",
}


class Wishes(NamedTuple):
    """What a caller may ask of any call."""

    timeout: float | None
    stdin: Stdin | None
    on_output: OnOutput | None
    on_bytes: OnBytes | None


async def shell(session: Session, command: str, wishes: Wishes) -> Result:
    return await Call(session, "shell.run", wishes).run(code=_code("The command", command))


async def python(session: Session, code: str, wishes: Wishes) -> Result:
    return await Call(session, "interpreter.run", wishes).run(code=_code("The code", code))


async def execute(
    session: Session,
    argv: Sequence[StrPath],
    cwd: StrPath | None,
    env: Mapping[str, str] | None,
    user: str | int | None,
    wishes: Wishes,
) -> Result:
    if isinstance(argv, str | bytes) or not isinstance(argv, Sequence) or not argv:
        raise OptionError('exec takes a list such as ["ls", "-l"]. For a command line, use shell.')
    words = [text("An argument", word) for word in argv]
    call = Call(session, "guest.exec", wishes)
    return await call.run(
        argv=words, env=variables("env", env or {}), user=user_name(user), cwd=await session.resolve(cwd or ".")
    )


def _code(name: str, code: str) -> str:
    if len(code := text(name, code)) > MAX_CODE:
        raise OptionError(f"{name} is longer than {MAX_CODE >> 20} MiB. Send data as a file or as stdin.")
    return code


class Call:
    def __init__(self, session: Session, operation: str, wishes: Wishes) -> None:
        self._session = session
        self._operation = operation
        self._wishes = wishes
        self._timeout = None if wishes.timeout is None else seconds("timeout", wishes.timeout)
        self._stdin = _as_input(wishes.stdin)
        self._on_output = wishes.on_output and _taking_stream(wishes.on_output)
        self._notices: dict[str, str] = {}
        self._input_error: Exception | None = None
        if not (wishes.on_bytes is None or callable(wishes.on_bytes)):
            raise OptionError(f"on_bytes must be a function, not {type(wishes.on_bytes).__name__}.")

    async def run(self, **arguments: object) -> Result:
        session, started = self._session, monotonic()
        options = await session.ready()
        timeout = self._timeout or options.timeout
        keep = 0 if self._on_output or self._wishes.on_bytes else options.max_output
        payload = request(self._operation, timeout=timeout, keep=keep, has_stdin=self._stdin is not None, **arguments)
        with await session.site.open(payload) as channel:
            output = Output(options.max_output)
            try:
                if self._stdin is not None:
                    await self._send_input(channel, self._stdin)
                outcome = await self._follow(channel, output, timeout)
            except GeneratorExit:
                raise
            except BaseException:
                await channel.settle(_INTERRUPT_PATIENCE)
                raise
        if self._input_error:
            raise HutchError(f"The call was stopped, as its stdin could not be read: {self._input_error!r}")
        duration = monotonic() - started
        status, flags, cwd = outcome.status, outcome.flags, outcome.folder
        stdout, stderr, both, truncated = output.texts()
        suspect = bool(status or self._notices) or duration > _QUICK
        if suspect or stderr or cwd or session.site.has_news:
            await self._hear(Ending(self._operation, suspect, stderr[-_TAIL:] if status else "", both[-_TAIL:], cwd))
            if _STOPPING_LIMITS & self._notices.keys():
                await session.ask_guest("guest.end_leftovers", number=outcome.number)
            if "processes" in self._notices:
                self._notices |= await session.serve("make_room")
        timed_out = bool(flags & wire.TIMED_OUT)
        return Result(
            stdout=stdout,
            stderr=stderr,
            output=both,
            exit_code=TIMED_OUT_STATUS if timed_out else status or int(bool(flags & wire.INTERRUPTED)),
            duration=duration,
            timed_out=timed_out,
            truncated=truncated,
            restarted=bool(flags & (wire.DIED | wire.REPLACED)) or "restart" in self._notices,
            notice=self._notice(flags, timeout) if flags or self._notices else "",
            value=_valid(outcome.values[0]) if outcome.values else None,
            displays=list(map(_display, outcome.displays)),
        )

    async def _send_input(self, channel: Channel, stdin: bytes | IO[bytes]) -> None:
        if isinstance(stdin, bytes) and len(stdin) <= wire.MAX_PAYLOAD:
            await channel.send(wire.DATA, stdin, more=True)
            await channel.send(wire.EOF)
            return
        source = io.BytesIO(stdin) if isinstance(stdin, bytes) else stdin
        threading.Thread(target=run, args=(self._pump(channel, source),), name="hutch stdin", daemon=True).start()

    async def _pump(self, channel: Channel, source: IO[bytes]) -> None:
        """Runs beside the call, since code may write much before it reads, and the source may never end."""
        read = getattr(source, "read1", source.read)
        try:
            while (data := read(wire.MAX_PAYLOAD)) and await channel.send(wire.DATA, data, timeout=float("inf")):
                pass
            channel.post(wire.EOF)
        except Exception as error:
            self._input_error = None if channel.finished else error
            channel.cancel()

    async def _follow(self, channel: Channel, output: Output, timeout: float) -> Outcome:
        """Takes output until the call is over. The guest keeps the time, but is not relied on to."""
        time_left = timeout + _STOP_PATIENCE
        before = monotonic()
        next_look = before + _LOOK_INTERVAL
        while time_left > 0:
            try:
                kind, payload = await channel.poll(_LOOK_INTERVAL) or (None, b"")
            except OSError as error:  # no process could be started
                output.add(wire.STDERR, f"hutch: {_valid(str(error.strerror))}\n".encode())
                return Outcome(status=126)
            if kind == wire.DONE:
                outcome = Outcome.read(channel, payload)
                for stream, data in outcome.last_output:
                    await self._take(channel, output, stream, data)
                for stream in output.unfinished():
                    await self._take(channel, output, stream, b"", final=True)
                return outcome
            now = monotonic()
            time_left -= min(now - before, _LONGEST_GAP)
            if kind is not None:
                await self._take(channel, output, kind, payload)
            before = monotonic()  # the time that a callback took is not the guest's, but that of a look is
            if now >= next_look:
                await self._hear(None)
                next_look = monotonic() + _LOOK_INTERVAL
                if _STOPPING_LIMITS & self._notices.keys():
                    channel.cancel()
        raise channel.link.stalled(timeout + _STOP_PATIENCE)

    async def _take(self, channel: Channel, output: Output, kind: int, data: bytes, final: bool = False) -> None:
        if kind in _STREAM_NAMES:
            text = output.add(kind, data, final)
            if self._on_output or self._wishes.on_bytes:
                await self._tell(kind, data, text)
        elif kind == wire.OMITTED:
            stream, size = channel.decode((int, int), data)
            if stream not in _STREAM_NAMES or size <= 0:
                raise channel.link.broken("a malformed count")
            output.skip(stream, size)
        else:
            raise channel.link.broken("a frame that does not belong to the call")

    async def _hear(self, ending: Ending | None) -> None:
        self._notices |= await self._session.site.news(ending)

    async def _tell(self, kind: int, data: bytes, text: str) -> None:
        for callback, content in ((self._wishes.on_bytes, data), (self._on_output, text)):
            if callback and content and isinstance(pending := callback(content, _STREAM_NAMES[kind]), Awaitable):  # type: ignore[arg-type]
                await Foreign(pending)

    def _notice(self, flags: int, timeout: float) -> str:
        sentences = []
        if flags & wire.NEVER_RAN:
            sentences.append(f"This was not run: another call took all of the {timeout:g} s that it could wait.")
        elif flags & wire.TIMED_OUT:
            sentences.append(f"Stopped after the timeout of {timeout:g} s.")
        if flags & (wire.DIED | wire.REPLACED):
            when = "" if flags & wire.DIED else " before this call,"
            sentences.append(_RESTARTS.get(self._operation, "").format(when))
        if flags & wire.MOVED:
            sentences.append(f"The folder that this was in is gone, so it ran in {self._session.site.options.folder}.")
        return " ".join([*sentences, *dict.fromkeys(self._notices.values())])


def _as_input(stdin: Stdin | None) -> bytes | IO[bytes] | None:
    if isinstance(stdin, str):
        return stdin.encode("utf-8", "replace")
    if isinstance(stdin, bytearray | memoryview):
        return bytes(stdin)
    if stdin is None or isinstance(stdin, bytes) or (hasattr(stdin, "read") and not isinstance(stdin, io.TextIOBase)):
        return stdin
    raise OptionError(f"stdin must be text, bytes or a binary file, not {type(stdin).__name__}.")


def _taking_stream(callback: Callable[..., object]) -> Callable[[str, str], object]:
    """A callback gets the stream's name too if it asks for it, so that `print` and `list.append` work as they are."""
    import inspect

    if not callable(callback):
        raise OptionError(f"on_output must be a function, not {type(callback).__name__}.")
    try:
        parameters = list(inspect.signature(callback).parameters.values())
    except ValueError:
        parameters = []
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    if len(positional) > 1 and (positional[1].default is positional[1].empty or positional[1].name == "stream"):
        return callback
    return lambda text, _: callback(text)


def _valid(text: str) -> str:
    return text.encode("utf-8", "surrogateescape").decode(errors="replace")


def _display(forms: list[tuple[str, bytes]]) -> dict[str, str | bytes]:
    return {
        _valid(media): data.decode(errors="replace") if any(part in media for part in _TEXT_MEDIA) else data
        for media, data in forms
    }
