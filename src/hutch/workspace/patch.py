"""Edits as a patch in git's format."""

import base64
import hashlib
import os
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hutch.workspace.edits import Edit
from hutch.workspace.layout import find_repository
from hutch.workspace.lines import hunks
from hutch.workspace.stage import Stage
from hutch.workspace.state import State
from hutch.workspace.tree import Tree, digest_of

# A larger file is only named, as git names a binary one.
MAX_BYTES = 64 << 20

_LINK = "120000"
_NO_BLOB = "0" * 40


class _Side(NamedTuple):
    mode: str
    data: bytes | None  # None if it is too large


def patch(stage: Stage, edits: Iterable[Edit], for_reading: bool) -> tuple[str, dict[str, str]]:
    """The patch, and the digests of the sandbox's files as they stand in it.

    In a repository, names start at its top: `git apply` silently skips any that do not lead into the folder.
    One `for_reading` only names binary files, and spells out the bytes of a text that are not UTF-8.
    """
    layout = stage.layout
    repository = find_repository(layout.workdir)
    prefix = layout.workdir.relative_to(repository.top) if repository else ""
    parts: list[str] = []
    digests = {}
    for edit in edits:
        name = os.fsencode(os.path.normpath(os.path.join(prefix, layout.shown(edit.path))))
        old, new = _side(stage.host, edit.path, edit.before), _side(stage.upper, edit.path, edit.after)
        if new and new.data is not None and new.mode != _LINK:
            digests[edit.path] = digest_of(edit.path, new.data)
        if old and new and old.mode[:2] != new.mode[:2]:  # git has no way to turn a file into a link
            parts += [*_file(name, old, None, for_reading), *_file(name, None, new, for_reading)]
        else:
            parts += _file(name, old, new, for_reading)
    return "".join(parts), digests


def _side(tree: Tree, path: str, state: State | None) -> _Side | None:
    if state and state.kind == "link":
        return _Side(_LINK, os.fsencode(state.content or ""))
    if state and state.kind == "file":
        mode = "100755" if state.mode & 0o100 else "100644"
        return _Side(mode, tree.read(path, MAX_BYTES) if state.size <= MAX_BYTES else None)
    return None


def _file(name: bytes, old: _Side | None, new: _Side | None, for_reading: bool) -> Iterator[str]:
    before, after = old.data if old else b"", new.data if new else b""
    if old == new and (not old or before is not None):
        return
    old_name, new_name = _quote(b"a/" + name), _quote(b"b/" + name)
    yield f"diff --git {old_name} {new_name}\n"
    if old and new and old.mode != new.mode:
        yield f"old mode {old.mode}\nnew mode {new.mode}\n"
    elif old and not new:
        yield f"deleted file mode {old.mode}\n"
    elif new and not old:
        yield f"new file mode {new.mode}\n"
    old_name, new_name = old_name if old else "/dev/null", new_name if new else "/dev/null"
    if before is None or after is None or (for_reading and before != after and (b"\0" in before or b"\0" in after)):
        yield f"Binary files {old_name} and {new_name} differ\n"
        return
    if before == after:
        return
    mode = f" {old.mode}" if old and new and old.mode == new.mode else ""
    ids = _blob(before) if old else _NO_BLOB, _blob(after) if new else _NO_BLOB
    old_lines, new_lines = (_lines(data, "backslashreplace" if for_reading else "strict") for data in (before, after))
    if old_lines is None or new_lines is None:
        yield f"index {ids[0]}..{ids[1]}{mode}\nGIT binary patch\n"
        yield from _literal(after)
        yield from _literal(before)
        return
    yield f"index {ids[0][:7]}..{ids[1][:7]}{mode}\n"
    for mark, label in ("---", old_name), ("+++", new_name):
        yield f"{mark} {label}\t\n" if " " in label else f"{mark} {label}\n"
    yield from hunks(old_lines, new_lines)


def _lines(data: bytes, errors: str) -> list[str] | None:
    """The lines of a text, with their ends. What is not UTF-8 goes as binary, which keeps its bytes."""
    try:
        *lines, last = data.decode(errors=errors).split("\n")
    except UnicodeDecodeError:
        return None
    if b"\0" in data:
        return None
    return [line + "\n" for line in lines] + ([last + "\n\\ No newline at end of file\n"] if last else [])


def _literal(data: bytes) -> Iterator[str]:
    yield f"literal {len(data)}\n"
    packed = zlib.compress(data, 1)
    for at in range(0, len(packed), 52):
        piece = packed[at : at + 52]
        length = chr(ord("A") + len(piece) - 1 if len(piece) <= 26 else ord("a") + len(piece) - 27)
        yield f"{length}{base64.b85encode(piece, pad=True).decode()}\n"
    yield "\n"


def _blob(data: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(data), data), usedforsecurity=False).hexdigest()


def _quote(name: bytes) -> str:
    text = "".join(
        f"\\{chr(byte)}" if byte in b'"\\' else chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}" for byte in name
    )
    return f'"{text}"' if "\\" in text else text
