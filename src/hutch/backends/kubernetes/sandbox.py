"""One pod, with the guest as its first process, reached through one lasting `kubectl exec`."""

import math
import re
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from hutch.backends.base import GuestFailed, Plan, Sandbox
from hutch.backends.container import limits
from hutch.backends.kubernetes import manifest
from hutch.backends.kubernetes.job import POLL, Job
from hutch.backends.kubernetes.kubectl import ClusterError
from hutch.backends.limits import size
from hutch.errors import HutchError, ProtocolError, StartError
from hutch.guest import pod
from hutch.stream.link import request
from hutch.stream.steps import run

_KUBECTL_FAILED = re.compile(r"^(error|unable to|the connection)", re.IGNORECASE | re.MULTILINE)
_QUICK_STREAM = {"KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false", "GOMAXPROCS": "1"}
"""The API server passes SPDY on as it is, but translates WebSockets. And one thread has no other to wake."""
_PROFILE = {f"{manifest.HOME}/.profile": (0o644, b'PATH="$HOME/.local/bin:$PATH"\n')}
"""An image's /etc/profile sets a login shell's PATH, without the programs that pip has installed."""
_CUT = "The stream to the computer was cut, and this call was stopped. The next one reconnects."
_OUT_OF_REACH = f"The computer's pod ended while the cluster was out of reach for over {pod.GRACE:g} s"


class PodSandbox(Sandbox):
    def __init__(self, job: Job, plan: Plan, is_sealed: bool = False) -> None:
        """With `is_sealed`, a new guest checks that the pod's interfaces are down."""
        options = self._options = plan.options
        self.job = job
        self._is_shared = options.name is not None and options.workdir is None
        self._argv = [*job.kubectl.command, *job.exec_arguments(manifest.python(pod.JOIN))]
        self._asking = threading.Lock()
        self._ending: str | None = None
        self._cut_at = 0.0
        env = {"PIP_BREAK_SYSTEM_PACKAGES": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1", **plan.env}
        plan = replace(plan, env=env, files=_PROFILE | plan.files, pod={"home": manifest.HOME, "offline": is_sealed})
        try:
            super().__init__(self._argv, plan, env=job.kubectl.env)
        except GuestFailed as error:
            raise self._start_error(error) from None
        with ExitStack() as on_failure:
            on_failure.callback(Sandbox.stop, self)
            self._watch_limits()
            if plan.existing:
                self.keep()
            on_failure.pop_all()
        self.portable = [manifest.PACKAGES]
        self.limits = dict(self._limits.enforced)
        if options.folder != "/tmp":
            self.limits["scratch"] = f"{size(options.scratch_size)} in /tmp (tmpfs); the rest is the node's disk"

    def _connect(
        self,
        argv: Sequence[str],
        boot: Callable[[], bytes] | None,
        env: Mapping[str, str] | None,
        pass_fds: Sequence[int] = (),
    ) -> None:
        try:
            super()._connect(argv, boot, {**_QUICK_STREAM, **(env or {})})
        except GuestFailed as error:
            if not _KUBECTL_FAILED.search(error.output) or "container not found" in error.output:
                raise
            super()._connect(argv, boot, env)  # some proxies carry only WebSockets

    def _start_error(self, error: GuestFailed) -> StartError:
        if self._ending and not error.failure:
            return StartError(f"The computer's pod {self._ending}.")
        return ClusterError(error.output) if _KUBECTL_FAILED.search(error.output) else error

    def _watch_limits(self) -> None:
        self._limits = limits.Limits(self.link, self._options._replace(cpus=manifest.cpus(self._options)))
        self._limits.hits("what was hit before this stream is no news")

    def keep(self) -> None:
        """Starts a shared computer's idle timer. Any other's is on its machine, which brings its changes home first."""
        options, shared = self._options, self._is_shared
        self._tell(
            "pod.keep",
            idle_timeout=options.idle_timeout if shared else math.inf,
            overrule="idle_timeout" in options.given,
            lasting=shared and options.lasting,
        )

    def _tell(self, operation: str, **arguments: object) -> None:
        with self.link.open(request(operation, **arguments)) as channel:
            run(channel.reply())

    def limits_hit(self, errors: str) -> dict[str, str]:
        return self._limits.hits(errors)

    def _explain(self) -> str:
        with self._asking, suppress(StartError, subprocess.TimeoutExpired):
            status = self.process.wait(1)
            self._read_errors()
            if status == 0 or b"terminated with exit code" in self._errors:  # the trouble is inside the pod
                self._ending = self._ending or self.job.await_ending()
        return f"The computer's pod {self._ending}." if self._ending else _CUT

    def reconnect(self) -> bool:
        """Also after a silence, which is how some connections end."""
        with self._asking:
            if isinstance(self.link.loss, ProtocolError):
                return False
        deadline = time.monotonic() + pod.GRACE
        self._cut_at = self._cut_at or time.monotonic()
        while True:
            try:
                self._ending = self._ending or self.job.ending()
                if self._ending:
                    is_late = time.monotonic() - self._cut_at > pod.GRACE
                    self.fate = _OUT_OF_REACH if is_late else f"The computer's pod {self._ending}"
                    return False
                Sandbox.stop(self)
                self._connect(self._argv, None, self.job.kubectl.env)
                self._watch_limits()
                self._cut_at = 0.0
                return True
            except GuestFailed as error:
                if time.monotonic() > deadline and _KUBECTL_FAILED.search(error.output):
                    raise self._start_error(error) from None
                if time.monotonic() > deadline:  # the pod can be reached, but its guest is stuck
                    self.job.abandon()
                    return False
            except HutchError:
                if time.monotonic() > deadline:
                    raise
            time.sleep(4 * POLL)

    def stop(self) -> None:
        if not self._is_shared or isinstance(self.link.loss, ProtocolError):
            self.job.abandon()
        self._ending = self._ending or "was closed"
        with suppress(HutchError):
            self._tell("pod.leave")
        super().stop()
