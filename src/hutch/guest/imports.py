"""Letting a cell import what was installed or written after the interpreter started."""

from __future__ import annotations

import os
import site
import sys

_known: set[tuple[str, str]] = set()


def note_path_files() -> set[tuple[str, str]]:
    """Returns the folder and the name of each `.pth` file that is new, such as those of `pip install -e`."""
    sites = {*site.getsitepackages(), site.USER_SITE}
    folders = [folder for folder in sys.path if folder in sites and os.access(folder, os.R_OK)]
    new = {(folder, name) for folder in folders for name in os.listdir(folder) if name.endswith(".pth")} - _known
    _known.update(new)
    return new


def refresh() -> None:
    for path, finder in list(sys.path_importer_cache.items()):
        if finder is None:
            del sys.path_importer_cache[path]
        elif hasattr(finder, "_path_mtime") and hasattr(finder, "invalidate_caches"):
            finder.invalidate_caches()
    for folder, name in sorted(note_path_files()):
        site.addpackage(folder, name, None)
