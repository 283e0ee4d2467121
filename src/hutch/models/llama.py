"""The life of the embedded model's process, and the prompt that it keeps from one run of hutch to the next."""

import contextlib
import hashlib
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import weakref
from pathlib import Path

import httpx2

from hutch import home
from hutch.errors import ModelError

CONTEXT = 16384  # llama.cpp lowers this to what the model was trained for.
URL = "http://localhost"  # Only a name for the socket.


class Server:
    """llama.cpp serving one file. It ends with the last reference to it, or with this process."""

    def __init__(self, file: Path) -> None:
        folder = Path(tempfile.mkdtemp(prefix="hutch-model-"))
        self.socket = str(folder / "llama.sock")
        self.key = secrets.token_urlsafe()
        self._log = folder / "log"
        identity = ascii((file, file.stat().st_mtime_ns)).encode()
        self._prompt = home.cache_dir("prompts") / f"{hashlib.sha256(identity).hexdigest()[:16]}.bin"
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hutch.models.llama_server"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                # Threads that spin while they wait hold up the others as soon as anything else needs a core.
                env={"GOMP_SPINCOUNT": "3000", **os.environ},
                start_new_session=True,  # Ctrl-C ends the request, not the model.
            )
        stop = weakref.finalize(self, _stop, self._process, folder)
        try:
            self._start(file)
            if self._prompt.exists():
                self._slot("restore", self._prompt)
        except BaseException:
            stop()
            raise

    def keep_prompt(self) -> None:
        """Save what the model has just read, so that the next process does not read the same opening again."""
        draft = self._prompt.with_suffix(f".{os.getpid()}")
        try:
            if self._slot("save", draft):
                draft.replace(self._prompt)
        finally:
            draft.unlink(missing_ok=True)

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def last_words(self) -> str:
        errors = [line for line in self._log.read_text(errors="replace").splitlines() if "error" in line.lower()]
        return errors[0].strip() if errors else f"its process ended with status {self._process.wait()}"

    def _start(self, file: Path) -> None:
        assert self._process.stdin and self._process.stdout
        orders = {"model": file, "socket": self.socket, "key": self.key, "prompts": self._prompt.parent}
        self._process.stdin.write(json.dumps({**orders, "context": CONTEXT}, default=str).encode() + b"\n")
        self._process.stdin.flush()
        if b"ready\n" not in self._process.stdout:
            raise ModelError(f"The embedded model cannot load {file}: {self.last_words()}.")

    def _slot(self, action: str, file: Path) -> bool:
        """A failure costs only time: llama.cpp checks the file's version and shape, and else reads the prompt anew."""
        transport = httpx2.HTTPTransport(uds=self.socket)
        with contextlib.suppress(httpx2.HTTPError), httpx2.Client(transport=transport, timeout=60) as session:
            url, headers = f"{URL}/slots/0?action={action}", {"Authorization": f"Bearer {self.key}"}
            return session.post(url, json={"filename": file.name}, headers=headers).is_success
        return False


def _stop(process: subprocess.Popen[bytes], folder: Path) -> None:
    with process:
        process.kill()
    shutil.rmtree(folder, ignore_errors=True)
