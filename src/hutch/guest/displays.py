"""Figures and rich objects that a cell shows, in the conventions that libraries follow for notebooks."""

from __future__ import annotations

import builtins
import io
import os
import sys

from .hooks import after_import

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_BYTES = 32 * 1024 * 1024
_METHODS = {
    "_repr_png_": "image/png",
    "_repr_jpeg_": "image/jpeg",
    "_repr_svg_": "image/svg+xml",
    "_repr_pdf_": "application/pdf",
    "_repr_html_": "text/html",
    "_repr_markdown_": "text/markdown",
    "_repr_latex_": "text/latex",
    "_repr_json_": "application/json",
}
BINARY_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")

_shown: list[list[tuple[str, bytes]]] = []
_shown_size = 0


def install() -> None:
    vars(builtins)["display"] = display
    after_import("matplotlib.pyplot", _take_over_pyplot)
    after_import("IPython.display", lambda module: setattr(module, "display", display))
    after_import("PIL.ImageShow", lambda module: setattr(module, "show", lambda image, *_, **__: show(image)))


def display(*objects: object, **_: object) -> None:
    """Shows each object in its richest form, or prints it if it has none."""
    for thing in objects:
        if not show(thing):
            print(repr(thing))


def show(thing: Any) -> bool:
    global _shown_size
    figures = sys.modules.get("matplotlib.figure")
    forms = _draw(thing) if figures and isinstance(thing, figures.Figure) else _rich_forms(thing)
    size = sum(len(content) for _, content in forms)
    if _shown_size + size > MAX_BYTES:
        print(f"hutch: a display was left out, as one call may show at most {MAX_BYTES >> 20} MiB", file=sys.stderr)
    elif forms:
        _shown.append(forms)
        _shown_size += size
    return bool(forms)


def take() -> list[list[tuple[str, bytes]]]:
    global _shown, _shown_size
    taken, _shown, _shown_size = _shown, [], 0
    return taken


def _rich_forms(thing: Any) -> list[tuple[str, bytes]]:
    # Look on the class: a class's own methods need an instance, and a mock would claim to have them all.
    kind = type(thing)
    forms = {media: _call(getattr(thing, name)) for name, media in _METHODS.items() if hasattr(kind, name)}
    if hasattr(kind, "_repr_mimebundle_"):
        bundle = _call(thing._repr_mimebundle_, include=None, exclude=None)
        forms.update(bundle if isinstance(bundle, dict) else {})
    return [(str(media), _encode(media, content)) for media, content in forms.items() if content is not None]


def _call(method: Any, **arguments: None) -> Any:
    try:
        result = method(**arguments)
    except NotImplementedError:
        return None
    except Exception as error:
        print(f"hutch: {getattr(method, '__name__', method)} failed: {error!r}", file=sys.stderr)
        return None
    return result[0] if isinstance(result, tuple) and len(result) == 2 else result  # the second item is metadata


def _encode(media: str, content: Any) -> bytes:
    if isinstance(content, (bytes, bytearray)):
        return bytes(content)
    if not isinstance(content, str):
        import json

        return json.dumps(content, default=str).encode()
    if media in BINARY_TYPES:
        import binascii

        return binascii.a2b_base64(content)
    return content.encode("utf-8", "replace")


def _draw(figure: Any) -> list[tuple[str, bytes]]:
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close(figure)
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight")
    return [("image/png", image.getvalue())]


def show_figures(*_: object, **__: object) -> None:
    """Shows and closes pyplot's figures. Stands in for `plt.show`, and runs at the end of each cell."""
    pyplot: Any = sys.modules.get("matplotlib.pyplot")
    for number in pyplot.get_fignums() if hasattr(pyplot, "get_fignums") else ():
        try:
            figure = pyplot.figure(number)
            if figure.get_children()[1:]:  # more than the background
                show(figure)
        except Exception as error:
            print(f"hutch: a figure could not be drawn: {error!r}", file=sys.stderr)
        pyplot.close(number)


def _take_over_pyplot(pyplot: Any) -> None:
    if "MPLBACKEND" not in os.environ:
        pyplot.switch_backend("agg")
    pyplot.show = show_figures
