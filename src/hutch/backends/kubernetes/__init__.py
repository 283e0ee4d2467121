"""The Kubernetes backend: a computer is the one pod of a Job. The cluster schedules it and holds all that is known."""

import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import cached_property

from hutch.backends.base import Finding, Plan
from hutch.backends.container import mounts
from hutch.backends.container.sandbox import OWN_FOLDER
from hutch.backends.kubernetes import manifest, policy, reasons, record, settings
from hutch.backends.kubernetes.job import POLL, Job
from hutch.backends.kubernetes.kubectl import ClusterError, Kubectl, Object
from hutch.backends.kubernetes.sandbox import PodSandbox
from hutch.backends.shared import Found, NameTaken, SharedBackend
from hutch.errors import HutchError, OptionError, StartError
from hutch.options import Options

_IMPOSSIBLE = {
    "live": "a pod cannot mount your folder. Leave it out: the folder is copied, and apply brings changes back",
    "read": "a pod cannot mount your files. Use workdir, files.upload, or a volume in pod_template",
    "dockerfile": "a cluster builds no images. Push the image to a registry, and name it with image",
    "processes": "only a node's kubelet can limit a pod's processes, with podPidsLimit. Leave it out, and set that",
}
_EARLY_TRIES = (0.15, 0.1)
"""The pauses before them, in seconds."""
_TIME_TO_DIE = 10.0


class KubernetesBackend(settings.Settings, SharedBackend):
    """Takes the keywords of `Settings`. What is left out follows the user's kubeconfig, or the service account."""

    name = "kubernetes"
    own_folder = OWN_FOLDER

    @cached_property
    def _kubectl(self) -> Kubectl:
        return Kubectl(self.context, self.namespace)

    def settle(self, options: Options) -> Options:
        for name, reason in _IMPOSSIBLE.items():
            if name in options.given and getattr(options, name):
                raise OptionError(f"{name} does not work on Kubernetes: {reason}.")
        mounts.check(options)
        image, runtime = options.image or self.image, options.runtime or self.runtime_class
        return options._replace(image=image, runtime=runtime, processes=None)

    def start(self, plan: Plan) -> PodSandbox:
        if plan.existing:
            return _attach(plan.existing, plan)
        options = plan.options
        with ExitStack() as on_failure:
            job = self._create(options)
            on_failure.callback(job.abandon)
            options.progress(f"Starting the Job {job.name}")
            sandbox = self._boot_under_policy(job, plan) if self.proves(options) else self._boot(job, plan)
            on_failure.callback(sandbox.stop)
            if options.requirements:
                from hutch.backends.kubernetes import packages

                packages.give(job, options, self, replace(self, gpus=0).start)
            job.mark_started()
            sandbox.keep()
            on_failure.pop_all()
        return sandbox

    def _boot(self, job: Job, plan: Plan) -> PodSandbox:
        """A kubelet looks at its containers once a second, so the computer's runs well before the pod says so."""
        job.wait_for(reasons.is_about_to_run)
        for pause in () if reasons.is_running(job.pod) else _EARLY_TRIES:
            time.sleep(pause)
            with suppress(ClusterError):
                return PodSandbox(job, plan, self.seals(plan.options))
        job.wait_for(reasons.is_running)
        return PodSandbox(job, plan, self.seals(plan.options))

    def _boot_under_policy(self, job: Job, plan: Plan) -> PodSandbox:
        policy.require(self._kubectl, job.body["spec"]["template"]["metadata"]["labels"])
        witness = self._job(self._kubectl.create(manifest.witness(plan.options, self)))
        try:
            policy.prove(job, witness)
        finally:
            witness.abandon()
        return PodSandbox(job, plan)

    def _create(self, options: Options) -> Job:
        job = self._job_of(options.name) if options.name and options.workdir else None
        # Only one keeper of a name runs on a machine, so a pod of this machine's is what an earlier one left.
        if job and (record.read(job.body, options)[1] == record.this_machine() or job.ending()):
            job.delete()
        body = manifest.job(options, self, has_door=self.proves(options))
        try:
            return self._job(self._kubectl.create(body, strict=bool(self.pod_template)))
        except ClusterError as error:
            if error.reason != "AlreadyExists":
                raise StartError(f"{error}{reasons.seal_advice(str(error))}") from None
        raise NameTaken(
            f"A computer named {options.name!r} already runs in the cluster, and not on this machine's folder. "
            "Choose another name, or remove it with `hutch rm`."
        )

    def _job(self, body: Object) -> Job:
        return Job(self._kubectl, self, body)

    def _job_of(self, name: str) -> Job | None:
        return next(map(self._job, self._kubectl.get("job", record.job_name(name))), None)

    def find(self, options: Options) -> Found:
        name = str(options.name)
        while job := self._job_of(name):
            if job.ending():
                job.delete()
                return Found(was_lost=not job.is_starting)
            held, machine = record.read(job.body, options)
            if machine:
                raise OptionError(
                    f"The computer {name!r} works on a copy of {held.workdir}, and its changes wait on {machine}. "
                    "Use it from there. Only a computer with no workdir can be shared among machines."
                )
            if not job.is_starting:
                return Found(held, job)
            time.sleep(2 * POLL)  # its deadline ends this wait if its maker has died
        return Found(was_lost=self._was_lost(name))

    def _was_lost(self, name: str) -> bool:
        """A Job's events outlast it, by an hour on most clusters. One that was removed has none about its end."""
        events = self._kubectl.get("events", f"--field-selector=involvedObject.name={record.job_name(name)}")
        latest = max(events, key=lambda event: event["metadata"]["name"], default=None)  # which ends in the time
        return latest is not None and latest["reason"] in ("Completed", "BackoffLimitExceeded", "PodFailurePolicy")

    def running(self) -> list[Options]:
        found = []
        for job in self._kubectl.get("jobs", f"--selector={manifest.LABEL}=named"):
            with suppress(StartError):  # another version's
                found += [] if reasons.job_ending(job) else [record.read(job, Options())[0]]
        return found

    def remove(self, name: str) -> bool:
        if job := self._job_of(name):
            job.delete()
            job.wait_until_gone(_TIME_TO_DIE)
        return job is not None

    def diagnose(self) -> list[Finding]:
        """Asks no cluster, since whatever kubectl points at may have nothing to do with hutch."""
        try:
            where = f"the context {self._kubectl.context}" if self._kubectl.context else "this pod's own cluster"
        except HutchError as error:
            detail, _, fix = str(error).partition("\n")
            return [Finding(self.name, False, detail, fix)]
        return [Finding(self.name, True, f"kubectl points at {where}. Try it: hutch run --backend kubernetes true")]


def _attach(job: Job, plan: Plan) -> PodSandbox:
    try:
        return PodSandbox(job, plan)
    except HutchError as error:
        if job.await_ending():  # at this very moment
            raise NameTaken(str(error)) from None
        raise


def configured() -> KubernetesBackend:
    """What `backend="kubernetes"` stands for."""
    return KubernetesBackend(**settings.load())
