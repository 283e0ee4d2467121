"""Images that fit in a message. One that is too large would break the call, or the whole conversation."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from hutch.errors import HutchError
from hutch.tools.base import Image, Outcome

if TYPE_CHECKING:
    from hutch.computer import Computer

MAX_IMAGE = 3 * 2**20  # in base64, still under the 5 MB that model APIs take

# It runs in the computer, so that the host decodes nothing of a sandbox's. Pillow comes with matplotlib.
_SHRINK = """
import io, sys
from PIL import Image, ImageOps
image = ImageOps.exif_transpose(Image.open(io.BytesIO(sys.stdin.buffer.read()))).convert("RGBA")
image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
for side in 2000, 1400, 1000, 700, 500, 350:
    copy = io.BytesIO()
    image.thumbnail((side, side))
    image.save(copy, "JPEG", quality=85)
    if copy.tell() <= int(sys.argv[1]):
        sys.stdout.buffer.write(copy.getvalue())
        break
"""


def fit_images(outcome: Outcome, computer: Computer, room: int = MAX_IMAGE) -> Outcome:
    """The outcome with at most `room` bytes of images. The smallest stay as they are, and the rest share the room."""
    if not outcome.images:
        return outcome
    fitted, notes = dict(enumerate(outcome.images)), []
    for done, (at, image) in enumerate(sorted(fitted.items(), key=lambda item: len(item[1].data))):
        if len(image.data) > (share := room // (len(outcome.images) - done)):
            if smaller := _shrink(image, computer, share):
                fitted[at] = smaller
                notes.append(f"Image {at + 1} is shown as a smaller JPEG")
            else:
                del fitted[at]
                notes.append(f"Image {at + 1} was left out: make one of under {share // 1000} KB")
        room -= len(fitted[at].data) if at in fitted else 0
    return replace(outcome, images=tuple(fitted.values())).noting(". ".join(notes))


def _shrink(image: Image, computer: Computer, size: int) -> Image | None:
    copy = bytearray()

    def keep(data: bytes, stream: str) -> None:
        if stream == "stdout" and len(copy) <= size:
            copy.extend(data)

    with suppress(HutchError):
        result = computer.exec(["python3", "-c", _SHRINK, str(size)], cwd="/", stdin=image.data, on_bytes=keep)
        if result.ok and 0 < len(copy) <= size:
            return Image("image/jpeg", bytes(copy))
    return None
