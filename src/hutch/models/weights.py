"""From `REPO_OR_PATH` to a GGUF file, which is downloaded or converted once for each user of a machine."""

import contextlib
import hashlib
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock
from huggingface_hub import constants

from hutch.errors import ModelError
from hutch.models.hub import Repository
from hutch.models.interface import OnDownload, OnText, ignore

LAYOUT = "v1"
QUANTIZATIONS = ("Q4_K_M", "Q4_K_S", "Q4_0", "Q5_K_M", "Q8_0")
"""In order of preference, where a repository offers several."""
_REPOSITORY = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?::(\w[\w.-]*))?")
_SHARD = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


def find(source: str, notify: OnText, on_download: OnDownload) -> Path:
    """The GGUF for a file, a folder, `OWNER/REPO` or `OWNER/REPO:QUANTIZATION`."""
    try:
        path = Path(source).expanduser().absolute()
        if path.is_file():
            return _checked(path)
        if path.is_dir():
            return _from_folder(path, notify)
        if (match := _REPOSITORY.fullmatch(source)) and not match[1].lower().endswith(".gguf"):
            return _from_hub(match[1], match[2], notify, on_download)
    except OSError as error:
        raise ModelError(f"Cannot prepare the model {source}: {error}.") from error
    raise ModelError(f"{source} is no file or folder, and no hub repository of the form OWNER/NAME.")


def choose_gguf(files: Sequence[str], wanted: str | None = None) -> list[str]:
    """The shards, in order, of the best GGUF among these files."""
    models = sorted(file for file in files if file.lower().endswith(".gguf") and "mmproj" not in file.lower())
    tags = [wanted] if wanted else [*QUANTIZATIONS, ""]
    for tag in tags:
        for model in models:
            if tag.lower() in model.lower():
                return [file for file in models if _SHARD.sub("", file) == _SHARD.sub("", model)]
    return []


def _checked(file: Path) -> Path:
    with file.open("rb") as content:
        if content.read(4) != b"GGUF":
            raise ModelError(f"{file} is not a GGUF file. For safetensors, name their folder.")
    return file


def _from_folder(folder: Path, notify: OnText) -> Path:
    files = sorted(file for file in folder.iterdir() if file.is_file())
    if shards := choose_gguf([file.name for file in files]):
        return _checked(folder / shards[0])
    state = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    with _store(f"folder--{hashlib.sha256(ascii(state).encode()).hexdigest()[:16]}", notify) as store:
        if not (store / "ready").is_dir():
            _convert(folder, store, notify)
        return _ready(store)


def _from_hub(name: str, quantization: str | None, notify: OnText, on_download: OnDownload) -> Path:
    with _store("--".join(filter(None, [*name.split("/"), quantization])), notify) as store:
        if any(file.exists() for file in store.glob("ready/*.gguf")):
            return _ready(store)
        shutil.rmtree(store / "ready", ignore_errors=True)  # Links into a hub cache that has since been emptied.
        repository = Repository(name)
        download = store / f"download-{repository.revision}"
        download.mkdir(exist_ok=True)
        if shards := choose_gguf(repository.files, quantization):
            repository.fetch(shards, download, notify, on_download)
            download.rename(store / "ready")
            return _ready(store)

        tensors = [file for file in repository.files if re.fullmatch(r"model[^/]*\.safetensors", file)]
        if quantization or not tensors:
            raise ModelError(f"{name} holds no {f'{quantization} GGUF' if quantization else 'GGUF or safetensors'}.")
        from hutch.models.convert import Description

        repository.fetch([file for file in _DESCRIPTIONS if file in repository.files], download, ignore, ignore)
        Description.read(download)  # A model that cannot be converted is refused before its gigabytes are fetched.
        repository.fetch(tensors, download, notify, on_download)
        _convert(download, store, notify)
        shutil.rmtree(download)
        return _ready(store)


def _convert(folder: Path, store: Path, notify: OnText) -> None:
    from hutch.models.convert import Description, convert

    description = Description.read(folder)
    notify("Converting the model to GGUF, which is done once.")
    (store / "work").mkdir(exist_ok=True)
    convert(description, folder, store / "work" / "model-Q8_0.gguf")
    (store / "work").rename(store / "ready")


def _ready(store: Path) -> Path:
    return min(store.glob("ready/*.gguf"))


@contextlib.contextmanager
def _store(name: str, notify: OnText) -> Iterator[Path]:
    """A model's folder beside the hub's cache, locked. Its subfolder `ready` appears in one step, when complete."""
    store = Path(constants.HF_ASSETS_CACHE, "hutch", LAYOUT, name)
    store.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(store / "lock")
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout:
        notify("Waiting for another process that is preparing this model.")
        lock.acquire()
    try:
        yield store
    finally:
        lock.release()
