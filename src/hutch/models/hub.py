"""Files from the Hugging Face hub. Downloads carry on after an interruption, which the hub's own client cannot do."""

import hashlib
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

import httpx2
import huggingface_hub as hub
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from hutch.errors import ModelError
from hutch.models.interface import OnDownload, OnText


class Unavailable(ModelError):
    """The hub refuses a repository, or cannot be reached."""


class Repository:
    """One revision of a model's repository."""

    def __init__(self, name: str) -> None:
        self.name = name
        try:
            info = hub.model_info(name, timeout=30)
        except HfHubHTTPError as error:
            raise Unavailable(f"The hub refuses {name} (HTTP {error.response.status_code}).") from error
        except (httpx2.HTTPError, OfflineModeIsEnabled, HFValidationError) as error:
            raise Unavailable(f"Cannot ask the hub for {name}: {_first_line(error)}.") from error
        self.revision = info.sha
        self.files = [sibling.rfilename for sibling in info.siblings or ()]

    def fetch(self, files: Sequence[str], folder: Path, notify: OnText, on_download: OnDownload) -> None:
        """Put files in a folder, under their base names. What the hub's own cache holds is linked, not downloaded."""
        try:
            missing = {
                file: hub.get_hf_file_metadata(self._url(file), timeout=30)
                for file in files
                if not self._take_cached(file, folder / Path(file).name)
            }
            if not missing:
                return
            size = sum(metadata.size or 0 for metadata in missing.values())
            place = folder.parent
            notify(f"Downloading {self.name} ({_in_words(size)}) to {place}. After Ctrl-C it carries on next time.")
            for file, metadata in missing.items():
                self._download(file, metadata, folder / Path(file).name, on_download)
        except HfHubHTTPError as error:
            raise Unavailable(f"The hub refuses {self.name} (HTTP {error.response.status_code}).") from error
        except httpx2.HTTPError as error:
            raise ModelError(
                f"The download of {self.name} broke off: {_first_line(error)}. It carries on next time."
            ) from error

    def _url(self, file: str) -> str:
        return hub.hf_hub_url(self.name, file, revision=self.revision)

    def _take_cached(self, file: str, target: Path) -> bool:
        if not target.exists():
            cached = hub.try_to_load_from_cache(self.name, file, revision=self.revision)
            if isinstance(cached, str):
                target.unlink(missing_ok=True)
                target.symlink_to(cached)
        return target.exists()

    def _download(self, file: str, metadata: hub.HfFileMetadata, target: Path, on_download: OnDownload) -> None:
        partial = target.with_name(f"{target.name}.partial")
        partial.touch()
        done, total = partial.stat().st_size, metadata.size or 0
        if total - done > shutil.disk_usage(target.parent).free:
            raise ModelError(f"{file} needs {_in_words(total - done)}, which {target.parent} has no room for.")
        if not 0 < total <= done:
            headers = {**build_hf_headers(), "Accept-Encoding": "identity", "Range": f"bytes={done}-"}
            with hub.get_session().stream("GET", self._url(file), headers=headers, timeout=300) as response:
                hf_raise_for_status(response)
                if response.status_code != 206:
                    done = 0
                with partial.open("ab" if done else "wb") as output:
                    for chunk in response.iter_bytes():
                        done += output.write(chunk)
                        on_download(file, done, max(done, total))
        if not _is_intact(partial, metadata):
            partial.unlink()
            raise ModelError(f"{file} of {self.name} arrived damaged and was removed. Try again.")
        partial.replace(target)


def _is_intact(file: Path, metadata: hub.HfFileMetadata) -> bool:
    if re.fullmatch("[0-9a-f]{64}", metadata.etag or ""):  # The tag of a large file is its SHA-256.
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == metadata.etag
    return metadata.size in (None, file.stat().st_size)


def _in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__
