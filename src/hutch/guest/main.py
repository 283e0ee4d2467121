"""Sets the sandbox up as the bundle says, and serves the host's operations until the stream ends."""

from __future__ import annotations

import os

from . import call, loop, processes, tree, wire
from .channel import Stream, describe, take_standard_streams
from .shell import Shell

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .channel import Channel, Operation
    from .interpreter import Interpreter


class Guest:
    """Finds operations by names such as `files.read`. A part is loaded when it is first asked for."""

    def __init__(self, bundle: dict[str, Any], private: str) -> None:
        setup = bundle["setup"]
        self._bundle = bundle
        self._private = private
        self._cwd = setup["cwd"]
        self._can_lose_folder = bool(setup["container"]) and os.getuid() == 0  # elsewhere it cannot be removed
        self._env = {**(os.environ if setup["inherit_env"] else {}), **setup["env"]}
        self._shell = Shell(private, self._cwd, self._env)
        self._parts: dict[str, Any] = {"guest": self, "shell": self._shell}

    def find(self, name: str) -> Operation:
        if self._can_lose_folder:
            self._keep_folder()
        part, _, operation = name.partition(".")
        found: Operation = getattr(self._part(part), operation)
        return found

    def _keep_folder(self) -> None:
        try:
            os.mkdir(self._cwd)
        except OSError:
            pass

    def _part(self, name: str) -> Any:
        if name not in self._parts:
            module = __import__(f"{__package__}.{name}", fromlist=["_"])
            if name == "interpreter":
                self._parts[name] = module.Interpreter(self._private, self._cwd, self._env, self._bundle)
            elif name == "jobs":
                self._parts[name] = module.Jobs(self._shell)
            elif name == "marks":
                interpreter: Interpreter = self._part("interpreter")
                self._parts[name] = module.Marks(self._shell, interpreter, self._cwd)
            else:
                self._parts[name] = module
        return self._parts[name]

    async def greet(self, channel: Channel) -> object:
        return self._env.get("HOME", "/"), self._shell.path

    async def exec(
        self, channel: Channel, argv: list[str], cwd: str, env: dict[str, str], user: str = "", **rest: Any
    ) -> object:
        account = self._part("users").Account(user) if user else None
        env = {**self._env, "PWD": cwd, **(account.variables if account else {}), **env}
        return await call.execute(channel, argv, cwd, env, account, **rest)

    async def end_leftovers(self, channel: Channel, number: int) -> None:
        root, interpreter = await call.end_leftovers(number), self._parts.get("interpreter")
        if root and interpreter and root is interpreter.child:
            await interpreter.reap()


def _furnish(setup: dict[str, Any]) -> None:
    for path in setup["folders"]:
        os.makedirs(path, exist_ok=True)
    for path, (mode, content) in setup["files"].items():
        os.makedirs(os.path.dirname(path), exist_ok=True)
        tree.write_file(path, content, mode)
    for path, target in setup["links"].items():
        os.symlink(target, path)


def _make_private_folder() -> str:
    """Every call passes through it, so it should be in memory."""
    path = f"{'/dev/shm' if os.access('/dev/shm', os.W_OK) else '/tmp'}/.hutch-{os.urandom(6).hex()}"
    os.mkdir(path, 0o700)
    return path


def main(bundle: dict[str, Any]) -> None:
    setup = bundle["setup"]
    try:
        if setup["confinement"]:
            from . import confine

            confine.confine(setup["confinement"])
        if setup["container"]:
            from . import container

            container.prepare(**setup["container"])
        if setup["pod"]:
            from . import pod

            pod.prepare(**setup["pod"])
        _furnish(setup)
        os.chdir("/")
        private = setup["private"] or _make_private_folder()
    except Exception as error:
        os.write(1, wire.frame(wire.FAIL, wire.GREETING, describe(error)))
        os._exit(1)
    guest = Guest(bundle, private)
    ends = take_standard_streams()
    try:
        processes.reap_from_now_on()
        if setup["pod"]:
            pod.Pod(guest).serve(*ends)
        shortcut = setup["shortcut"] and container.connect(setup["shortcut"])
        stream = Stream(*ends)
        loop.start(stream.answer(wire.GREETING, guest.greet, {}))
        stream.flush()
        if shortcut and container.is_taken(shortcut, ends[0]):
            stream = Stream(shortcut.fileno(), shortcut.fileno())
        stream.serve(guest.find)
        loop.run(stream.flush)
    except SystemExit:
        pass
    finally:
        if os.getpid() != 1:
            processes.kill_everything()
            tree.remove(private)
    os._exit(0)
