"""Tools that read, write and edit files."""

from __future__ import annotations

import difflib
import re
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from hutch.tools.base import Image, OnOutput, Outcome, Tool, ToolError
from hutch.tools.images import fit_images

if TYPE_CHECKING:
    from hutch.tools.toolbox import Toolbox

MAX_FILE = 16 * 2**20

_IMAGE_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}

FilePath = Annotated[
    str,
    Field(
        pattern=r"^[^\x00]+$", description="Absolute, or relative to the working folder (the shell's cd has no effect)"
    ),
]


class ReadFile(Tool):
    """Read a text file, or some of its lines, or look at an image."""

    name = "read_file"
    read_only = True

    path: FilePath
    start: int = Field(1, ge=1, description="The first line")
    lines: int = Field(2000, ge=1, description="How many lines")

    def run(self, box: Toolbox, on_output: OnOutput | None) -> Outcome:
        data = read_whole(box, self.path)
        for media_type, signature in _IMAGE_SIGNATURES.items():
            if re.match(signature, data):
                whole = Outcome(f"an image of {len(data)} bytes", images=(Image(media_type, data),))
                return fit_images(whole, box.computer)
        lines = [line.decode("utf-8-sig", "replace") for line in only_text(self.path, data).splitlines()]
        return excerpt(lines, self.start, self.lines)


class WriteFile(Tool):
    """Create a file, with its folders, or replace all of its content."""

    name = "write_file"
    destructive = True

    path: FilePath
    content: str

    def run(self, box: Toolbox, on_output: OnOutput | None) -> Outcome:
        data = self.content.encode()
        box.computer.files.write(self.path, data)
        return Outcome(f"wrote {len(data)} bytes to {self.path}")


class EditFile(Tool):
    """Replace an exact piece of text in a file. It must occur once, unless replace_all is set."""

    name = "edit_file"
    destructive = True

    path: FilePath
    old: str = Field(min_length=1)
    new: str
    replace_all: bool = False

    def run(self, box: Toolbox, on_output: OnOutput | None) -> Outcome:
        data = only_text(self.path, read_whole(box, self.path))
        # Models write \n whatever the file has, so either line end matches and the file's own is written.
        old = re.compile(rb"\r?\n".join(map(re.escape, _split(self.old))))
        new = line_end(data).join(_split(self.new))
        edited, count = old.subn(lambda _: new, data)
        if count == 0:
            return Outcome(f"Nothing was changed: `old` is not in {self.path}", self._nearest(data), ok=False)
        if count > 1 and not self.replace_all:
            raise ToolError(
                f"Nothing was changed: `old` occurs {count} times. Add the lines around it, or set replace_all."
            )
        box.computer.files.write(self.path, edited)
        return Outcome(f"replaced {count} in {self.path}")

    def _nearest(self, data: bytes) -> str:
        wanted = self.old.strip().partition("\n")[0][:200]
        lines = [line for line in data.decode(errors="backslashreplace").splitlines()[:5000] if len(line) < 400]
        return "".join(f"The nearest line is: {line!r}" for line in difflib.get_close_matches(wanted, lines, n=1))


def excerpt(lines: list[str], start: int, count: int) -> Outcome:
    """Some lines of a text, and which they are."""
    chosen = lines[start - 1 : start - 1 + count]
    if not chosen:
        return Outcome(f"nothing at line {start}: there are {len(lines)} lines")
    return Outcome(f"lines {start} to {start + len(chosen) - 1} of {len(lines)}", "\n".join(chosen))


def read_whole(box: Toolbox, path: str) -> bytes:
    if box.computer.files.stat(path).size > MAX_FILE:
        raise ToolError(f"{path} is over {MAX_FILE // 2**20} MiB. Work on it with shell or python.")
    return box.computer.files.read(path)


def only_text(path: str, data: bytes) -> bytes:
    """UTF-16 is refused too, since an edit in UTF-8 would corrupt it."""
    if b"\0" in data:
        raise ToolError(f"{path} is not UTF-8 text. Work on it with shell or python.")
    return data


def line_end(data: bytes) -> bytes:
    """The line end that most of a file has."""
    return b"\r\n" if 2 * data.count(b"\r\n") > data.count(b"\n") else b"\n"


def _split(text: str) -> list[bytes]:
    return re.split(rb"\r?\n", text.encode())
