"""Finds the user's own tools, such as nvm, cargo, pyenv and virtual environments, so that they work in the sandbox.

Only the parts of an install that hold programs are taken, since settings and credentials often lie beside them.
"""

import functools
import os
from contextlib import suppress
from dataclasses import dataclass, field

from hutch.backends.local.paths import KERNEL, SYSTEM, follow, home, within, within_any

_PROGRAMS = {"bin", "sbin", "lib", "lib32", "lib64", "libexec"}
_MARKS_OF_AN_INSTALL = {"pyvenv.cfg", "conda-meta", "include", "libexec", "go.env", "release"}
_SUPPORT = {"share", "etc", "ssl", "man", "conf", "boot", "jmods", "pkg", "src", "api", "misc", "envs", "VERSION"}
_HARMLESS = {".gitignore", ".lock", "CACHEDIR.TAG", "BUILD", "README.md", "CHANGELOG.md", "LICENSE"}
_CREDENTIALS = (
    ".env",
    ".netrc",
    ".npmrc",
    "etc/npmrc",
    "etc/pip.conf",
    "conf/settings.xml",
    "credentials",
)
_NEVER = (*KERNEL, "/mnt/c")  # WSL puts Windows on the PATH, behind a very slow file system


@dataclass
class Installs:
    """Host paths to show read-only, links that lead to them, and files among them to hide."""

    paths: set[str] = field(default_factory=set)
    links: dict[str, str] = field(default_factory=dict)
    hidden: set[str] = field(default_factory=set)
    environments: list[str] = field(default_factory=list)
    """The virtual environments among them."""

    def update(self, other: "Installs") -> None:
        self.paths |= other.paths
        self.links |= other.links
        self.hidden |= other.hidden
        self.environments += other.environments

    def add(self, path: str) -> None:
        real = follow(path, self.links)
        if os.path.exists(real) and not _holds_personal_files(real) and not self._shows(real):
            self.paths.add(real)
            self.hidden.update(filter(os.path.isfile, (f"{real}/{name}" for name in _CREDENTIALS)))
            with suppress(OSError), open(f"{real}/.git/config", "rb") as config:
                if b"@" in config.read():  # as in https://user:token@host
                    self.hidden.add(config.name)

    def _shows(self, real: str) -> bool:
        return within_any(real, SYSTEM + _NEVER) or within_any(real, self.paths)

    def add_prefix(self, prefix: str) -> None:
        """Adds an install that has the usual `bin` and `lib`."""
        root = follow(prefix, self.links)
        if self._shows(root) or root in self.environments:
            return None
        names = set(os.listdir(root))
        if "shims" in names or os.path.basename(root) == ".volta":
            return self.add(root)
        wanted = _PROGRAMS
        if names & _MARKS_OF_AN_INSTALL and not _holds_personal_files(root):
            wanted = _PROGRAMS | _MARKS_OF_AN_INSTALL | _SUPPORT
            if names <= wanted | _HARMLESS:
                self.add(root)  # one mount is quicker than several
        for name in names & wanted:
            self.add(f"{root}/{name}")
        self.hidden.update(filter(os.path.isfile, (f"{root}/{name}" for name in _CREDENTIALS if "/" in name)))
        if "pyvenv.cfg" in names:
            self.environments.append(root)
            self.add_python_behind(root)
        if os.path.exists(f"{root}/bin/rustup"):
            self.add(os.environ.get("RUSTUP_HOME") or f"{home()}/.rustup")

    def add_python_behind(self, environment: str) -> None:
        """A sandbox may have written the environment, so its link counts only if it leads to a real Python."""
        links: dict[str, str] = {}
        prefix = os.path.dirname(os.path.dirname(follow(f"{environment}/bin/python", links)))
        with suppress(OSError):
            if any(os.path.isfile(f"{prefix}/lib/{name}/os.py") for name in os.listdir(f"{prefix}/lib")):
                self.links |= links
                self.add_prefix(prefix)

    def add_program_folder(self, folder: str) -> None:
        if os.path.basename(folder) in ("bin", "sbin", "shims"):
            self.add_prefix(os.path.dirname(folder))
        self.add(folder)

    def add_linked_programs(self, folder: str) -> None:
        """pipx, uv and the like put links on the PATH, to installs that are somewhere else."""
        for entry in os.scandir(folder):
            if entry.is_symlink() and "/" in os.readlink(entry.path) and entry.is_file() and os.access(entry, os.X_OK):
                program = follow(entry.path, self.links)
                if os.path.basename(os.path.dirname(program)) == "bin":
                    self.add_program_folder(os.path.dirname(program))
                self.add(program)


def _holds_personal_files(folder: str) -> bool:
    shared = ("/opt", "/srv", "/tmp", "/var", "/run", *(f"{home()}/{name}" for name in (".local/share", ".config")))
    return any(within(each, folder) for each in shared)


def search_path() -> tuple[str, ...]:
    folders = (os.path.normpath(each) for each in os.environ.get("PATH", "").split(":") if each.startswith("/"))
    return tuple(dict.fromkeys(folder for folder in folders if not within_any(folder, _NEVER)))


def on_path(workdir: str | None) -> Installs:
    """The installs on the user's PATH, and the Python behind the project's own environment."""
    found = Installs()
    for folder in search_path():
        with suppress(OSError):
            if not (workdir and within(os.path.realpath(folder), workdir) and workdir != home()):
                found.update(_behind(folder, os.stat(folder).st_mtime_ns, home()))
            elif os.path.isfile(f"{folder}/../pyvenv.cfg"):  # other folders of the project stay writable
                found.add_prefix(os.path.dirname(folder))
    for name in (".venv", "venv") if workdir else ():
        if os.path.islink(f"{workdir}/{name}/bin/python"):
            found.add_python_behind(f"{workdir}/{name}")
    return found


@functools.lru_cache(maxsize=256)
def _behind(folder: str, *_changes_with: object) -> Installs:
    found = Installs()
    found.add_program_folder(folder)
    if found.paths or within(folder, "/usr/local"):
        found.add_linked_programs(folder)
    return found
