"""The sandbox's Python: a virtual environment in scratch space, on top of the one that runs hutch."""

import functools
import os
import site
import sys
from pathlib import Path

from hutch.backends.base import Plan
from hutch.backends.local.installs import Installs
from hutch.backends.local.paths import SYSTEM, within_any

VENV = "/.hutch/venv"
REQUIREMENTS = "/.hutch/requirements"
_VERSION = f"python{sys.version_info.major}.{sys.version_info.minor}"
SITE_PACKAGES = f"lib/{_VERSION}/site-packages"


@functools.cache
def executable() -> str:
    return os.path.realpath(getattr(sys, "_base_executable", sys.executable))


@functools.cache
def host_installs() -> Installs:
    found = Installs()
    for prefix in (sys.base_prefix, sys.base_exec_prefix, sys.prefix):
        found.add_prefix(prefix)
    for path in (executable(), *_site_folders()):
        found.add(path)
    return found


@functools.cache
def editable_installs() -> Installs:
    """The source folders of packages that were installed with `pip install -e`."""
    found = Installs()
    for folder in _site_folders():
        for listing in Path(folder).glob("*.pth"):
            for line in listing.read_text(errors="replace").splitlines():
                if line.strip() and not line.startswith(("#", "import")):
                    found.add(os.path.join(folder, line.strip()))
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools maps each package to its source
            for path in getattr(module, "MAPPING", {}).values():
                found.add(path if os.path.isdir(path) else f"{path}.py")
    found.paths = {path for path in found.paths if not within_any(path, (*SYSTEM, *host_installs().paths))}
    for path in found.paths:
        from hutch.workspace import hidden_paths

        found.hidden.update(map(str, hidden_paths(Path(path), (), ())))
    return found


def _site_folders() -> list[str]:
    user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [folder for folder in (*user, *site.getsitepackages()) if os.path.isdir(folder)]


def add_environment(plan: Plan, active: list[str]) -> None:
    """Has the guest make the environment. Packages of `active` ones for the same Python can be imported too."""
    folders = [REQUIREMENTS] if plan.options.requirements else []
    folders += filter(os.path.isdir, (f"{environment}/{SITE_PACKAGES}" for environment in active[:1]))
    folders += _site_folders()
    # Python reads a virtual environment's .pth files twice.
    layers = "".join(f"import site, sys; {each!a} in sys.path or site.addsitedir({each!a})\n" for each in folders)
    config = f"home = {os.path.dirname(executable())}\ninclude-system-site-packages = false\n"
    pip = f'#!/bin/sh\nexec {VENV}/bin/python -m pip "$@"\n'.encode()
    plan.python = f"{VENV}/bin/python"
    plan.files[f"{VENV}/pyvenv.cfg"] = 0o644, os.fsencode(config)
    plan.files[f"{VENV}/{SITE_PACKAGES}/hutch.pth"] = 0o644, layers.encode()
    plan.files[f"{VENV}/bin/pip"] = 0o755, pip
    plan.links |= {plan.python: executable(), f"{VENV}/bin/pip3": "pip", f"{VENV}/lib64": "lib"}
    plan.links |= {f"{VENV}/bin/{name}": "python" for name in ("python3", _VERSION)}
    plan.env |= {"VIRTUAL_ENV": VENV, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
