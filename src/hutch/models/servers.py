"""What a model server says of itself, which the OpenAI API has no way to ask."""

from typing import Any
from urllib.parse import urlsplit

import httpx2

from hutch.models.interface import Capabilities
from hutch.network.addresses import canonical_host, is_loopback, join_authority

_NO_ANSWER = (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError)


def ask_llama_cpp(url: str, key: str, transport: httpx2.BaseTransport | None = None) -> Capabilities | None:
    """The capabilities of a llama.cpp server, or None if this is not one.

    It has to be asked, since it drops `tools` without a word when the model's chat template has no place for them.
    """
    try:
        with _session(url, key, transport) as session:
            properties = _json(session.get("/props"))
        return Capabilities(
            tools=bool(properties["chat_template_caps"]["supports_tools"]),
            images=bool(properties["modalities"]["vision"]),
            grammar=True,
            context=int(properties["default_generation_settings"]["n_ctx"]),
            local=is_local(url),
        )
    except _NO_ANSWER:
        return None


def ask_ollama(url: str, key: str, model: str) -> Capabilities | None:
    """The capabilities of a model on an Ollama server, or None if it does not say.

    Ollama drops what does not fit its context without a word, and settles that size only when it loads the model.
    """
    try:
        with _session(url, key) as session:
            _json(session.get("/api/version"))
            card = _json(session.post("/api/show", json={"model": model}))
            session.post("/api/generate", json={"model": model}, timeout=300)  # With no prompt, this only loads it.
            loaded = _json(session.get("/api/ps"))["models"]
        sizes = (entry.get("context_length") for entry in loaded if entry["name"] in (model, f"{model}:latest"))
        return Capabilities(
            tools="tools" in card["capabilities"],
            images="vision" in card["capabilities"],
            context=next(sizes, None),
            local=is_local(url) and not card.get("remote_host"),
        )
    except _NO_ANSWER:
        return None


def ollama_root(host: str) -> str:
    """The address that `OLLAMA_HOST` stands for: its scheme and port are optional."""
    host = host.strip()
    if not host or host.startswith(":"):
        host = f"127.0.0.1{host}"
    if "://" in host:
        return root(host)
    return f"http://{host}" if host.rpartition(":")[2].isdigit() else f"http://{host}:11434"


def root(url: str) -> str:
    return url.rstrip("/").removesuffix("/v1")


def is_local(url: str) -> bool:
    try:
        return is_loopback(canonical_host(join_authority(urlsplit(url).hostname or "", None)))
    except ValueError:
        return False


def _session(url: str, key: str, transport: httpx2.BaseTransport | None = None) -> httpx2.Client:
    if transport is None and is_local(url):
        transport = httpx2.HTTPTransport()  # Past any proxy in the environment.
    return httpx2.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, transport=transport, timeout=10)


def _json(response: httpx2.Response) -> Any:
    return response.raise_for_status().json()
