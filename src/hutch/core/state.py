"""Operations on a computer as a whole."""

from typing import Literal

from hutch.core import transfer
from hutch.core.records import Ending, Mark
from hutch.core.session import Session
from hutch.errors import OptionError


async def notice(session: Session) -> str:
    if not (session.site.running and session.site.has_news):
        return ""
    return " ".join(dict.fromkeys((await session.site.news(Ending("", False, "", "", ""))).values()))


async def expose(session: Session, port: int) -> int:
    if isinstance(port, bool) or not isinstance(port, int) or not 0 < port < 65536:
        raise OptionError(f"A port is a number from 1 to 65535, not {port!r}.")
    host_port: int = await session.serve("expose", port)
    return host_port


async def use_mark(session: Session, service: Literal["rollback", "forget"], mark: Mark) -> None:
    if not isinstance(mark, Mark):
        raise OptionError(f"{service} takes what checkpoint returned, not {mark!r}.")
    await session.serve(service, mark)


async def fork(session: Session) -> Session:
    own = await session.ready()
    shell = await session.ask_guest("marks.save_shell", bytes, own.timeout, timeout=own.timeout)
    options, folders = await session.serve("seed")
    twin = Session(options._replace(on_new_host=own.on_new_host, on_progress=own.on_progress))
    try:
        for folder in folders:
            with (
                await session.open("files.pack", path=folder, only=None) as source,
                await twin.open("files.unpack", path=folder, name="") as destination,
            ):
                await transfer.relay(source, destination)
        await twin.ask_guest("marks.restore_shell", saved=shell)
    except Exception:
        await twin.close()
        raise
    return twin
