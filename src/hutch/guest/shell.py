"""The lasting shell.

It reads one line for each call from a private pipe, and reports the status on another. The line sources a file that
holds the command, with all three standard streams redirected, so no command can reach those pipes and no syntax
error can spill into the next call.

The shell is interactive, though it has no terminal: only then does it survive errors, and only then does SIGINT
abandon a whole command, loops and functions included, while keeping the variables.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
from time import monotonic

from . import loop, processes, tree
from .call import remove
from .channel import Refused
from .resident import Resident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .call import Call
    from .resident import Outcome

_BASH_FLAGS = ["--norc", "--noprofile", "--noediting", "+H", "+o", "history"]
_PATIENCE = 1.0
_PROBE_INTERVAL = 0.05
_SUBSTITUTION_PATIENCE = 0.25

# A trap runs between commands. A SIGINT sent from outside would be ignored if a child was running and survived it.
# Outside the script it must do nothing: interrupted in a trap as it reads a line, bash 5.2 goes on to run freed memory.
_PRELUDE = r"""
trap 'case ${{BASH_VERSION+bash}}${{BASH_SOURCE+.script}} in bash) ;; *) \trap - INT; \kill -INT $$; esac' URG
trap '{save}' EXIT
__hutch_status() {{ return "$1"; }}
unset HISTFILE MAILCHECK TMOUT
"""
_SAVE_BASH = r"""
for __hutch_name in $(\builtin compgen -v); do case $__hutch_name in
BASH*|COMP_*|DIRSTACK|EPOCH*|EUID|FUNCNAME|GROUPS|HISTCMD|LINENO|PIPESTATUS|PPID|*RANDOM|SECONDS|SHELLOPTS|UID|_) ;;
*) \builtin declare -p "$__hutch_name";; esac; done; \builtin unset __hutch_name
\builtin echo shopt -s extglob; \builtin declare -f
\builtin shopt -p; \builtin alias -p; \builtin trap -p; \builtin umask -p; \builtin set +o
"""
# A shell that cannot redirect, after `set -r` or `ulimit -n 8`, could never run another command. It gets two tries,
# since after an interrupt bash may give the first one the status of a pipeline that it had begun.
_OR_EXIT = r" 13>|/dev/null || \builtin echo 13>|/dev/null || \builtin exit"
_SAVE_POSIX = "\n\\set; \\export -p; \\set +o\n"


def quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


class Shell(Resident):
    def __init__(self, private: str, cwd: str, env: dict[str, str]) -> None:
        super().__init__(private, cwd, env)
        bash = processes.which("bash", env) or processes.which("bash", {})
        self.path = bash or "/bin/sh"
        self._is_bash = bash is not None
        self._builtin = "\\builtin" if bash else "\\command"
        self._script = f"{private}/command"
        self._state = f"{private}/shell.state"
        self._rest_of_state = f"{private}/shell.restored"
        self._save = f"{self._builtin} export -p >|{self._state}"
        if bash:
            self._save = f"{{ \\builtin export -p; \\builtin declare -fx; }} >|{self._state}"
        self._is_settled = True
        self._options = b""
        self._lines = -1
        self._requests = 0
        self._status: int | None = None
        self._last_status = 0
        self._heard = b""
        reader, self._statuses = os.pipe()
        loop.watch(reader, self._listen)

    def inheritance(self) -> tuple[str, dict[str, str]]:
        """The script and the environment that give a new shell the folder and exported variables of this one."""
        if not _read(self._state):
            return f"cd {quote(self._cwd)}; unset OLDPWD", self._env
        beyond_the_shell = {name: value for name, value in self._env.items() if not name.isidentifier()}
        return f"\\. {self._state} 2>/dev/null; {self._return_to('$PWD')}", beyond_the_shell

    def _return_to(self, folder: str) -> str:
        cd = f"{self._builtin} cd"
        back = f'{cd} "{folder}" 2>/dev/null || {cd} {quote(self._cwd)}'
        return f': "${{__hutch_old=${{OLDPWD-}}}}"; {back}; OLDPWD=$__hutch_old; unset __hutch_old'

    def _start(self) -> processes.Child:
        script, env = self.inheritance()
        argv = [os.path.basename(self.path), *(_BASH_FLAGS if self._is_bash else ()), "-i"]
        # An interactive bash trims the history file as it starts, and on the host that is the user's own.
        env = {**env, "HISTFILE": os.devnull}
        if self._lines >= 0:
            os.close(self._lines)
        lines, self._lines = os.pipe()
        try:
            child = processes.fork(lambda: os.execve(self.path, argv, env), [lines, self._statuses, None], "/")
        finally:
            os.close(lines)
        self._send(f"{script}\n{_PRELUDE.format(save=self._save)}")
        self._options = b""
        if os.path.exists(self._rest_of_state):
            os.rename(self._rest_of_state, f"{self._rest_of_state}.taken")
            self._send(f"\\. {self._rest_of_state}.taken\n")
            self._options = b"eu"  # as far as is known
        return child

    def _listen(self, fd: int) -> None:
        """Picks out the status of the latest request. Anything else on the pipe is what a user's trap printed."""
        self._heard = self._heard[-64:] + os.read(fd, 65536)
        _, found, rest = self._heard.partition(b"hutch:%d:" % self._requests)
        report, complete, _ = rest.partition(b"\n")
        status, _, options = report.partition(b":")
        if found and complete and status.isdigit():
            self._status, self._options = int(status), options

    def _send(self, text: str) -> None:
        try:
            os.write(self._lines, os.fsencode(text))
        except OSError:  # the shell has ended, which whoever waits for it will see
            pass

    def _request(self, line: str, save: bool = True) -> None:
        """Sends a line, and then one that reports its status and saves what a replacement should inherit."""
        self._requests += 1
        self._status = None
        self._send(line + self._probe(save))

    def _probe(self, save: bool = True) -> str:
        report = f'{self._builtin} echo "hutch:{self._requests}:${{__hutch_last-$?}}:$-"'
        if self._is_bash:
            report += _OR_EXIT
        # Saving comes second, so that it overlaps with the reply's way to the host.
        self._is_settled = not save
        return f"\n{report}; \\unset __hutch_last; {self._save if save else ':'}\n"

    def _as_script(self, code: str) -> str:
        """Where the shell is strict, makes the code stop at an error and carry on past a false test, as a script does.

        An interactive shell gives up only the top-level command in which `${X:?}` or `set -u` failed, so the code
        becomes a single one. And `set -e` would take the failure of `.` itself as a reason to exit. Other code is left
        alone: a single command is parsed before any of it runs, which is too soon for its own aliases and patterns.
        """
        strict = "set -" in code or ("${" in code and "?" in code) or b"e" in self._options or b"u" in self._options
        has_commands = any(line.strip()[:1] not in ("", "#") for line in code.split("\n")) if strict else False
        if not has_commands or "alias " in code or "extglob" in code:
            return code
        return f"{{ {code}\n\n}}\n{{ __hutch_last=$?; }} 2>/dev/null\n"

    async def _run(self, child: processes.Child, call: Call, code: str) -> Outcome | None:
        stdin, stdout, stderr = call.open_fifos(f"{self._private}/shell")
        tree.write_file(self._script, os.fsencode(self._as_script(code)))
        family = processes.Family()
        last_status = f"__hutch_status {self._last_status} && :;" if self._last_status else ""
        command = f"{self._builtin} . {self._script}"
        if b"x" not in self._options:  # a group keeps the streams for an EXIT trap, but would show up in a trace
            command = f"{{ {command}; }}"
        self._request(
            f"{self._builtin} export {processes.MARKER}={family.marker};{last_status}"
            f"{command} <{stdin} >|{stdout} 2>|{stderr}"
        )
        await call.run(
            family,
            child,
            finished=lambda: self._status is not None or child.has_ended(),
            stop=lambda: self._stop(child, family),
            linger=_SUBSTITUTION_PATIENCE if ">(" in code else 0,  # the shell does not wait for `>(tee log)`
        )
        self._last_status = self._status or 0
        return None if self._status is None else (self._status, [], [])

    async def _stop(self, child: processes.Child, family: processes.Family) -> None:
        self._withdraw_script()
        child.signal(signal.SIGURG)
        await family.end(child, spare_root=True)
        # An answer to a new request proves that the interrupt has been spent and cannot hit the next call.
        self._request("")
        give_up = monotonic() + _PATIENCE
        while not await self._answered(child, _PROBE_INTERVAL) and not child.has_ended():
            if monotonic() > give_up:
                await family.end(child, spare_root=False)
            else:
                await family.end(child, spare_root=True)
                child.signal(signal.SIGCHLD)  # bash sleeps for seconds before it retries a fork that was refused
                self._send(self._probe())  # a shell may throw away its input when it is interrupted

    def _withdraw_script(self) -> None:
        """An interrupt that comes before the shell has opened it would be spent on nothing."""
        try:
            tree.write_file(f"{self._script}.empty", b"")
            os.rename(f"{self._script}.empty", self._script)
        except OSError:  # the code has removed or filled the folder, so it has begun
            pass

    async def _answered(self, child: processes.Child, timeout: float) -> bool:
        await loop.Wait(lambda: self._status is not None or child.has_ended(), monotonic() + timeout)
        return self._status is not None

    async def _do(self, line: str, save: bool = True) -> bool:
        """Runs a line of our own, if there is a shell. The caller holds the lock."""
        if not self.running:
            return False
        self._request(line, save)
        return await self._answered(self.running, 5 * _PATIENCE)

    async def settle(self) -> None:
        """Waits until what a new shell inherits has been saved. A shell that is busy has long since done so."""
        if not (self._is_settled or self.lock.held) and await self.lock.acquire():
            try:
                await self._do(":", save=False)
            finally:
                self.lock.release()

    async def _leave(self) -> None:
        await self._do(f"__hutch_pwd=$PWD __hutch_old=${{OLDPWD-}}; {self._builtin} cd /", save=False)

    async def _come_back(self) -> None:
        await self._do(f"{self._return_to('$__hutch_pwd')}; unset __hutch_pwd")

    async def save(self) -> bytes:
        """Two scripts with a NUL between: the one that jobs inherit too, and one for all the rest of the state."""
        rest = self._rest_of_state
        if self.running:
            rest = f"{self._private}/shell.saved"
            if not await self._do(f"{{{_SAVE_BASH if self._is_bash else _SAVE_POSIX}}} >|{rest} || :", save=False):
                raise Refused("The shell did not answer, so its state could not be saved.")
        return _read(self._state) + b"\0" + _read(rest)

    async def restore(self, saved: bytes) -> None:
        await self.retire()
        self._last_status = 0
        for path, script in zip((self._state, self._rest_of_state), saved.split(b"\0")):
            tree.write_file(path, script) if script else remove(path)


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except FileNotFoundError:
        return b""
