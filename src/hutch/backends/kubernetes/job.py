"""One Job in the cluster: waiting for its pod, running a command there, asking after it, and deleting it."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from hutch.backends.kubernetes import manifest, reasons
from hutch.backends.kubernetes.kubectl import PATIENCE, ClusterError, Kubectl, Object
from hutch.backends.kubernetes.settings import Settings
from hutch.errors import StartError
from hutch.stream.steps import INTERRUPT

POLL = 0.25
_STATUS_LAG = 5.0
_WAIT_LONGER = "To wait for room, as a cluster that adds nodes needs, raise queue_timeout."


class Job:
    def __init__(self, kubectl: Kubectl, settings: Settings, body: Object) -> None:
        self.kubectl = kubectl
        self.body = body
        self.name, self.uid = body["metadata"]["name"], body["metadata"]["uid"]
        self.pod: Object = {}
        """As it was last seen."""
        self._settings = settings
        self._selector = f"--selector=batch.kubernetes.io/controller-uid={self.uid}"
        self._began = time.monotonic()

    @property
    def is_starting(self) -> bool:
        return "activeDeadlineSeconds" in self.body["spec"]

    @property
    def is_late(self) -> bool:
        return time.monotonic() - self._began > self._settings.start_timeout

    def mark_started(self) -> None:
        patch = {"metadata": {"uid": self.uid}, "spec": {"activeDeadlineSeconds": None}}
        self.kubectl.run("patch", "job", self.name, "--type=merge", f"--patch={json.dumps(patch)}")

    def exec_arguments(self, command: list[str]) -> list[str]:
        return ["exec", "--stdin", f"--container={manifest.COMPUTER}", self.pod["metadata"]["name"], "--", *command]

    def run(self, command: list[str], stdin: IO[bytes] | None = None, patience: float = PATIENCE) -> str:
        return self.kubectl.run(*self.exec_arguments(command), stdin=stdin, patience=patience)

    def wait_for(self, is_ready: Callable[[Object], bool]) -> None:
        """Returns once this is true of the pod, or raises `StartError` with the reason why it will not be."""
        next_check = 0.0
        while not (self.pod and is_ready(self.pod)):
            with self.kubectl.watching("pods", self._selector) as versions:
                for version in versions:
                    if (interrupt := INTERRUPT.get()) and interrupt.is_set():
                        interrupt.clear()  # cleaning up takes steps too
                        raise KeyboardInterrupt
                    self.pod, waited = version or self.pod, time.monotonic() - self._began
                    if version and (why := reasons.ending(version)):
                        raise StartError(f"The computer's pod {why}.")
                    if version and is_ready(version):
                        return
                    if not version and (waited > next_check or self.is_late):
                        next_check = min(1.5 * waited, waited + 10)  # a busy cluster is not helped by questions
                        self._check_progress(waited)
            time.sleep(POLL)  # the server ends a watch now and then

    def _check_progress(self, waited: float) -> None:
        pod, is_tired = self.pod, waited > self._settings.queue_timeout
        if not pod and (refusal := self._warning(self.uid)):
            if not reasons.is_for_want_of_quota(refusal):
                raise StartError(f"Kubernetes refused the computer's pod: {refusal}{reasons.seal_advice(refusal)}")
            if is_tired:
                raise StartError(f"Kubernetes refused the computer's pod: {refusal}\n{_WAIT_LONGER}")
        if pod and is_tired and (why := reasons.unscheduled(pod)):
            raise StartError(f"No node can take the computer's pod ({why})\n{_WAIT_LONGER}")
        warning = self._warning(pod["metadata"]["uid"]) if pod and is_tired else None
        if warning and reasons.is_lasting(warning):
            raise StartError(f"The computer's pod cannot start: {warning}")
        if self.is_late:
            raise StartError(f"The computer's pod did not start within start_timeout. {warning or ''}".strip())

    def _warning(self, uid: str) -> str | None:
        events = self.kubectl.get("events", f"--field-selector=involvedObject.uid={uid},type=Warning")
        return str(events[-1]["message"]).removeprefix("Error creating: ") if events else None

    def await_ending(self) -> str | None:
        """For when the computer seems to have ended, which its node may take a while to report."""
        deadline = time.monotonic() + _STATUS_LAG
        while not (why := self.ending()) and time.monotonic() < deadline:
            time.sleep(POLL)
        return why

    def ending(self) -> str | None:
        """Why the computer has ended, as the end of a sentence about its pod. None while it has not."""
        for pod in self.kubectl.get("pods", self._selector):
            self.pod = pod
            return reasons.ending(pod)
        for job in self.kubectl.get("job", self.name):
            if job["metadata"]["uid"] == self.uid:
                return reasons.job_ending(job) or (None if self.is_starting and not self.pod else "was deleted")
        return "was deleted"

    def delete(self) -> None:
        """Deletes this very Job, and never a later one of its name."""
        orders = {"propagationPolicy": "Background", "preconditions": {"uid": self.uid}}
        path = f"/apis/batch/v1/namespaces/{self.body['metadata']['namespace']}/jobs/{self.name}"
        try:
            self.kubectl.run("delete", f"--raw={path}", "--filename=-", stdin=orders)
        except ClusterError as error:
            if error.reason not in ("NotFound", "Conflict"):
                raise

    def abandon(self) -> None:
        """Deletes the Job if the cluster can be reached. If not, it ends by itself."""
        with suppress(StartError):
            self.delete()

    def wait_until_gone(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while any(map(reasons.is_running, self.kubectl.get("pods", self._selector))) and time.monotonic() < deadline:
            time.sleep(POLL)
