"""Starting and reaping processes, and finding all that one call or job has started."""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]
import os
import sys
import time

from . import loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Container, Sequence
    from typing import NoReturn

MARKER = "HUTCH_CALL"
"""Set in the environment of each call, so that even a process that has left its parent can be traced to it."""
GRACE = 0.5
_POLL = 0.01
_IGNORED_SIGNALS = [number for number in range(1, signal.NSIG) if signal.getsignal(number) == signal.SIG_IGN]
"""By Python, or by whoever started the sandbox."""
_HAS_PROC = os.path.exists("/proc/self/stat")
_GUEST = os.getpid()
_TICKS = os.sysconf("SC_CLK_TCK")
_load_average = os.open("/proc/loadavg", os.O_RDONLY) if _HAS_PROC else -1

leaders: dict[int, Child] = {}
"""The shell, the interpreter, jobs and one-off programs."""


class Child:
    """A process that leads a session of its own. `status` is as a shell would give it, or None while it runs."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.status: int | None = None
        leaders[pid] = self

    def has_ended(self) -> bool:
        return self.status is not None

    def signal(self, number: int) -> None:
        if self.status is None:
            send_signal(self.pid, number)

    async def kill(self) -> None:
        # With no /proc to tell a call's processes from earlier ones, the whole group has to go.
        if self.status is None:
            send_signal(self.pid if _HAS_PROC else -self.pid, signal.SIGKILL)
        await loop.Wait(self.has_ended, time.monotonic() + 2 * GRACE)
        if self.status is None:
            self.status = 128 + signal.SIGKILL


def send_signal(pid: int, number: int) -> None:
    try:
        os.kill(pid, number)
    except (ProcessLookupError, PermissionError):
        pass


def reap_from_now_on() -> None:
    """Collects exit statuses, also those of the orphans that the first process of a sandbox inherits."""
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    # Process 1 gets only the signals that it handles, so that `pkill python` cannot end the guest.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # it is inherited from the owner's thread
    loop.watch(reader, _reap)


def _reap(wakeups: int) -> None:
    os.read(wakeups, 4096)
    while True:
        try:
            pid, status = os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return
        if not pid:
            return
        if pid in leaders:
            leaders.pop(pid).status = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def fork(main: Callable[[], object], fds: Sequence[int | None], cwd: str) -> Child:
    """Runs `main` in a new process that has only `fds`, renumbered from 0. None stands for /dev/null."""
    pid = os.fork()
    if pid:
        return Child(pid)
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, *_IGNORED_SIGNALS):
            signal.signal(number, signal.SIG_DFL)
        _renumber([0 if fd is None else fd for fd in fds])
        _volunteer_for_oom()
        os.chdir(cwd)
        main()
    except OSError as error:
        about = "" if error.filename is None else f"{error.filename}: "
        os.write(2, os.fsencode(f"hutch: {about}{error.strerror}\n"))
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


def _renumber(fds: list[int]) -> None:
    spare = max(*fds, len(fds)) + 1
    for target, source in enumerate(fds):
        os.dup2(source, spare + target)
    for target in range(len(fds)):
        os.dup2(spare + target, target)
    for name in os.listdir("/dev/fd"):
        if int(name) >= len(fds):
            os.closerange(int(name), int(name) + 1)


def _volunteer_for_oom() -> None:
    """When memory runs out, the kernel should pick the user's code and not the guest."""
    if os.getppid() == 1:
        try:
            with open("/proc/self/oom_score_adj", "wb", buffering=0) as score:
                score.write(b"500")
        except OSError:
            pass


def which(program: str, env: dict[str, str]) -> str | None:
    if "/" in program:
        return program
    for folder in env.get("PATH", os.defpath).split(":"):
        path = os.path.join(folder, program)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    return None


def become(argv: Sequence[str], env: dict[str, str]) -> NoReturn:
    path = which(argv[0], env)
    if path is None:
        raise FileNotFoundError(2, "command not found", argv[0])
    os.execve(path, list(argv), env)


def table(but: Container[int] = ()) -> dict[int, tuple[int, int, int]]:
    """The parent, the session and the start time in clock ticks of each living process."""
    found = {}
    for name in os.listdir("/proc") if _HAS_PROC else ():
        if name.isdigit() and int(name) not in but:
            fields = read_proc(int(name), "stat").rpartition(b")")[2].split()
            if fields and fields[0] != b"Z":
                found[int(name)] = int(fields[1]), int(fields[3]), int(fields[19])
    return found


def read_proc(pid: int, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


class Family:
    """The processes started from now on by one call or job, as opposed to those that earlier calls left running."""

    _count = 0

    def __init__(self) -> None:
        Family._count += 1
        self.number = Family._count
        self.marker = f"{_GUEST}.{self.number}"
        self._since = (0, 0)
        if _HAS_PROC:
            # A tick is longer than a call, so the last process id breaks the tie.
            tick = int(time.clock_gettime(time.CLOCK_BOOTTIME) * _TICKS)
            self._since = tick, int(os.pread(_load_average, 128, 0).split()[-1])

    def members(self, root: int) -> list[int]:
        """The new processes that descend from `root`, also through a parent that has ended."""
        everyone = table(but=leaders)  # each of those leads another call or job, or is the root
        new = {pid for pid, (_, _, born) in everyone.items() if (born, pid) > self._since and pid != root}
        found = set()
        for pid in new:
            parent, session, _ = everyone[pid]
            orphan = parent in (1, _GUEST)
            marker = _marker_of(pid)
            if parent == root or marker == self.marker or (orphan and session == root and not marker):
                found.add(pid)
        while True:
            offspring = {pid for pid in new - found if everyone[pid][0] in found}
            if not offspring:
                return sorted(found)
            found |= offspring

    async def end(self, root: Child, spare_root: bool) -> None:
        """Asks the members to stop, and kills those that do not."""
        members = self.members(root.pid)
        if not (spare_root or root.has_ended()):
            members.append(root.pid)
        for pid in members:
            send_signal(pid, signal.SIGTERM)
        kill_at = time.monotonic() + GRACE
        while members and time.monotonic() < kill_at + 2 * GRACE:
            await loop.Wait(deadline=time.monotonic() + _POLL)
            survivors = [pid for pid in members if read_proc(pid, "cmdline")]
            members = sorted({*survivors, *self.members(root.pid)})
            if time.monotonic() >= kill_at:
                for pid in members:
                    send_signal(pid, signal.SIGKILL)
        if not spare_root:
            await root.kill()


def _marker_of(pid: int) -> str:
    rest = (b"\0" + read_proc(pid, "environ")).partition(f"\0{MARKER}=".encode())[2]
    return os.fsdecode(rest.partition(b"\0")[0])


def ours() -> list[int]:
    """Every process that calls and jobs have started, as far as it can be traced."""
    prefix = f"{_GUEST}."
    return [pid for pid, (_, session, _) in table().items() if session in leaders or _marker_of(pid).startswith(prefix)]


def freeze() -> list[int]:
    """Stops every other process of a sandbox that has its own process ids, parents first, and returns them."""
    frozen: list[int] = []
    give_up_at = time.monotonic() + GRACE  # A process that waits for a disk stops only once it is done.
    while _GUEST == 1 and time.monotonic() < give_up_at:
        running = [pid for pid in sorted(table()) if pid != _GUEST and b") T " not in read_proc(pid, "stat")]
        if not running:
            break
        for pid in running:
            send_signal(pid, signal.SIGSTOP)
        frozen += [pid for pid in running if pid not in frozen]
        time.sleep(0.0001)
    return frozen


def thaw(frozen: list[int]) -> None:
    """Children go first, so that no shell finds its job stopped."""
    for pid in reversed(frozen):
        send_signal(pid, signal.SIGCONT)


def kill_everything() -> None:
    """Leaves nothing behind where the guest is not process 1, whose end would do that."""
    for pid in [*ours(), *(-leader for leader in leaders)]:
        send_signal(pid, signal.SIGKILL)
