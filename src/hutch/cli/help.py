"""The commands as Click sees them, for --help and Tab."""

from typing import TYPE_CHECKING, Any

import click

from hutch.cli import root
from hutch.cli.syntax import Flag, Kind, Words

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem


def page(name: str | None, width: int | None = None) -> str:
    """The help of a command, or of hutch itself."""
    context = click.Context(_hutch, info_name="hutch", terminal_width=width, **_hutch.context_settings)
    return (click.Context(_described(name), context, name) if name else context).get_help()


def complete() -> None:
    """Answers the shell, and exits."""
    _hutch.main(prog_name="hutch")


class _LazyGroup(click.Group):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _described(cmd_name) if cmd_name in root.COMMANDS else None

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name, help=about) for name, about in _SUMMARIES if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(_SUMMARIES)
        click.Command.format_options(self, ctx, formatter)


def _described(name: str) -> click.Command:
    command = root.load(name)
    words = [_argument(command.words)] if command.words else []
    return click.Command(name, params=[*words, *map(_option, command.flags)], help=command.function.__doc__)


def _argument(words: Words) -> click.Argument:
    usage = (words.metavar if words.required else f"[{words.metavar}]") + "..." * words.many
    return click.Argument(
        [words.parameter], words.required, metavar=usage, nargs=-1 if words.many else 1, **_completing(words.kind)
    )


def _option(flag: Flag) -> click.Option:
    return click.Option(
        flag.names.replace(" --no-", "/--no-").split(),
        is_flag=not flag.metavar,
        metavar=flag.metavar or None,
        multiple=flag.many,
        help=flag.help + " Repeatable." * flag.many,
        **_completing(flag.kind),
    )


def _completing(kind: Kind) -> dict[str, Any]:
    if kind == "computer":
        return {"shell_complete": _computers}
    return {"type": click.Path(file_okay=kind == "path")} if kind else {}


def _computers(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    from hutch.cli.computers import entries

    return [entry.name for entry in entries(None) if entry.name.startswith(start)]


_SUMMARIES = [(name, summary) for name, (_, summary) in root.COMMANDS.items()]
_hutch = _LazyGroup(
    params=[*map(_option, root.hutch.flags)],
    help=root.hutch.function.__doc__,
    subcommand_metavar="[COMMAND [ARGS]...]",
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
