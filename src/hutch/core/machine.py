"""A sandbox together with all that the host keeps for it: its staged folder, its network, its marks and its clock.

An unnamed computer's machine is in its owner's process, and a named one's is in its keeper. If the sandbox is lost,
the next call gets a new one with the same waiting changes.
"""

import threading
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hutch import backends
from hutch.backends.base import Backend, OverlayUnavailable, Plan, Sandbox
from hutch.backends.tunnels import Network
from hutch.core.hiding import Hiding
from hutch.core.idle import IdleClock
from hutch.core.marks import Marks
from hutch.core.records import LOSSES, Ending, Info, Mark
from hutch.errors import BackendUnavailable, ComputerLost, HutchError, ProtocolError, StartError, WorkspaceError
from hutch.options import Options
from hutch.stream.link import Channel, Forward, request
from hutch.stream.steps import Blocking, run

if TYPE_CHECKING:
    from hutch.core.staging import GuestFolder
    from hutch.workspace import LiveWorkspace

_WORKSPACE_SERVICES = ("changes", "diff", "review", "apply", "discard", "undo")
_SERVICES = ("info", "expose", "checkpoint", "rollback", "forget", "seed", "make_room")
_QUIET_SPELL = 0.05


class Machine:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.clock = IdleClock()
        self.pending: dict[str, str] = {}
        """Notices for the next result."""
        self._candidates = backends.candidates(options)
        self._lock = threading.RLock()
        self._backend: Backend | None = None
        self._sandbox: Sandbox | None = None
        self._workspace: LiveWorkspace | None = None
        self._folder: GuestFolder | None = None
        self._network: Network | None = None
        self._marks = Marks()
        self._hidden: list[Path] = []
        self._hiding = Hiding()
        self._closed = False

    @property
    def running(self) -> bool:
        sandbox = self._sandbox
        return sandbox is not None and sandbox.link.loss is None

    @property
    def backend_name(self) -> str:
        return self._backend.name if self._backend else ""

    def start(self) -> None:
        with self._lock, self.clock:
            if self._closed:
                raise HutchError("This computer is closed. `hutch diff` shows any changes that it left waiting.")
            self._recover()
            if self.running:
                return
            try:
                self._start_on(self._backend) if self._backend else self._start_on_first_that_works()
            except OSError as error:
                raise StartError(f"The computer did not start: {error}") from error
            if self.options.name is None and "idle_timeout" in self.options.given:
                self.clock.watch(self.options.idle_timeout, self._expire)

    def _start_on_first_that_works(self) -> None:
        asked, failures = self.options, []
        for candidate in self._candidates:
            backend = backends.load(candidate)
            try:
                self.options = backend.settle(asked)
                self._start_on(backend)
            except BaseException as error:
                self._close_workspace()
                self.options = asked
                if not isinstance(error, BackendUnavailable) or len(self._candidates) == 1:
                    raise
                failures.append(f"{backend.name}: {' '.join(str(error).splitlines())}")
            else:
                self._backend = backend
                return
        raise BackendUnavailable("No sandbox can run here, so nothing was run.\n" + "\n".join(failures))

    def _start_on(self, backend: Backend) -> None:
        options = self.options
        if options.workdir and not options.live and self._workspace is None:
            self._open_workspace(options.staging != "copy" and backend.can_overlay(options))
        network = self._network = self._network or Network(options, backend)
        try:
            sandbox = backend.start(self._plan(backend, network))
        except OverlayUnavailable:
            if options.staging == "overlay" or self._backend:
                raise
            self._open_workspace(overlay=False)
            sandbox = backend.start(self._plan(backend, network))
        try:
            network.attach(sandbox.link)
            if self._workspace:
                from hutch.core import staging

                self._folder = staging.GuestFolder(sandbox, self._workspace.mounts)
                self._workspace.attach(self._folder)
        except BaseException:
            sandbox.stop()
            raise
        self._hold(sandbox)

    def _hold(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        # A guest that broke the protocol may not go when its stream ends, and a pod waits only so long.
        sandbox.link.on_loss = threading.Thread(target=self._on_loss, name="hutch loss", daemon=True).start

    def _on_loss(self) -> None:
        with self._lock, suppress(HutchError):  # the next call tries again
            self._recover()

    def _recover(self) -> None:
        """Reconnects to a sandbox whose link is lost, or else clears it away."""
        while (sandbox := self._sandbox) and not self.running:
            if self._network and sandbox.reconnect():
                self._hold(sandbox)
                self._network.attach(sandbox.link)
            else:
                self._stop(sandbox.fate)

    def abort(self) -> None:
        """Ends the sandbox, because a client of the keeper caught its guest misbehaving."""
        if sandbox := self._sandbox:
            sandbox.link.end(ProtocolError("The computer was ended because it broke the protocol."))

    def _open_workspace(self, overlay: bool) -> None:
        from hutch.workspace import open_workspace

        if self.options.staging == "overlay" and not overlay:
            raise OverlayUnavailable("This folder cannot be staged on an overlay here. Leave staging out.")
        self._close_workspace()
        self._workspace = open_workspace(self.options, overlay)

    def _plan(self, backend: Backend, network: Network) -> Plan:
        options, workspace = self.options, self._workspace
        self._hidden = [*(workspace.hidden if workspace else ()), *self._hiding.search(options, backend.isolated)]
        plan = Plan(options, workspace.mounts if workspace else (), self._hidden)
        if workspace:
            # Caches would be listed among the changes, and a subfolder's git folder is on a mount of its own.
            plan.env |= {"PYTHONDONTWRITEBYTECODE": "1", "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"}
        network.prepare(plan)
        return plan

    def _current(self) -> Sandbox:
        if self._sandbox is None:
            self.start()
        if (sandbox := self._sandbox) is None:
            raise ComputerLost("The computer was closed.")
        return sandbox

    async def open(self, payload: bytes, forward: Forward | None = None) -> Channel:
        """Starts an operation in the guest. Until its channel is closed, the computer is not idle."""
        sandbox = self._sandbox
        if sandbox is None or self.clock.seconds > _QUIET_SPELL or self._hiding.uncovered(sandbox):
            sandbox = await Blocking(self._look_over)
        if self._workspace and self._folder:
            self._workspace.before_call()
            self._folder.catch_up()
        self.clock.__enter__()
        return sandbox.link.open(payload, forward, self._after_call)

    def _look_over(self) -> Sandbox:
        """Deals with what has happened to the sandbox since the last call."""
        sandbox = self._current()
        if path := self._hiding.uncovered(sandbox):
            sandbox = self._restart(f"The computer was ended to keep {path} hidden after it was replaced")
        if self._workspace and self._workspace.is_adrift():
            sandbox = self._restart("The computer was ended because its folder was replaced")
        # What a background job did meanwhile is no fault of this call.
        hits = sandbox.limits_hit("")
        self.pending |= {f"earlier {limit}": notice for limit, notice in hits.items()}
        if "processes" in hits:
            self.pending |= self.make_room()
        if not self.running:  # a container's stream ends a moment after the container, and that look waited for it
            self.start()
        return self._current()

    def _restart(self, reason: str) -> Sandbox:
        with self._lock:
            self._stop(reason)
            return self._current()

    def _after_call(self) -> None:
        if workspace := self._workspace:
            workspace.after_call()
        self.clock.__exit__()

    @property
    def has_news(self) -> bool:
        """Whether there is anything to tell even a call that ends with nothing to remark."""
        return bool(self.pending or (self._network and self._network.has_refusals))

    async def news(self, ending: Ending | None) -> dict[str, str]:
        """Notices by topic, for a call that has this `ending`, or none yet."""
        sandbox, hits = self._sandbox, {}
        if ending is None:
            if sandbox:
                self._hiding.uncovered(sandbox)
                hits = await Blocking(partial(sandbox.limits_hit, ""))
            return hits
        if sandbox and ending.suspect:
            hits = await Blocking(partial(sandbox.limits_hit, ending.errors))
        news, self.pending = self.pending | hits, {}
        if self._folder:
            if ending.cwd:
                self._folder.note_footing(ending.operation, ending.cwd)
            news |= self._folder.hints(ending.last_words)
        if self._network and (refusals := self._network.refusals()):
            news["network"] = " ".join(refusals)
        return news

    def serve(self, service: str, *arguments: Any, **keywords: Any) -> Any:
        with self.clock:
            if service in _SERVICES:
                return getattr(self, service)(*arguments, **keywords)
            assert service in _WORKSPACE_SERVICES
            if self._workspace:
                return getattr(self._workspace, service)(*arguments, **keywords)
            if service in ("changes", "discard", "diff"):
                return "" if service == "diff" else []
            if service == "review":
                from hutch.workspace import Review

                return Review([], {})
            reason = "its writes reach the folder at once" if self.options.live else "it has no workdir"
            raise WorkspaceError(f"This computer has nothing to {service}: {reason}.")

    def info(self) -> Info:
        sandbox, backend, workspace = self._current(), self._backend, self._workspace
        assert backend
        return Info(
            backend=backend.name,
            isolated=backend.isolated,
            staged=workspace is not None,
            cwd=self.options.folder,
            home=sandbox.home,
            shell=sandbox.shell,
            hidden=tuple(self._hidden),
            notes=(*sandbox.notes, *(workspace.notes if workspace else ())),
            limits=dict(sandbox.limits),
        )

    def make_room(self) -> dict[str, str]:
        """Ends background processes that let no call start anything, and gives the notice of it."""
        if (sandbox := self._sandbox) and self.options.processes:
            payload = request("crowd.end", size=self.options.processes // 2)
            with suppress(ComputerLost), sandbox.link.open(payload) as channel:
                if count := run(channel.reply(int)):
                    return {"crowd": f"Background processes had filled the computer, so {count} of them were ended."}
        return {}

    def expose(self, port: int) -> int:
        assert self._network
        return self._network.expose(port)

    def checkpoint(self) -> Mark:
        return self._marks.make(self._current(), self._workspace, self.options)

    def rollback(self, mark: Mark) -> None:
        self._marks.go_back(mark, self._current(), self._workspace, self.options)

    def forget(self, mark: Mark) -> None:
        self._marks.forget(mark, self._current(), self._workspace)

    def seed(self) -> tuple[Options, list[str]]:
        """The options of a fork, and the folders to copy into it."""
        sandbox, options = self._current(), self.options
        if options.live:
            raise HutchError("A computer that writes straight to your files cannot have an independent fork.")
        resume = self._workspace.fork() if self._workspace else False
        twin = options._replace(**sandbox.fork_options(), backend=self._backend, resume=resume, name=None)
        folders = [*sandbox.portable, *([] if self._workspace else [options.folder])]
        return twin._replace(on_new_host=None, on_progress=None, given=twin.given - {"name", "idle_timeout"}), folders

    def _expire(self) -> None:
        with self._lock:
            if self._workspace and self.running:
                with suppress(HutchError, OSError):
                    self._workspace.changes()  # brings a copy's changes to the host
            if self.clock.seconds:
                self._stop(f"The computer was removed after {self.options.idle_timeout:g} s without a call")
            else:
                self.clock.watch(self.options.idle_timeout, self._expire)

    def _stop(self, reason: str) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox:
            sandbox.stop()
            self._marks.forget_all(self._workspace)
            self.pending["restart"] = f"{reason}, and a new one has taken its place. {LOSSES}"

    def _close_workspace(self) -> None:
        workspace, self._workspace = self._workspace, None
        if workspace:
            workspace.close()

    def _close_network(self) -> None:
        network, self._network = self._network, None
        if network:
            network.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self.clock.watch(0, None)
            try:
                self._close_workspace()
            finally:
                self._stop("The computer was closed")
                self._hiding.close()
                self._close_network()

    def destroy(self) -> None:
        self.close()
