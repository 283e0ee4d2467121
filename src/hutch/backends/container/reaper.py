"""Removes a container, its volume, its socket and its snapshots, even if their owner is killed.

A container normally removes itself when its stream ends. That is not enough: the client can die between creating and
starting it, a guest that was taken over need not exit, and a volume or an image never goes by itself.
"""

import os
import subprocess
from contextlib import suppress

from hutch.backends.container.engine import Engine

_PATIENCE = 30.0
_SCRIPT = """
engine=$1 label=$2 volume=$3 clients=$4 socket=$5
images=
shift 5
sweep() { for id in $("$engine" ps --all --quiet --filter "label=$label"); do "$engine" rm -fv "$@" "$id"; done; }
while read -r image && [ -n "$image" ]; do images="$images $image"; done
sweep "$@"
cat "/dev/fd/$clients"
sweep "$@"
rm -f "$socket"
for try in 1 2 3 4 5 6 7 8 9; do  # the engine may still be removing the container
    [ -n "$volume" ] && ! "$engine" volume rm "$volume" && "$engine" volume inspect "$volume" || break
    sleep 1
done
for image in $images; do "$engine" rmi "$image"; done
"""


class Reaper:
    """A shell that waits for two pipes to close: first the owner's, then the one that the engine's clients hold."""

    def __init__(self, engine: Engine, token: str, volume: str, socket: str) -> None:
        self.label = f"hutch.sandbox={token}"
        """Marks the container. Its name would not do, since that may turn out to be someone else's."""
        self._has_more = bool(volume)
        waited_for, self.hold = os.pipe()
        """Each client that may yet create something is given this descriptor."""
        arguments = [engine.path, self.label, volume, str(waited_for), socket, *engine.kill_flags]
        try:
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "hutch-reaper", *arguments],
                stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, bufsize=0,
                env=engine.env, cwd="/", pass_fds=[waited_for], start_new_session=True,
            )  # fmt: skip
        except OSError:
            os.close(self.hold)
            raise
        finally:
            os.close(waited_for)

    def adopt(self, image: str) -> None:
        """The engine keeps an image that a container uses, so of those who adopt one, the last removes it."""
        assert self._process.stdin
        self._process.stdin.write(f"{image}\n".encode())
        self._has_more = True

    def finish(self, container_is_gone: bool) -> None:
        assert self._process.stdin
        if self._process.stdin.closed:
            return
        if container_is_gone and not self._has_more:
            self._process.kill()
        with suppress(BrokenPipeError):
            self._process.stdin.write(b"\n")  # a fork of the owner may be holding the pipe open
        self._process.stdin.close()
        os.close(self.hold)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_PATIENCE)
