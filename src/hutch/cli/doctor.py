"""`hutch doctor`: what works on this machine, and the fix for what doesn't."""

import sys
import time
from collections.abc import Iterator

from hutch import settings
from hutch.backends import Finding, diagnose
from hutch.cli.screen import out, status
from hutch.cli.syntax import command
from hutch.computer import Computer
from hutch.errors import HutchError
from hutch.home import state_dir
from hutch.models import default_model
from hutch.models.llama_server import check_library


@command()
def doctor() -> None:
    """Check each backend, the limits that hold, the settings and the model.

    The exit status is 0 if the settings can be read and a sandbox starts.
    """
    with status.running("Checking"):
        for finding in diagnose():
            _show(finding)
        _show(_try_embedded_model())
        needed = [*_try_settings(), _try_sandbox()]
    for finding in needed:
        _show(finding)
    sys.exit(not all(finding.ok for finding in needed))


def _try_embedded_model() -> Finding:
    try:
        check_library()
    except HutchError as error:
        return Finding("embedded model", False, str(error), "")
    return Finding("embedded model", True, "llama.cpp loads.", "")


def _try_settings() -> Iterator[Finding]:
    try:
        model = settings.load().get("model")
    except (HutchError, OSError) as error:
        yield Finding("settings", False, str(error), "")
        return
    yield Finding("settings", True, f"{settings.path()}{'' if settings.path().exists() else ' (none yet)'}", "")
    yield Finding("state", True, str(state_dir()), "")
    yield Finding("model", True, f"{model}, from the settings" if model else default_model()[1], "")


def _try_sandbox() -> Finding:
    began = time.perf_counter()
    try:
        with Computer(backend=settings.load().get("backend")) as pc:
            result = pc.shell("true")
            detail = f"{pc.info.backend} ran a command in {(time.perf_counter() - began) * 1000:.0f} ms"
    except (HutchError, OSError) as error:
        return Finding("sandbox", False, str(error), "")
    return Finding("sandbox", result.ok, detail if result.ok else result.notice or result.output, "")


def _show(finding: Finding) -> None:
    mark = out.paint("ok", "green") if finding.ok else out.paint("no", "red")
    out.line(f"{mark}  {out.paint(finding.topic, 'bold')}")
    out.say(finding.detail, indent="    ")
    if finding.fix:
        out.line(out.paint(f"    Fix: {finding.fix}", "yellow"))
