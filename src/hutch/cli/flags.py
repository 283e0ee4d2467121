"""The flags that commands share. One that is left out is None, so that settings and defaults can fill it in."""

import os

from hutch.cli.syntax import Flag, UsageError, Words, switch

COMPUTER = (
    Flag("--name", "Use the lasting computer of this name, or make it.", "NAME", kind="computer"),
    Flag("-C --workdir", "The folder to work on; by default the current one.", "FOLDER", kind="folder"),
    Flag("--live", "Write to the folder at once, with nothing staged."),
    Flag("--read", "Show another path, read-only.", "PATH", many=True, kind="path"),
    Flag("--env", "Set a variable, or pass yours in.", "NAME[=VALUE]", many=True),
    Flag("--allow", "Let it reach a host, *.domain, or * (any public host).", "HOST", many=True),
    Flag("--hide", "Hide a path, as credentials are hidden.", "PATH", many=True, kind="path"),
    Flag("--reveal", "Show a path that would be hidden.", "PATH", many=True, kind="path"),
    Flag("--backend", "Where it runs: local, docker, podman or kubernetes.", "NAME", str.lower),
    switch("--host", "Run on your real machine, with no sandbox and nothing staged."),
    Flag("--image", "Run in a container of this image.", "IMAGE"),
    Flag("--dockerfile", "Run in a container built from this file.", "FILE", kind="path"),
    Flag("--runtime", "The container runtime, such as runsc.", "NAME"),
    Flag("--requirements", "Install these Python requirements first.", "FILE", kind="path"),
    Flag("--memory", "Limit on memory, such as 512m or 4g.", "SIZE"),
    Flag("--cpus", "Limit on processor cores.", "N", float),
    Flag("--processes", "Limit on processes.", "N", int),
    Flag("--scratch", "Limit on temporary files.", "SIZE"),
    Flag("--timeout", "Limit on each command.", "SECONDS", float),
    Flag("--idle-timeout", "How long a named computer lasts unused.", "SECONDS", float),
)

AGENT = (
    Flag("-m --model", "openai:NAME, anthropic:NAME, ollama:NAME or local[:REPO].", "MODEL"),
    Flag("--base-url", "The model's server, such as an OpenAI-compatible one.", "URL"),
    switch("-c --continue", "Go on with this folder's latest conversation.", key="resume"),
    switch("-y --yes", "Approve commands and apply changes. Opens no network."),
    Flag("--confirm --no-confirm", "Ask before each command, as --host always does."),
    Flag(
        "--review-output --no-review-output",
        "Check each result before the model gets it. On by default with --host and a remote model.",
    ),
    Flag("--off-prompt --no-off-prompt", "Keep output out of the conversation, in task memory."),
    Flag("--memory-model", "The model that answers questions about stored output.", "MODEL"),
    Flag("--max-steps", "Limit on model calls for each request.", "N", int),
    Flag("--max-tokens", "Limit on tokens for each request.", "N", int),
    Flag("--max-seconds", "Limit on time for each request.", "N", float),
)

# A command about an existing computer takes its name, or the folder in which it was last used.
NAME = Words("name", "NAME", kind="computer")
OR_FOLDER = Flag("-C --workdir", "With no NAME: this folder, not the current one.", "FOLDER", kind="folder")


def folder(workdir: str | None) -> str:
    """The folder that a command is about."""
    try:
        path = os.path.realpath(os.path.expanduser("." if workdir is None else workdir))
    except FileNotFoundError:
        raise UsageError("The current folder has been deleted.") from None
    if workdir == "" or not os.path.isdir(path):
        raise UsageError(f"There is no folder {workdir!r}.")
    return path
