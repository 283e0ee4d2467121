"""Where and how a cluster runs computers, as arguments or as a file."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hutch.backends.container import DEFAULT_IMAGE
from hutch.errors import OptionError
from hutch.home import config_dir
from hutch.options import Options

VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Settings:
    namespace: str | None = None
    context: str | None = None
    image: str = DEFAULT_IMAGE
    """A computer's own `image` wins over this, as its `runtime` does over `runtime_class`."""
    runtime_class: str | None = None
    pull_secrets: Sequence[str] = ()
    requests: Mapping[str, str | float] = field(default_factory=dict)
    limits: Mapping[str, str | float] = field(default_factory=dict)
    """Of other resources than memory and processors, which are a computer's `memory` and `cpus`."""
    gpus: int = 0
    node_selector: Mapping[str, str] = field(default_factory=dict)
    pod_template: Mapping[str, Any] = field(default_factory=dict)
    network_policy: bool = False
    """Turns the network off with a NetworkPolicy that is proved for each pod, so that no container needs privileges."""
    queue_timeout: float = 5.0
    """Seconds for which a pod may wait for a node or for quota."""
    start_timeout: float = 300.0
    """Seconds for the whole start, with pulling the image and installing requirements."""

    def __post_init__(self) -> None:
        for name, (wanted, is_right) in _SHAPES.items():
            if not is_right(value := getattr(self, name)):
                raise OptionError(f"{name} must be {wanted}, not {repr(value)[:80]}.")
        if self.limits.keys() & {"memory", "cpu"}:
            raise OptionError("Limit memory and processors with the computer's own options, memory and cpus.")
        for key in ("hostNetwork", "hostPID", "shareProcessNamespace"):
            if self.pod_template.get("spec", {}).get(key):
                raise OptionError(f"pod_template cannot set {key}: a computer needs that namespace to itself.")

    def seals(self, options: Options) -> bool:
        """Whether an init container takes this computer's interfaces down."""
        return options.network is not True and not self.network_policy

    def proves(self, options: Options) -> bool:
        """Whether a policy stands in for that."""
        return options.network is not True and self.network_policy


def _is_word(value: object) -> bool:
    return isinstance(value, str) and len(value.split()) == 1 and value.isprintable()


def _is_table(value: object, kinds: Any) -> bool:
    return isinstance(value, Mapping) and all(_is_word(key) and isinstance(value[key], kinds) for key in value)


_NAME = "a name", lambda value: value is None or _is_word(value)
_AMOUNTS = 'a mapping such as {"ephemeral-storage": "2Gi"}', lambda value: _is_table(value, str | int | float)
_SECONDS = "a number of seconds, up to a day", lambda value: type(value) in (int, float) and 0 < value <= 86400
_SHAPES: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "namespace": _NAME,
    "context": ("text", lambda value: value is None or (isinstance(value, str) and value.isprintable())),
    "image": ("an image's name", _is_word),
    "runtime_class": _NAME,
    "pull_secrets": ("a list of names", lambda value: isinstance(value, list | tuple) and all(map(_is_word, value))),
    "requests": _AMOUNTS,
    "limits": _AMOUNTS,
    "gpus": ("a whole number", lambda value: type(value) is int and value >= 0),
    "node_selector": ("a mapping of labels to text", lambda value: _is_table(value, str)),
    "pod_template": (
        "a mapping with the keys metadata and spec",
        lambda value: _is_table(value, Mapping) and value.keys() <= {"metadata", "spec"},
    ),
    "network_policy": ("true or false", lambda value: isinstance(value, bool)),
    "queue_timeout": _SECONDS,
    "start_timeout": _SECONDS,
}


def path() -> Path:
    chosen = os.environ.get("HUTCH_KUBERNETES")
    return Path(chosen).expanduser() if chosen else config_dir() / "kubernetes.yaml"


def load() -> dict[str, Any]:
    """The checked settings in the user's file. Only a file that HUTCH_KUBERNETES names has to exist."""
    if not (path().exists() or os.environ.get("HUTCH_KUBERNETES")):
        return {}
    import yaml

    try:
        table = yaml.safe_load(path().read_bytes()) or {}
        if not isinstance(table, dict):
            raise ValueError("it must hold a mapping, such as `namespace: agents`.")
        values = {str(key).lower().replace("-", "_"): value for key, value in table.items() if value is not None}
        if (version := values.pop("version", VERSION)) != VERSION:
            raise ValueError(f"version {version!r} is unknown; this hutch reads version {VERSION}.")
        if unknown := sorted(values.keys() - _SHAPES.keys()):
            raise ValueError(f"{unknown[0]} is not a setting. The settings are: {', '.join(_SHAPES)}.")
        Settings(**values)
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise OptionError(f"{path()}: {getattr(error, 'strerror', None) or ' '.join(str(error).split())}") from None
    return values
