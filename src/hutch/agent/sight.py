"""What a computer can and cannot see of the user's machine, in words for the model and for the user."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING

from hutch.agent import hardware

if TYPE_CHECKING:
    from hutch.agent.turn import Turn
    from hutch.computer import Computer

PROCESSES = "I cannot see your own processes, only those in my sandbox. Run hutch with --host to let me look."
FILES = "I cannot see your files outside the working folder. Run hutch with --read PATH to let me look."
NETWORK = "I cannot reach that host from my sandbox. Run hutch with --allow HOST to let me."

_PROCESS_TOOLS = re.compile(
    r"(?:^|[|;&(]|\bsudo)\s*(?:ps|pgrep|pkill|killall|pidof|pstree|top|htop|lsof|ss|netstat|systemctl|service)(?:\s|$)|\bpsutil\b",
    re.MULTILINE,
)
_USER_PATH = re.compile(
    r"(?<![\w./:-])(?:~|\$HOME|/(?:home|Users|root|mnt|media|srv|var|etc|opt))(?:/[\w.@+/-]*)?(?!\w)"
)
_USER_FOLDER = re.compile(r"(?i)\bmy (home|desktop|downloads|documents|pictures|photos)\b")
_NO_ROUTE = re.compile(r"(?i)resolve host|name resolution|network is unreachable|name or service not known|--allow ")


def describe(computer: Computer) -> str:
    """For the system prompt."""
    info, options = computer.info, computer.options
    if not info.isolated:
        return f"You work directly on the user's machine, in {info.cwd}. What you change is changed for real."
    facts = [f"You work in a sandbox, in {info.cwd}."]
    if options.workdir and info.staged:
        facts.append("That is the user's folder. Your changes to it wait for the user to apply them; you cannot.")
    elif options.workdir:
        facts.append("That is the user's folder, and what you change in it is changed for real.")
    if options.read:
        facts.append(f"You can also read {', '.join(map(str, options.read))}.")
    if info.hidden:
        facts.append("Files that look like secrets are hidden from you.")
    whose = "are the real ones" if hardware.is_the_users(computer) else "may be another machine's"
    facts.append(
        f"The CPU, the memory and the PCI devices that you see {whose}. You cannot see the user's other "
        "files, home folder, processes, services or ports, so finding none says nothing about their machine. "
        'Asked about those, say "I cannot see that" and name the flag that would help: --read PATH for files, '
        "--host for the rest."
    )
    if not options.network:
        facts.append("There is no network; the user can allow a host with --allow HOST.")
    elif options.network is not True:
        facts.append(f"You can reach only {', '.join(options.network)}; the user can add more with --allow HOST.")
    return " ".join(facts)


def blind_spot(turn: Turn) -> str | None:
    """What to tell the user, if this turn looked for something that a sandbox does not show."""
    if not turn.computer.info.isolated or turn.changes:
        return None
    ran = turn.ran
    if ran and _NO_ROUTE.search(ran[-1].text) and (ran[-1].status == "failed" or ran[-1].notice):
        return NETWORK
    if any(_is_out_of_sight(turn, path.rstrip(".")) for path in _USER_PATH.findall(turn.request)):
        return FILES
    folder = _USER_FOLDER.search(turn.request)
    if folder and not turn.computer.options.read:
        in_sight = " ".join([turn.computer.info.cwd, *turn.before.entries])
        if folder[1].lower() not in in_sight.lower():
            return FILES
    if any(_PROCESS_TOOLS.search(seen.call.text) for seen in ran) and not any(
        "kill" in s.call.text and s.status == "ok" for s in ran
    ):
        return PROCESSES
    return None


def _is_out_of_sight(turn: Turn, path: str) -> bool:
    computer = turn.computer
    if Path(os.path.expanduser(path.replace("$HOME", "~"))).is_relative_to(computer.info.cwd):
        return False
    if path.startswith(("~", "$")):
        is_only_a_word = "/" not in path and turn.named_files  # as in: Does run.sh use $HOME?
        return not (computer.options.read or is_only_a_word)
    try:
        computer.files.stat(path)
    except OSError:
        return True
    return False
