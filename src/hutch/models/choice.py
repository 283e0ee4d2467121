"""From a model's name, or from none, to a model."""

import os
from urllib.parse import urlsplit

from hutch.errors import OptionError
from hutch.models.interface import Model, OnDownload, OnText, ignore

PROVIDERS = ("openai", "anthropic", "ollama", "local")
DEFAULTS = {"ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-6", "OPENAI_API_KEY": "openai:gpt-6.2-sol"}
EMBEDDED = "Qwen/Qwen3-4B-GGUF"
EMBEDDED_FALLBACK = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def load_model(
    name: str | None = None,
    base_url: str | None = None,
    on_notice: OnText | None = None,
    on_download: OnDownload | None = None,
) -> Model:
    """The model called `PROVIDER:NAME`. With no name: a provider's whose key is set, else the embedded one."""
    notify = on_notice or ignore
    if base_url is not None:
        _check_url(base_url := base_url.strip().rstrip("/").removesuffix("/chat/completions"))
    elif name is None:
        name, reason = default_model()
        notify(reason)
    provider, model = _split(name or "", base_url)

    if provider == "local":
        from hutch.models import embedded, llama_server

        llama_server.check_library()  # before gigabytes are downloaded
        sources = [model] if model else [EMBEDDED, EMBEDDED_FALLBACK]
        return embedded.load(sources, notify, on_download or ignore)

    from hutch.models import providers

    connect = {"openai": providers.openai, "anthropic": providers.anthropic, "ollama": providers.ollama}[provider]
    return connect(model, base_url)


def default_model() -> tuple[str, str]:
    """The name of the model to use when none is given, and a sentence that says why."""
    for variable, name in DEFAULTS.items():
        if os.environ.get(variable, "").strip():
            return name, f"Using {name}, since {variable} is set."
    return "local", f"Using the embedded model, {EMBEDDED}, since neither {' nor '.join(DEFAULTS)} is set."


def _split(name: str, base_url: str | None) -> tuple[str, str]:
    prefix, _, rest = name.strip().partition(":")
    provider, model = prefix.lower(), rest.strip()
    if provider not in PROVIDERS:
        if base_url is None:
            raise OptionError(
                f"Unknown model {name!r}: write openai:NAME, anthropic:NAME, ollama:NAME, local or local:REPO_OR_PATH."
            )
        provider, model = "openai", name.strip()
    if provider == "local" and base_url is not None:
        raise OptionError("The embedded model takes no base URL. For a model on a server, write openai:NAME.")
    if provider != "local" and not model:
        raise OptionError(f"The model's name is missing: write {provider}:NAME.")
    return provider, model


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid:
        raise OptionError(f"The base URL {url!r} is malformed: write one such as http://localhost:8000/v1.")
