"""What the local backend can do on this machine, found by starting real sandboxes."""

import os
import subprocess
import tempfile
from pathlib import Path

from hutch.backends.base import Backend, Finding, OverlayUnavailable, Plan
from hutch.backends.local import failures
from hutch.home import cache_dir
from hutch.options import Options
from hutch.workspace import Mount


def diagnose(backend: Backend, bwrap: str) -> list[Finding]:
    sandbox = backend.start(Plan(Options(cpus=1.0)))
    sandbox.stop()
    version = subprocess.run([bwrap, "--version"], capture_output=True, text=True, check=False).stdout.strip()
    findings = [Finding("local", True, f"Sandboxes start, with {version}."), _overlay(backend, bwrap)]
    for name in ("memory", "cpus", "processes", "scratch"):
        how = sandbox.limits.get(name)
        how = f"None by default. A trial limit held: {how}" if how and name == "cpus" else how
        findings.append(
            Finding(f"{name} limit", bool(how), how or "Not enforced.", "" if how else "Use --backend docker.")
        )
    return findings


def _overlay(backend: Backend, bwrap: str) -> Finding:
    with tempfile.TemporaryDirectory(dir=cache_dir()) as scratch:
        folder, upper, work = (Path(scratch, name) for name in ("folder", "upper", "work"))
        for path in (folder, upper, work):
            path.mkdir()
        try:
            backend.start(Plan(Options(mount_at="/workspace"), [Mount(folder, "/workspace", upper, work)])).stop()
        except OverlayUnavailable as error:
            restricted = os.path.exists("/etc/apparmor.d/bwrap-userns-restrict")
            fix = (
                failures.apparmor_fix(bwrap)
                if restricted
                else "Use Linux 5.19 or later, with HUTCH_HOME on a local disk."
            )
            return Finding("overlay", False, f"{error} Folders are staged by copy, which is slower to start.", fix)
    return Finding("overlay", True, "Folders are staged without a copy.")
