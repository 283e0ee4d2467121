"""Which folders are staged: the user's, and its git folder when that lies outside it."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from hutch.workspace import paths


class Repository(NamedTuple):
    top: Path  # of the work tree
    git: Path  # holds its HEAD and index
    common: Path  # holds objects and refs; it differs from `git` in a worktree


class Layout(NamedTuple):
    """Every path of a stage is relative to `root`, the nearest folder that holds all that is staged."""

    root: Path
    folder: str = ""  # the user's
    git: str | None = None  # the git folder, if it lies outside
    git_file: str | None = None  # the `.git` file that leads to it, if that lies outside too
    partial_index: str | None = None  # the index, if it also lists files outside the folder
    prefix: str = ""  # how that index names the folder

    @classmethod
    def of(cls, workdir: Path, at_own_path: bool) -> "Layout":
        found = find_repository(workdir)
        if not found or found.common.is_relative_to(workdir) or workdir.is_relative_to(found.common):
            return cls(workdir)
        is_subfolder = found.top != workdir
        # A repository of dotfiles is not the project of every folder in the home folder.
        if is_subfolder and (not at_own_path or Path(os.path.expanduser("~")).is_relative_to(found.top)):
            return cls(workdir)
        if is_subfolder and any(found.git.glob("sharedindex.*")):  # git would take the other files for deleted
            return cls(workdir)
        root = Path(os.path.commonpath([found.top, found.common]))
        folder, git, marker, index = (
            str(path.relative_to(root)) for path in (workdir, found.common, found.top / ".git", found.git / "index")
        )
        if not is_subfolder:
            return cls(root, folder, git)
        return cls(root, folder, git, marker if marker != git else None, index, f"{workdir.relative_to(found.top)}/")

    @classmethod
    def load(cls, fields: list[Any]) -> "Layout":
        return cls(Path(fields[0]), *fields[1:])

    def dump(self) -> list[str | None]:
        return [str(self.root), *self[1:]]

    @property
    def workdir(self) -> Path:
        return self.root / self.folder if self.folder else self.root

    @property
    def staged(self) -> list[str]:
        return [self.folder, self.git] if self.git else [self.folder]

    @property
    def frame(self) -> set[str]:
        """The staged folders themselves and those above them, which are never changes."""
        return paths.with_ancestors(self.staged) - {""}

    @property
    def above(self) -> list[str]:
        """The folders of the work tree that hold the user's, the nearest first."""
        return [*paths.ancestors(self.folder), ""][: self.prefix.count("/")]

    def shown(self, path: str) -> str:
        """`path` as the user names it: relative to their folder."""
        return paths.below(path, self.folder) or os.path.relpath(self.root / path, self.workdir)

    def parse(self, path: str | os.PathLike[str]) -> str:
        inner = os.path.relpath(self.workdir / path, self.root)
        return "" if inner == "." else inner


def find_repository(folder: Path) -> Repository | None:
    for top in (str(folder), *paths.ancestors(str(folder)), "/"):
        marker = os.path.join(top, ".git")
        if not os.access(marker, os.F_OK):
            continue
        if os.path.isfile(f"{marker}/HEAD") and not os.path.islink(marker):
            return Repository(Path(top), git := Path(marker), git)
        if os.path.isfile(marker):
            with suppress(OSError, ValueError):
                return _linked(Path(top))
            return None
    return None


def _linked(top: Path) -> Repository | None:
    """A worktree or a submodule. Its git folder must point back, or a planted `.git` file could expose any other."""
    git = _follow(top, _text(top / ".git").removeprefix("gitdir:"))
    if (git / "commondir").is_file():
        common = _follow(git, _text(git / "commondir"))
        genuine = _follow(git, _text(git / "gitdir")) == top / ".git" and git.parent.parent == common
        return Repository(top, git, common) if genuine else None
    back = re.search(r"^\s*worktree\s*=(.*)", _text(git / "config"), re.MULTILINE)
    return Repository(top, git, git) if back and _follow(git, back[1]) == top else None


def _text(file: Path) -> str:
    return os.fsdecode(file.read_bytes()) if file.is_file() else ""


def _follow(start: Path, pointer: str) -> Path:
    return Path(os.path.realpath(start / pointer.strip()))
