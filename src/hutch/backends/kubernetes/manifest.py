"""The Job that is one computer."""

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from hutch.backends.base import guest_command
from hutch.backends.container.sandbox import VERSION_CHECK
from hutch.backends.kubernetes import record
from hutch.backends.kubernetes.kubectl import Object
from hutch.backends.kubernetes.settings import Settings
from hutch.backends.local.paths import within_any
from hutch.errors import OptionError
from hutch.guest import pod
from hutch.options import Options

COMPUTER, SEAL = "computer", "network-off"
"""The names of containers."""
LABEL = "hutch/computer"
OFFLINE = {"hutch/network": "off"}
"""The label of the pods that a NetworkPolicy is to cut off."""
HOME = "/var/lib/hutch/home"
PACKAGES = f"{HOME}/.local"

_USER = 1000
_TIME_TO_READ_WHY = 5
"""Seconds for which a Job that has ended stays, with its pod."""
_IMAGES_OWN = {
    *("/home", "/opt", "/run", "/tmp", "/usr", "/usr/local", "/usr/local/share", "/usr/share"),
    *("/var", "/var/lib", "/var/run"),
}
# These are set even with `enableServiceLinks: false`, unless the container sets them itself.
_SERVICE_VARIABLES = (
    *("SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_HTTPS", "PORT"),
    *("PORT_443_TCP", "PORT_443_TCP_PROTO", "PORT_443_TCP_PORT", "PORT_443_TCP_ADDR"),
)


def python(script: str) -> list[str]:
    return ["python3", "-I", "-S", "-c", VERSION_CHECK + script]


def cpus(options: Options) -> float | None:
    """Kubernetes counts in thousandths."""
    return options.cpus and round(options.cpus, 3)


def witness(options: Options, settings: Settings) -> Object:
    """A pod with which to probe the policy of this computer's. It has a network, and never gets a guest."""
    plain = options._replace(name=None, network=True, mount_at="/tmp/folder", read=())
    return job(plain, replace(settings, gpus=0), has_door=True)


def job(options: Options, settings: Settings, has_door: bool = False) -> Object:
    labels = {LABEL: "named" if options.name else "unnamed", **(OFFLINE if settings.proves(options) else {})}
    spec = _pod(options, settings, has_door)
    template = _merged({"metadata": {"labels": labels}, "spec": spec}, settings.pod_template)
    if settings.seals(options):  # last, since the template's own may need the network
        template["spec"]["initContainers"].append(_seal(options, settings))
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "name": record.job_name(options.name or os.urandom(16).hex()),
            "labels": labels,
            "annotations": {record.ANNOTATION: record.write(options)} if options.name else {},
        },
        "spec": {
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": _TIME_TO_READ_WHY,
            # It is lifted once the guest runs. Until then, nothing else would end a Job whose owner has died.
            "activeDeadlineSeconds": math.ceil(settings.start_timeout) + _TIME_TO_READ_WHY,
            # With this rule the Job still tells of an eviction when the pod is gone.
            "podFailurePolicy": {"rules": [{"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget"}]}]},
            "template": template,
        },
    }


def _pod(options: Options, settings: Settings, has_door: bool) -> Object:
    *guest, loader = guest_command("python3")
    wait = pod.WAIT_AT_DOOR if has_door else pod.WAIT
    computer = _container(COMPUTER, [*guest, VERSION_CHECK + wait + loader], options, settings)
    if has_door:
        computer["startupProbe"] = {"tcpSocket": {"port": pod.DOOR_PORT}, "periodSeconds": 1, "failureThreshold": 60}
    computer["env"] = [{"name": f"KUBERNETES_{name}", "value": ""} for name in _SERVICE_VARIABLES]
    volumes: Object = {"folder": {}, "home": {}, "scratch": {"medium": "Memory", "sizeLimit": options.scratch_size}}
    top, first = _writable_top(options.folder), []
    computer["volumeMounts"] = [
        {"name": "folder", "mountPath": top},
        {"name": "home", "mountPath": os.path.dirname(HOME)},
        *([] if top == "/tmp" else [{"name": "scratch", "mountPath": "/tmp"}]),
    ]
    if top == options.folder:  # the top of a volume is root's, which git, tar and cp would stumble over
        first.append(_container("folder", ["mkdir", "/volume/folder"], options, settings))
        first[0]["volumeMounts"] = [{"name": "folder", "mountPath": "/volume"}]
        computer["volumeMounts"][0]["subPath"] = "folder"
    for number, place in enumerate(_places_for_copies(options, [top, "/tmp"])):
        computer["volumeMounts"].append({"name": "home", "mountPath": place, "subPath": f"copies-{number}"})
    return {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "terminationGracePeriodSeconds": 1,  # the guest takes no signal, so that code inside cannot end it
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _USER,
            "runAsGroup": _USER,
            "seccompProfile": {"type": "RuntimeDefault"},
            "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}],
        },
        "runtimeClassName": options.runtime,
        "nodeSelector": dict(settings.node_selector),
        "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
        "initContainers": first,
        "containers": [computer],
        "volumes": [{"name": name, "emptyDir": kind} for name, kind in volumes.items()],
    }


def _writable_top(folder: str) -> str:
    """As high above the folder as covers nothing of the image's, since a git folder may be copied to any parent."""
    above = map(str, reversed(PurePosixPath(folder).parents[:-1]))
    return next((path for path in above if path not in _IMAGES_OWN), folder)


def _places_for_copies(options: Options, writable: list[str]) -> list[str]:
    """Only the pod that installs requirements has read paths, and its guest writes copies of them."""
    places: list[str] = []
    for folder in sorted(str(path if path.is_dir() else path.parent) for path in options.read):
        if not within_any(folder, [*writable, *places]):
            places.append(folder)
    return places


def _container(name: str, command: list[str], options: Options, settings: Settings) -> Object:
    limits = {"memory": options.memory, "cpu": cpus(options), "nvidia.com/gpu": settings.gpus, **settings.limits}
    requests = {"memory": min(options.memory or math.inf, 64 * 2**20), "cpu": min(cpus(options) or math.inf, 0.025)}
    return {
        "name": name,
        "image": options.image,
        "command": command,
        "workingDir": "/",
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "resources": {
            "requests": {**requests, **settings.requests},
            "limits": {resource: amount for resource, amount in limits.items() if amount},
        },
    }


def _seal(options: Options, settings: Settings) -> Object:
    seal = _container(SEAL, python(pod.SEAL), options, settings)
    seal["securityContext"] |= {"runAsNonRoot": False, "runAsUser": 0, "readOnlyRootFilesystem": True}
    seal["securityContext"]["capabilities"]["add"] = ["NET_ADMIN"]
    seal["env"] = [
        {"name": name, "valueFrom": {"fieldRef": {"fieldPath": source}}}
        for name, source in {"POD_IP": "status.podIP", "NODE_IP": "status.hostIP"}.items()
    ]
    return seal


def _merged(ours: Any, theirs: Any, key: str = "") -> Any:
    """Mappings are merged, and so are the items of lists that have names. Anything else of theirs replaces ours."""
    if theirs is None:  # a key with nothing after it, in YAML
        return ours
    if isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        return {**ours, **{key: _merged(ours.get(key), value, key) for key, value in theirs.items()}}
    if isinstance(ours, list) and isinstance(theirs, list | tuple):
        name = "mountPath" if key == "volumeMounts" else "name"  # one volume may be mounted twice
        if not all(isinstance(item, Mapping) and isinstance(item.get(name), str) for item in [*ours, *theirs]):
            return list(theirs)
        return list(_merged({item[name]: item for item in ours}, {item[name]: item for item in theirs}).values())
    if isinstance(ours, list | Mapping):
        raise OptionError(f"In pod_template, {key} must be a {'list' if isinstance(ours, list) else 'mapping'}.")
    return theirs
