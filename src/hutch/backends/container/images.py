"""The image that a computer starts from: pulled, built from a Dockerfile, or extended with requirements."""

import hashlib
import re
import tempfile
from contextlib import nullcontext
from pathlib import Path

from hutch.backends.container.engine import Engine
from hutch.backends.pip import stamps
from hutch.options import Options

_READS_CONTEXT = re.compile(rb"^\W*(?:COPY|ADD)\b|--mount", re.IGNORECASE | re.MULTILINE)
_BASE = re.compile(r"^\W*FROM\s+(?:--\S+\s+)*(\w\S*)", re.IGNORECASE | re.MULTILINE)
_CONTENT = "hutch.content"


def fetched(engine: Engine, image: str, options: Options) -> str:
    """The image's id, after a pull if the engine does not have it."""
    if found := engine.inspect("image", image):
        return found
    engine.setting()
    options.progress(f"Pulling {image}")
    failure = (
        f"The image {image} is not on this machine, and could not be pulled ({{}}).\n"
        f"Check its name, and that `{engine.name} pull {image}` works."
    )
    engine.follow(["pull", image], options.progress, failure)
    return engine.inspect("image", image) or image


def built(engine: Engine, dockerfile: Path, options: Options) -> str:
    """Builds unless the Dockerfile, its base images and the folder that it copies from are as they were last time."""
    recipe = dockerfile.read_bytes()
    context = dockerfile.parent if _READS_CONTEXT.search(recipe) else None
    files = list(context.rglob("*")) if context else []
    bases = _BASE.findall(recipe.decode(errors="replace"))
    ids = [engine.inspect("image", base) for base in dict.fromkeys(bases)]
    # A new folder or base moves the tag, so that older builds can be pruned. The engine's cache decides what reruns.
    image, content = f"hutch-build:{_digest(recipe, context)}", _digest(sorted(stamps(files)), ids)
    if engine.inspect("image", image, f'{{{{index .Config.Labels "{_CONTENT}"}}}}') != content:
        engine.setting()
        options.progress(f"Building {dockerfile}")
        failure = f"{dockerfile} could not be built: {{}}"
        with nullcontext(context) if context else tempfile.TemporaryDirectory() as folder:
            flags = ["--force-rm", f"--file={dockerfile}", f"--tag={image}", f"--label={_CONTENT}={content}"]
            engine.follow(["build", *flags, str(folder)], options.progress, failure)
    return image


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]
