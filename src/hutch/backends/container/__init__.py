"""The container backends: the guest runs in a Docker or Podman container, on any image that has Python 3.8+."""

import re
import time

from hutch.backends.base import Backend, Finding, GuestFailed, Plan, Sandbox
from hutch.backends.container import mounts, shortcut
from hutch.backends.container.engine import Docker, Engine, Podman, gist
from hutch.backends.container.sandbox import OWN_FOLDER, TOO_OLD, ContainerSandbox, Launch
from hutch.errors import HutchError, StartError
from hutch.guest.container import NOT_ROOT
from hutch.options import Options

DEFAULT_IMAGE = "python:3.14-slim"
_NO_PROGRAM = re.compile(r"executable file .*not found|error finding executable")
_NAME_TAKEN = "is already in use"
_NAME_PATIENCE = 5.0

_out_of_reach: set[tuple[str, str | None]] = set()
"""The engines that could not mount a socket of this machine's."""


class ContainerBackend(Backend):
    engine: type[Engine]
    own_folder = OWN_FOLDER

    def __init__(self, address: str | None = None, exact_name: bool = False) -> None:
        """`address` names an engine other than the command line's own, such as "unix:///run/docker.sock".

        With `exact_name`, a named computer's container is called just what the computer is.
        """
        self._address = address
        self._exact_name = exact_name

    def settle(self, options: Options) -> Options:
        self.engine(self._address)
        mounts.check(options)
        return options if options.dockerfile else options._replace(image=options.image or DEFAULT_IMAGE)

    def start(self, plan: Plan) -> Sandbox:
        engine, options = self.engine(self._address), plan.options
        if options.snapshot and engine.inspect("image", options.snapshot):
            return self._run(engine, plan, options.snapshot)
        return self._run(engine, plan, self._image(engine, options))

    def image_folder(self, options: Options) -> str:
        """The WORKDIR of the image of a computer that has started, or "" if it sets none."""
        engine = self.engine(self._address)
        return engine.inspect("image", self._image(engine, options), "{{.Config.WorkingDir}}") or ""

    def _image(self, engine: Engine, options: Options) -> str:
        image = options.image or DEFAULT_IMAGE
        if not (options.dockerfile or options.requirements):
            return image
        from hutch.backends.container import images
        from hutch.backends.pip import Requirements

        if options.dockerfile:
            image = images.built(engine, options.dockerfile, options)
        if not options.requirements:
            return image
        requirements = Requirements(options)
        extended = f"hutch-requirements:{requirements.digest(images.fetched(engine, image, options))}"
        if not engine.inspect("image", extended):
            with requirements.installed(
                self,
                lambda plan: self._run(engine, plan, image, as_root=True),
                lambda installer: [installer.python, "-m", "pip", "install"],
                runtime=options.runtime,
                memory="unlimited",
            ) as installer:
                installer.commit(extended)
        return extended

    def _run(self, engine: Engine, plan: Plan, image: str, as_root: bool = False) -> ContainerSandbox:
        """Asks nothing first, which would slow every start. What is missing is found from a failure."""
        launch = Launch(image, name=plan.options.name if self._exact_name else None, as_root=as_root)
        launch.shortcut = engine.may_be_here and not (
            plan.options.runtime or (self.name, self._address) in _out_of_reach
        )
        pulled, deadline = False, time.monotonic() + _NAME_PATIENCE
        while True:
            try:
                return ContainerSandbox(engine, plan, launch)
            except GuestFailed as error:
                if _NO_PROGRAM.search(error.output) and launch.python != "python":
                    launch.python = "python"
                elif (ids := re.search(rf"{NOT_ROOT}(\d+):(\d+)", error.output)) and not launch.image_user:
                    launch.image_user = int(ids[1]), int(ids[2])
                elif launch.shortcut and shortcut.NAME in error.output:
                    launch.shortcut = False
                    _out_of_reach.add((self.name, self._address))
                elif _NAME_TAKEN in error.output and time.monotonic() < deadline:
                    time.sleep(0.2)  # its last holder may be on the way out
                elif not pulled and not engine.inspect("image", image):
                    from hutch.backends.container import images

                    images.fetched(engine, image, plan.options)
                    pulled = True
                else:
                    raise self._explained(error, plan.options, image) from None

    def _explained(self, error: GuestFailed, options: Options, image: str) -> StartError:
        which = f"The image built from {options.dockerfile}" if options.dockerfile else f"The image {image}"
        fix = f"Add Python 3.8 or later to it, or use one such as {DEFAULT_IMAGE}."
        if _NO_PROGRAM.search(error.output):
            return StartError(f"{which} has no Python on its PATH, which hutch needs.\n{fix}")
        if version := re.search(rf"{TOO_OLD}(\d+\.\d+)", error.output):
            return StartError(f"{which} has Python {version[1]}, which is too old for hutch.\n{fix}")
        if _NAME_TAKEN in error.output:
            return StartError(
                f"Another container is called {options.name}.\nIf it is stale, run: {self.name} rm -f {options.name}"
            )
        if options.runtime and "runtime" in error.output.lower():
            return StartError(
                f"{self.name.title()} could not use the runtime {options.runtime} ({gist(error.output)}).\n"
                f"Check that `{self.name} run --runtime {options.runtime} {image} true` works."
            )
        return GuestFailed(gist(error.output), error.failure)

    def diagnose(self) -> list[Finding]:
        try:
            engine = self.engine(self._address)
            ready = f"{self.name.title()} {engine.setting().version} answers"
            if not engine.inspect("image", DEFAULT_IMAGE):
                return [Finding(self.name, True, f"{ready}. The first computer will pull {DEFAULT_IMAGE}.")]
            sandbox = self.start(Plan(Options(cpus=1.0)))
            sandbox.stop()
        except HutchError as error:
            detail, _, fix = str(error).partition("\n")
            return [Finding(self.name, False, detail, fix)]
        findings = [Finding(self.name, True, f"{ready}, and containers start.")]
        if missing := [name for name in ("memory", "cpus", "processes") if name not in sandbox.limits]:
            fix = "A rootless engine needs cgroup version 2, with its controllers delegated by systemd."
            findings.append(Finding(f"{self.name} limits", False, f"Not enforced: {', '.join(missing)}.", fix))
        return findings


class DockerBackend(ContainerBackend):
    name = "docker"
    engine = Docker


class PodmanBackend(ContainerBackend):
    name = "podman"
    engine = Podman
