"""A real `hutch serve`, in a process of its own."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import httpx2

from hutch.core import named

HUTCH = [sys.executable, "-m", "hutch"]
TOKEN = "a-token-for-tests"
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}


def events_of(reply):
    name = None
    for line in reply.iter_lines():
        field, _, value = line.partition(": ")
        if field == "event":
            name = value
        elif field == "data":
            yield name, json.loads(value)


class Server:
    """Leaving it as a context also ends the computers in its `home`."""

    def __init__(self, home, *flags, token=TOKEN, command=(*HUTCH, "serve", "--port", "0", "--backend", "local")):
        self.home = home
        self._log = Path(tempfile.mkstemp(dir=home, suffix=".log")[1])
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *map(str, flags)],
                env=os.environ | {"HUTCH_HOME": str(home), "HUTCH_TOKEN": token},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        while not (found := re.search(r"Serving on (\S+)\n", self.log)):
            try:
                self.process.wait(0.02)
            except subprocess.TimeoutExpired:
                continue
            raise AssertionError(self.log)
        self.url = found[1]
        self.http = httpx2.Client(base_url=self.url, headers=AUTHORIZATION, timeout=60, trust_env=False)
        self.http.get("/health")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        with mock.patch.dict(os.environ, HUTCH_HOME=str(self.home)):
            for computer in named.running():
                named.remove(computer.name)
        assert "Traceback" not in self.log, self.log

    @property
    def log(self):
        return self._log.read_text()

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(30)

    def create(self, **wishes):
        """A new computer's path."""
        reply = self.http.post("/v1/computers", json=wishes)
        assert reply.status_code == 201, reply.text
        return f"/v1/computers/{reply.json()['name']}"

    def shell(self, computer, command, **more):
        return self.http.post(f"{computer}/shell", json={"command": command, **more}).raise_for_status().json()

    def execute(self, conversation, code, executor="bash", **more):
        body = {"executor": executor, "code": code, **more}
        return self.http.post(f"/v1/conversations/{conversation}/execute", json=body)
