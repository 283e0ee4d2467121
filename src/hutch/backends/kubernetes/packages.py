"""A computer's `requirements`. A cluster builds no images, so a pod of its own installs them, once.

What it installed is kept on this machine as an archive, which is never opened here, and unpacked in each computer.
"""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from time import monotonic

from filelock import FileLock

from hutch.backends.base import Backend, Plan
from hutch.backends.kubernetes import manifest, reasons
from hutch.backends.kubernetes.job import Job
from hutch.backends.kubernetes.kubectl import ClusterError
from hutch.backends.kubernetes.sandbox import PodSandbox
from hutch.backends.limits import size
from hutch.backends.pip import MAX_PROJECT, Requirements
from hutch.errors import OptionError, StartError
from hutch.home import cache_dir
from hutch.options import Options

MAX_ARCHIVE = 2**30

_VERSION = 1
_TIME_TO_COPY = 600.0
_PIP = ["python3", "-m", "pip", "install", "--user", "--no-warn-script-location"]
_UNLIKE_NODES = (
    "The nodes differ in their processors, or in what they hold under the image's name, so packages from one may not "
    "work on another.\nChoose one kind with node_selector, and name the image by its digest."
)
_PACK = f"""
import gzip, tarfile
with gzip.open(sys.stdout.buffer, "wb", 1) as packed, tarfile.open(mode="w|", fileobj=packed) as tar:
    tar.add({manifest.PACKAGES!r}, ".")
"""
_UNPACK = f"""
import gzip, tarfile
with gzip.open(sys.stdin.buffer) as packed, tarfile.open(mode="r|", fileobj=packed) as tar:
    tar.extraction_filter = lambda member, path: member
    tar.extractall({manifest.PACKAGES!r})
    packed.read()  # to the checksum
"""


def give(job: Job, options: Options, backend: Backend, start: Callable[[Plan], PodSandbox]) -> None:
    """Puts the requirements in this Job's pod. `start` gives another to install them, if none has yet."""
    requirements = Requirements(options)
    archive = _archive(requirements, job)
    with FileLock(archive.with_suffix(".lock")):  # a pool's computers all want it at once
        if not archive.exists():
            # The image and the runtime decide what pip picks, and a quota may insist on a limit.
            alike = {"image": options.image, "runtime": options.runtime, "cpus": options.cpus}
            with requirements.installed(
                backend, lambda plan: start(_with_copies(plan, options)), lambda _: _PIP, **alike
            ) as installer:
                if _archive(requirements, installer.job) != archive:
                    raise StartError(_UNLIKE_NODES)
                _download(installer.job, archive)
        packed = archive.open("rb")
    with packed:
        try:
            job.run(manifest.python(_UNPACK), packed, _TIME_TO_COPY)
        except ClusterError as error:
            if why := job.ending():
                cause = "ran out of start_timeout" if job.is_late else why
                raise StartError(f"The computer's pod {cause} before it had its requirements. Try again.") from None
            archive.unlink(missing_ok=True)  # in case the fault is in it
            raise StartError(f"The requirements could not be copied to the pod. {error}") from None


def _archive(requirements: Requirements, job: Job) -> Path:
    job.wait_for(reasons.is_running)
    kind = _VERSION, reasons.image_id(job.pod), job.run(["uname", "-m"])
    return cache_dir("requirements") / f"{requirements.digest(repr(kind))}.tgz"


def _with_copies(plan: Plan, options: Options) -> Plan:
    """A pod cannot mount the files that pip is to read, so they go with the guest."""
    found = {path: list(_files(path)) for path in plan.options.read}
    for path, files in list(found.items()):
        if sum(file.stat().st_size for file in files) > MAX_PROJECT:  # such as a mirror, which pip may do without
            options.progress(f"Leaving out {path}, which holds over {size(MAX_PROJECT)}")
            for gone in (path, path.with_name("simple")):  # the pages of an index would lead to it
                found.pop(gone, None)
    plan.files |= {str(file): (0o600, file.read_bytes()) for files in found.values() for file in files}
    return plan


def _files(path: Path) -> Iterator[Path]:
    found = (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    return filter(Path.is_file, [path, *found])


def _download(job: Job, archive: Path) -> None:
    """A package's own code has run in that pod, so there may be no end to what comes."""
    partial, deadline = archive.with_suffix(".partial"), monotonic() + _TIME_TO_COPY
    try:
        with partial.open("wb") as file, job.kubectl.streaming(*job.exec_arguments(manifest.python(_PACK))) as pieces:
            for piece in pieces:
                file.write(piece)
                if file.tell() > MAX_ARCHIVE or monotonic() > deadline:
                    raise OptionError(
                        f"The requirements are too much to copy to each pod: the limit is {size(MAX_ARCHIVE)}, packed, "
                        f"in {_TIME_TO_COPY:g} s. Install them in an image, and name it with image."
                    )
        partial.rename(archive)
    finally:
        partial.unlink(missing_ok=True)
