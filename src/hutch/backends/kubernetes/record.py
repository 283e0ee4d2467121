"""What a named computer's Job says about it, for whoever attaches.

It is kept on the Job because the guest is not trusted to say which hosts its own proxy should allow.
"""

import hashlib
import json
import socket
from pathlib import Path

from hutch.backends.kubernetes.kubectl import Object
from hutch.errors import StartError
from hutch.home import state_dir
from hutch.options import Options

ANNOTATION = "hutch/computer"
VERSION = 1
"""Of this record, and of the protocol that the Job's guest speaks."""

_KEPT = (
    *("name", "mount_at", "image", "runtime", "network", "memory", "cpus", "processes", "scratch", "hide", "reveal"),
    *("max_output", "timeout", "lasting", "idle_timeout"),
)
_SECRET = {"env": {"": "others"}, "requirements": ("others",)}
"""Options that may hold credentials, each with what stands for a value that is only known to differ."""


def job_name(name: str) -> str:
    return f"hutch-{hashlib.sha256(name.encode()).hexdigest()[:24]}"


def this_machine() -> str:
    return f"{socket.gethostname()}:{state_dir()}"


def write(options: Options) -> str:
    record = {
        "version": VERSION,
        "options": {name: getattr(options, name) for name in _KEPT},
        "given": sorted(options.given.intersection(_KEPT) - {"idle_timeout"}),
        "digests": {name: _digest(options, name) for name in _SECRET},
        "workdir": options.workdir and str(options.workdir),
        "machine": options.workdir and this_machine(),
    }
    return json.dumps(record)


def read(job: Object, asked: Options) -> tuple[Options, str | None]:
    """The computer's options, and the machine on which its changes wait if it has a workdir."""
    try:
        record = json.loads(job["metadata"]["annotations"][ANNOTATION])
        if record["version"] != VERSION:
            raise ValueError
        kept = {name: record["options"][name] for name in _KEPT}
        kept |= {name: tuple(value) for name, value in kept.items() if isinstance(value, list)}
        for name, other in _SECRET.items():
            is_other = name in asked.given and record["digests"][name] != _digest(asked, name)
            kept[name] = other if is_other else getattr(asked, name)
        held = Options(
            **kept,
            backend="kubernetes",
            workdir=record["workdir"] and Path(record["workdir"]),
            given=frozenset(record["given"]),
        )
        return held, record["machine"]
    except (ValueError, KeyError, TypeError):
        name = job["metadata"]["name"]
        raise StartError(f"The Job {name} was not made by this version of hutch. Remove it with kubectl.") from None


def _digest(options: Options, name: str) -> str:
    """Whoever can list Jobs should not be able to read a secret, or to guess it quickly."""
    if not (value := getattr(options, name)):
        return ""
    items = [str(value)] if isinstance(value, Path) else sorted(value.items() if name == "env" else value)
    return hashlib.scrypt(json.dumps(items).encode(), salt=str(options.name).encode(), n=2**14, r=8, p=1).hex()
