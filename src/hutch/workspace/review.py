"""Reviews, which tie a user's yes to the bytes that they were shown, whatever a job in the sandbox does meanwhile."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from hutch.workspace import paths as path_tools
from hutch.workspace.changes import Change, RefusedPaths
from hutch.workspace.edits import Edits
from hutch.workspace.stage import Stage


class OutdatedError(RefusedPaths):
    """These `paths` are no longer as they were reviewed. Nothing was written, and the changes still wait."""

    @classmethod
    def at(cls, paths: list[str]) -> "OutdatedError":
        return cls(f"{path_tools.listed(paths)} changed at the last moment. Nothing was applied.", paths)


@dataclass(frozen=True)
class Review:
    """Changes as they were at one moment. Given to `apply`, it lets nothing else through."""

    changes: list[Change]
    versions: Mapping[str, str] = field(repr=False)  # of every path in them
    patch: str = field(default="", repr=False)

    @property
    def digest(self) -> str:
        """Stands for the review where only a short text can be kept."""
        return hashlib.sha256(ascii(sorted(self.versions.items())).encode()).hexdigest()

    def require(self, versions: Mapping[str, str], paths: Iterable[str] = ()) -> None:
        """Raise unless each of these versions was reviewed, and none is missing for one of the `paths`."""
        if outdated := [path for path in {*versions, *paths} if versions.get(path) != self.versions.get(path)]:
            raise OutdatedError.at(outdated)

    def narrowed(self, part: "Review") -> "Review":
        """A later review of some of these changes, provided that they are still the same."""
        self.require(part.versions)
        return part


def sealed(stage: Stage, edits: Edits, digests: Mapping[str, str]) -> Edits:
    """The edits with the digest of each new file. `digests` are those of the files that have been read already."""
    return {
        path: edit._replace(after=stage.upper.seal(path, after._replace(content=digests.get(path, after.content))))
        if (after := edit.after)
        else edit
        for path, edit in edits.items()
    }


def versions(stage: Stage, edits: Edits) -> dict[str, str]:
    """What sealed edits would leave in the user's folder."""
    return {
        stage.layout.shown(path): f"{after.kind} {after.permissions:o} {after.content}" if (after := edit.after) else ""
        for path, edit in edits.items()
    }
