"""Finding well-known credentials in a folder that a sandbox is about to see."""

import hashlib
import itertools
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from hutch import home
from hutch.errors import WorkspaceError
from hutch.workspace import gitindex, paths, store
from hutch.workspace.kinds import BULK, bulk_folder
from hutch.workspace.layout import Repository, find_repository
from hutch.workspace.state import CLOCK_TICK_NS

# Folders are searched this far down, which reaches apps/web/.env.
DEPTH = 2
# Every folder at the top is searched, and this many further down, so that a large data set does not slow each start.
MAX_NESTED_FOLDERS = 1000

_SECRET = re.compile(
    r"""\.(ssh|aws|azure|gnupg|kube|oci|password-store|mozilla|thunderbird|pki)
    | [._]netrc | \.(git-credentials|npmrc|pypirc|pgpass|my\.cnf|s3cfg|boto|vault-token|claude\.json)
    | \.(bash|zsh|python|psql|mysql)_history | id_(rsa|dsa|ecdsa|ed25519)(_sk)?
    | \.env(?![^/]*[._-](example|sample|template|dist|defaults)(/|\Z))([._~-][^/]*)?""",
    re.VERBOSE | re.IGNORECASE,
)
# Secrets inside folders whose other contents are harmless.
_SECRETS_INSIDE = {
    ".cache": ("huggingface/token", "huggingface/stored_tokens"),
    ".cargo": ("credentials", "credentials.toml"),
    ".claude": (".credentials.json",),
    ".codex": ("auth.json",),
    ".config": ("gcloud", "gh", "glab-cli", "hub", "op", "rclone", "sops", "git/credentials", "containers/auth.json",
                "google-chrome", "chromium"),
    ".docker": ("config.json",),
    ".gem": ("credentials",),
    ".local": ("share/keyrings",),
    ".m2": ("settings.xml",),
    ".streamlit": ("secrets.toml",),
    ".terraform.d": ("credentials.tfrc.json",),
}  # fmt: skip
_ENDS_INSIDE = tuple(f"/{folder}/{secret}" for folder, secrets in _SECRETS_INSIDE.items() for secret in secrets)
# Searching all of a folder's names at once, each between slashes, is quicker than trying them one by one.
_TELLING = re.compile(rf"/({_SECRET.pattern}|{'|'.join(map(re.escape, _SECRETS_INSIDE))})(?=/)", _SECRET.flags)
_WORTH_CACHING = 1000  # entries

Patterns = Iterable[str | os.PathLike[str]] | None


def hidden_paths(root: Path, hide: Patterns = None, reveal: Patterns = None) -> list[Path]:
    """What to keep from a sandbox that sees `root`. `hide` and `reveal` take paths or globs, relative to `root`."""
    return Secrets(root, hide, reveal).search()


def own_dirs_in(root: Path) -> list[Path]:
    """Those of hutch's own folders that lie inside `root`, as they do in a home folder."""
    own = map(os.path.realpath, home.own_dirs())
    return [Path(path) for path in own if path.startswith(os.path.join(root, ""))]


class Secrets:
    def __init__(self, root: Path, hide: Patterns = None, reveal: Patterns = None) -> None:
        self._root = root
        self._hide = self._patterns(hide)
        self._reveal = self._patterns(reveal)
        self._opened = {folder for pattern in self._reveal for folder in paths.ancestors(pattern)}
        self._indexes: dict[Path, tuple[int, bytes]] = {}

    def search(self) -> list[Path]:
        return self._credentials() + own_dirs_in(self._root)

    def _credentials(self) -> list[Path]:
        named = {*_candidates(self._root), *filter(_has_secret_name, self._opened)}
        found = {self._root / part for path in named for part in self._parts(path) if self._is_secret(part)}
        found.update(self._root / path for pattern in self._hide for path in _matching(self._root, pattern))
        if not found:
            return []
        # A link is hidden where it leads. If that is outside the root, the sandbox cannot follow it anyway.
        root = self._root.resolve()
        real = {Path(os.path.realpath(path)) for path in found if os.path.exists(path)}
        inside = {path.relative_to(root).as_posix() for path in real if root in path.parents}
        return [self._root / path for path in sorted(inside) if inside.isdisjoint(paths.ancestors(path))]

    def _parts(self, path: str) -> list[str]:
        """A secret folder is hidden whole, or entry by entry if the user reveals something in it."""
        if path in self._opened:
            with suppress(OSError):
                return [part for name in os.listdir(self._root / path) for part in self._parts(f"{path}/{name}")]
        return [path]

    def holds(self, path: str) -> bool:
        """Whether `path` is to be hidden, however deep it lies. Packages in a bulk folder bring no secrets."""
        named = _has_secret_name(path) and path not in self._opened
        chosen = any(fnmatchcase(path, pattern) for pattern in self._hide)
        return bool(named or chosen) and not bulk_folder(path) and (chosen or self._is_secret(path))

    def _is_secret(self, path: str) -> bool:
        if any(fnmatchcase(each, pattern) for pattern in self._reveal for each in (path, *paths.ancestors(path))):
            return False
        file = self._root / path
        if os.path.isdir(file):
            return not file.name.lower().startswith(".env")  # a folder of that name is a virtual environment
        repository, was_hidden = find_repository(file.parent), home.state_dir("hidden") / store.key(file)
        # An index that has not changed since the file was last found untracked need not be read again.
        if repository and _changed_ns(repository.git / "index") < _changed_ns(was_hidden):
            return True
        blob = self._tracked_blob(repository, file) if repository else None
        if blob is None:
            was_hidden.touch()
        # A sandbox can write any index, so a file that was once hidden counts as tracked only if git has its content.
        return blob is None or (was_hidden.exists() and blob not in _blobs(file))

    def _tracked_blob(self, repository: Repository, file: Path) -> bytes | None:
        index = repository.git / "index"
        changed = _changed_ns(index)
        if index not in self._indexes or self._indexes[index][0] != changed:
            self._indexes[index] = changed, _read(index)
        return gitindex.blob_of(self._indexes[index][1], os.fsencode(file.relative_to(repository.top)))

    def _patterns(self, patterns: Patterns) -> list[str]:
        absolute = (Path(os.path.normpath(self._root / os.path.expanduser(pattern))) for pattern in patterns or ())
        # The user may know the root by way of a link.
        real = (path if self._root in path.parents else path.parent.resolve() / path.name for path in absolute)
        inside = [path.relative_to(self._root).as_posix() for path in real if self._root in path.parents]
        return list({form for pattern in inside for form in (pattern, pattern.replace("**/", ""))})


def _has_secret_name(path: str) -> bool:
    return bool(_SECRET.fullmatch(path.rpartition("/")[2])) or f"/{path}".endswith(_ENDS_INSIDE)


def _matching(root: Path, pattern: str) -> Iterator[str]:
    """The pattern as a path, and what it matches. As in `holds`, a `*` stands for folders too."""
    yield pattern
    if wildcard := re.search(r"[*?[]", pattern):
        for above, folders, files in os.walk(root / paths.parent(pattern[: wildcard.start()])):
            folder = above.removeprefix(str(root)).lstrip("/")
            matched = {name for name in folders + files if fnmatchcase(paths.join(folder, name), pattern)}
            yield from (paths.join(folder, name) for name in matched)
            folders[:] = set(folders).difference(matched, () if "**" in pattern else {*BULK, ".git"})


def _read(file: Path) -> bytes:
    return file.read_bytes() if file.is_file() and os.access(file, os.R_OK) else b""


def _changed_ns(file: Path) -> int:
    return file.stat().st_ctime_ns if os.path.exists(file) else 0


def _blobs(file: Path) -> set[bytes]:
    """The ends of the ids that git could give the file."""
    data = _read(file)
    texts = {data, data.replace(b"\r\n", b"\n")} if data else set()
    return {
        hashlib.new(name, b"blob %d\0%b" % (len(text), text)).digest()[-20:]
        for text in texts
        for name in ("sha1", "sha256")
    }


class _Listing(NamedTuple):
    ctime_ns: int
    folders: list[str]
    suspects: list[str]  # paths in it that would be secrets


def _candidates(root: Path) -> Iterator[str]:
    """Paths with the names of secrets. A large folder is listed once; later only its folders' times are read."""
    cache = home.cache_dir("listings") / f"{store.key(f'{root} {_TELLING.pattern}')}.json"
    known: dict[str, _Listing] = {}
    with suppress(OSError, WorkspaceError):
        known = store.load(cache)["listings"]
    listings: dict[str, _Listing] = {}
    read, level, now, top = 0, [""], time.time_ns(), f"{root}/"
    for depth in range(DEPTH + 1):
        for folder in level:
            try:
                changed = os.stat(top + folder).st_ctime_ns
                listing = known.get(folder)
                if not listing or listing[0] != changed:
                    listing, count = _list(top + folder, depth, changed if now - changed > CLOCK_TICK_NS else 0)
                    read += count
            except OSError:
                continue
            _, _, suspects = listings[folder] = listing
            for path in suspects:
                if os.path.lexists(top + folder + path):
                    yield folder + path
        # A project's own folders have few siblings, so those come first.
        parents = sorted(
            (len(inner), folder) for folder in level if folder in listings and (inner := listings[folder][1])
        )
        below = (f"{folder}{name}/" for _, folder in parents for name in listings[folder][1])
        level = list(itertools.islice(below, MAX_NESTED_FOLDERS if depth else None))
    if read > _WORTH_CACHING:
        with suppress(OSError):
            store.save(cache, listings=listings)


def _list(folder: str, depth: int, ctime_ns: int) -> tuple[_Listing, int]:
    """The listing, and the number of entries. Most of them cost no more than the kernel takes to name them."""
    folders: set[str] = set()
    if depth < DEPTH:
        names = []
        for entry in os.scandir(folder):
            names.append(entry.name)
            if entry.is_dir(follow_symlinks=False):
                folders.add(entry.name)
    else:
        names = os.listdir(folder)
    found = [match[1] for match in _TELLING.finditer(f"/{'/'.join(names)}/")]
    suspects = list(filter(_SECRET.fullmatch, found))
    suspects += [f"{name}/{secret}" for name in found for secret in _SECRETS_INSIDE.get(name, ())]
    inner = sorted(folders.difference(suspects, BULK, [".git"]))
    return _Listing(ctime_ns, inner[: MAX_NESTED_FOLDERS if depth else None], suspects), len(names)
