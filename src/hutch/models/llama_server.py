"""The embedded model's process: llama.cpp on a Unix socket, for as long as standard input stays open.

A process of its own keeps llama.cpp's logs, signals and crashes away from the conversation.
"""

import json
import os
import shutil
import subprocess
import sys

from hutch.errors import ModelError


def check_library() -> None:
    """Raise unless llama.cpp loads on this machine."""
    trial = subprocess.run([sys.executable, "-P", "-c", "import xllamacpp"], capture_output=True, errors="replace")
    if "libgomp" in trial.stderr:
        raise ModelError("The embedded model needs the system's libgomp: apt install libgomp1, or dnf install libgomp.")
    if trial.returncode:
        cause = trial.stderr.strip().rpartition("\n")[2] or f"status {trial.returncode}"
        raise ModelError(f"The embedded model's library, xllamacpp, does not load here: {cause}")


def serve(model: str, socket: str, key: str, context: int, prompts: str) -> None:
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = model
    params.n_ctx = context
    params.cache_ram_mib = 2048  # Earlier prompts are kept here, so a side question does not cost the main one's cache.
    params.n_batch = 256  # A cancelled request is noticed between batches.
    params.default_template_kwargs = {"enable_thinking": "false"}  # On a CPU, thinking takes minutes a step.
    params.verbosity = 1
    params.warmup = False
    params.fit_params = False  # It would load the model twice.
    params.slot_save_path = prompts + os.sep

    params.hostnames = [socket]
    params.api_keys = [key]
    params.cors_origins = ""
    params.ui = False
    params.endpoint_slots = False

    _server = xllamacpp.Server(params)
    print("ready", flush=True)
    sys.stdin.read()
    shutil.rmtree(os.path.dirname(socket), ignore_errors=True)
    os._exit(0)  # An orderly exit would wait for a reply that nobody wants.


if __name__ == "__main__":
    serve(**json.loads(sys.stdin.readline()))
