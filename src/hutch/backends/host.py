"""The user's real shell, environment and files. Nothing here is isolated or staged."""

import os
import sys

from hutch.backends.base import Backend, Finding, Plan, Sandbox, guest_command
from hutch.errors import OptionError
from hutch.options import Options

_PROMISES = {
    "read": "makes paths read-only",
    "hide": "hides files",
    "mount_at": "moves the folder",
    "staging": "stages changes",
    "image": "names a container's image",
    "dockerfile": "builds a container's image",
    "runtime": "names a container runtime",
    "requirements": "installs packages apart from yours",
    "memory": "limits memory",
    "cpus": "limits processors",
    "processes": "limits processes",
    "scratch": "limits scratch space",
}


class HostBackend(Backend):
    name = "host"
    isolated = False

    def settle(self, options: Options) -> Options:
        promises = {name: promise for name, promise in _PROMISES.items() if getattr(options, name)}
        if not options.live:
            promises["live"] = "keeps writes from your files when it is False"
        if options.network is not True:
            promises["network"] = "restricts the network"
        for name in promises.keys() & options.given:
            raise OptionError(f"{name} {promises[name]}, which the host backend cannot do. Leave one of them out.")
        return options._replace(workdir=options.workdir or Options.parse(workdir=".").workdir, live=True, network=True)

    def start(self, plan: Plan) -> Sandbox:
        return Sandbox(guest_command(sys.executable), plan, same_python=True)

    def diagnose(self) -> list[Finding]:
        return [Finding("host", os.name == "posix", "Runs commands with your own rights, and only with --host.")]
