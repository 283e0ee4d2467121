"""The Linux system calls that `os` lacks, at least in Pythons built against an old C library, such as uv's."""

from __future__ import annotations

import _ctypes
import os
from struct import pack

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CLONE_NEWUSER = 0x10000000
_CLONE_NEWNS = 0x20000
_CLONE_VM = 0x100
_SIGKILL, _SIGCHLD = 9, 17
_AT_FDCWD, _AT_EMPTY_PATH, _AT_RECURSIVE = -100, 0x1000, 0x8000
# These have the same numbers on every architecture, and no wrapper in older C libraries.
_OPEN_TREE, _MOVE_MOUNT, _FSCONFIG, _FSPICK, _MOUNT_SETATTR = 428, 429, 431, 433, 442
_LANDLOCK_CREATE_RULESET, _LANDLOCK_ADD_RULE, _LANDLOCK_RESTRICT_SELF = 444, 445, 446
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN, _OPENAT2 = 424, 434, 437

# `ctypes` itself takes a tenth of a sandbox's whole start to import, and these few lines are all that is needed of it.
_raw: Any = _ctypes
_LIBC = _raw.dlopen(None)


def _c_type(base: Any, **attributes: object) -> Any:
    return type(base)(base.__name__, (base,), attributes)


_Char, _Int, _Long = (_c_type(_raw._SimpleCData, _type_=code) for code in "cil")
_Function = _c_type(_raw.CFuncPtr, _flags_=_raw.FUNCFLAG_CDECL | _raw.FUNCFLAG_USE_ERRNO, _restype_=_Int)


def _function(name: str) -> Any:
    return _Function(_raw.dlsym(_LIBC, name))


_syscall, _fflush = _function("syscall"), _function("fflush")


def _call(what: str, function: str, *arguments: object) -> int:
    result = _function(function)(*(_Long(each) if isinstance(each, int) else each for each in arguments))
    if result < 0:
        raise OSError(_raw.get_errno(), os.strerror(_raw.get_errno()), what)
    return int(result)


def flush_c_streams() -> None:
    _fflush(None)


def prctl(option: int, *values: int | bytes) -> None:
    _call(f"prctl {option}", "prctl", option, *(*values, 0, 0, 0, 0)[:4])


def open_process(pid: int) -> int:
    return _call(f"process {pid}", "syscall", _PIDFD_OPEN, pid, 0)


def signal_process(process: int, number: int) -> None:
    _call("signal", "syscall", _PIDFD_SEND_SIGNAL, process, int(number), 0, 0)


def open_without_links(path: str) -> int:
    no_symlinks = 4
    how = pack("3Q", os.O_PATH | os.O_CLOEXEC, 0, no_symlinks)
    return _call(path, "syscall", _OPENAT2, _AT_FDCWD, os.fsencode(path), how, len(how))


def memory_file() -> int:
    return _call("memory file", "memfd_create", b"hutch", 1)


def load_seccomp(program: bytes) -> None:
    instructions = (_Char * len(program)).from_buffer_copy(program)
    prctl(22, 2, pack("HP", len(program) // 8, _raw.addressof(instructions)))


def shut_out_host_sockets() -> None:
    """Has Landlock refuse Unix sockets made outside: abstract ones from Linux 6.12, and those with a path from 7.1."""
    version = _syscall(_LANDLOCK_CREATE_RULESET, None, _Long(0), 1)
    if version < 6:
        return
    refer, resolve_unix, abstract_scope = 1 << 13, 1 << 16, 1
    handled = refer | resolve_unix if version >= 9 else 0
    ruleset = _call("Landlock", "syscall", _LANDLOCK_CREATE_RULESET, pack("3Q", handled, 0, abstract_scope), 24, 0)
    if handled:  # a rule set about files forbids moves between folders unless it allows them
        root = os.open("/", os.O_PATH)
        _call("Landlock", "syscall", _LANDLOCK_ADD_RULE, ruleset, 1, pack("=Qi", refer, root), 0)
        os.close(root)
    _call("Landlock", "syscall", _LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def clear_capabilities() -> None:
    _call("capset", "capset", pack("Ii", 0x20080522, 0), bytes(24))


def mount_overlay(target: str, options: str) -> None:
    nosuid_nodev = 6
    _call("overlay", "mount", b"overlay", os.fsencode(target), b"overlay", nosuid_nodev, os.fsencode(options))


def detach(target: str) -> None:
    _call(target, "umount2", os.fsencode(target), 2)


def bind(source: str, target: str, id_map: int | None = None) -> None:
    """Mounts `source` at `target` too, with its owners translated by the user namespace `id_map` if there is one."""
    clone = 1 | os.O_CLOEXEC | _AT_RECURSIVE
    tree = _call(source, "syscall", _OPEN_TREE, _AT_FDCWD, os.fsencode(source), clone)
    try:
        if id_map is not None:
            attributes = pack("4Q", 0x100000, 0, 0, id_map)
            flags = _AT_EMPTY_PATH | _AT_RECURSIVE
            _call("id-mapped mount", "syscall", _MOUNT_SETATTR, tree, b"", flags, attributes, len(attributes))
        _call(target, "syscall", _MOVE_MOUNT, tree, b"", _AT_FDCWD, os.fsencode(target), 4)
    finally:
        os.close(tree)


def pick_filesystem(path: str) -> int:
    return _call("overlay", "syscall", _FSPICK, _AT_FDCWD, os.fsencode(path), 1)


def reconfigure(filesystem: int) -> None:
    """Changes nothing, but makes a picked file system drop every cached lookup that is not in use."""
    _syscall(_FSCONFIG, filesystem, 7, None, None, 0)


def new_user_namespace(uid_map: str, gid_map: str) -> int:
    """Only a process outside a namespace may write such maps, so a sleeping one is made to create it."""
    stack = (_Char * 16384)()
    flags = CLONE_NEWUSER | _CLONE_VM | _SIGCHLD
    pid = _call("user namespace", "clone", _function("pause"), _raw.addressof(stack) + len(stack), flags, 0)
    try:
        for name, text in (("uid_map", uid_map), ("gid_map", gid_map)):
            with open(f"/proc/{pid}/{name}", "wb", buffering=0) as file:
                file.write(text.encode())
        return os.open(f"/proc/{pid}/ns/user", os.O_RDONLY)
    finally:
        os.kill(pid, _SIGKILL)
        os.waitpid(pid, 0)


def enter_user_namespace(namespace: int) -> None:
    _call("user namespace", "setns", namespace, CLONE_NEWUSER)


def enter_mount_namespace(namespace: int) -> None:
    _call("mount namespace", "setns", namespace, _CLONE_NEWNS)
