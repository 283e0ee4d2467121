"""Anthropic's bash and text editor tools. Anthropic fixes their arguments; hutch's own tools do the work."""

from __future__ import annotations

import codecs
import posixpath
import sys
from contextlib import suppress
from dataclasses import replace
from typing import Literal, TypeVar

from pydantic import Field

from hutch.tools import Outcome, Tool, Toolbox, ToolError
from hutch.tools.base import OnOutput
from hutch.tools.code import Shell
from hutch.tools.files import EditFile, FilePath, ReadFile, WriteFile, line_end, only_text, read_whole

T = TypeVar("T")

REPLACED = (Shell, ReadFile, WriteFile, EditFile)


class Bash(Tool):
    name = "bash"
    destructive = True

    command: str | None = Field(None, min_length=1)
    restart: bool = False

    def run(self, box: Toolbox, on_output: OnOutput | None) -> Outcome:
        if not self.restart:
            return Shell(command=_required("command", self.command)).run(box, on_output)
        if self.command:
            raise ToolError("Nothing was run: give command or restart, not both.")
        result = box.computer.shell("exit 0")
        return Outcome(result.notice, ok=result.restarted)


class TextEditor(Tool):
    name = "str_replace_based_edit_tool"
    destructive = True

    command: Literal["view", "create", "str_replace", "insert"]
    path: FilePath
    view_range: tuple[int, int] | None = None
    file_text: str | None = None
    old_str: str | None = Field(None, min_length=1)
    new_str: str | None = None
    insert_line: int | None = Field(None, ge=0)
    insert_text: str | None = None

    def run(self, box: Toolbox, on_output: OnOutput | None) -> Outcome:
        match self.command:
            case "view":
                return self._list(box) if box.computer.files.stat(self.path).kind == "folder" else self._view(box)
            case "create":
                return WriteFile(path=self.path, content=_required("file_text", self.file_text)).run(box, None)
            case "str_replace":
                edit = EditFile(path=self.path, old=_required("old_str", self.old_str), new=self.new_str or "")
                try:
                    return edit.run(box, None)
                except ToolError as error:
                    raise ToolError(str(error).replace(", or set replace_all", "")) from None
            case "insert":
                return self._insert(box)

    def _view(self, box: Toolbox) -> Outcome:
        first, last = self.view_range or (1, -1)
        if first < 1 or (last != -1 and last < first):
            raise ToolError("view_range is the first and the last line, counted from 1. -1 stands for the end.")
        count = sys.maxsize if last == -1 else last - first + 1
        outcome = ReadFile(path=self.path, start=first, lines=count).run(box, None)
        lines = outcome.output.split("\n") if outcome.output else []
        return replace(outcome, output="\n".join(f"{number}\t{line}" for number, line in enumerate(lines, first)))

    def _list(self, box: Toolbox) -> Outcome:
        def entries(folder: str, depth: int) -> list[str]:
            found = []
            for entry in box.computer.files.list(folder):
                if not entry.name.startswith("."):
                    path = posixpath.join(folder, entry.name)
                    shown = path if path.isprintable() else ascii(path)  # clients cannot send a name that is not UTF-8
                    found.append(f"{shown}/" if entry.kind == "folder" else shown)
                    if entry.kind == "folder" and depth > 1:
                        with suppress(PermissionError):
                            found += entries(path, depth - 1)
            return found

        return Outcome("two levels, without hidden entries", "\n".join(entries(self.path, 2)))

    def _insert(self, box: Toolbox) -> Outcome:
        after = _required("insert_line", self.insert_line)
        # Earlier versions of the tool call it new_str, and models still do at times.
        text = _required("insert_text", self.new_str if self.insert_text is None else self.insert_text)
        data = only_text(self.path, read_whole(box, self.path))
        mark = codecs.BOM_UTF8 if data.startswith(codecs.BOM_UTF8) else b""
        lines, end = data.removeprefix(mark).splitlines(keepends=True), line_end(data)
        if after > len(lines):
            raise ToolError(f"Nothing was changed: {self.path} has {len(lines)} lines.")
        if after and not lines[after - 1].endswith((b"\n", b"\r")):
            lines[after - 1] += end
        added = [line + end for line in text.encode().splitlines() or [b""]]
        box.computer.files.write(self.path, b"".join([mark, *lines[:after], *added, *lines[after:]]))
        return Outcome(f"inserted {len(added)} lines after line {after} of {self.path}")


def _required(name: str, value: T | None) -> T:
    if value is None:
        raise ToolError(f"Nothing was run: {name} is missing.")
    return value
