"""The system calls that a local sandbox may not make, as a classic BPF program.

Namespaces and dropped capabilities are the boundary. This filter closes the ways round them, and the parts of the
kernel that ordinary work never needs and exploits often do.
"""

import errno
import functools
import os
import struct

from hutch.errors import BackendUnavailable

# Each machine's AUDIT_ARCH value. The pairs of system call numbers below are in this order.
_MACHINES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

REFUSED: dict[str, tuple[int, int | None]] = {
    # Namespaces and mounts
    "unshare": (272, 97),
    "setns": (308, 268),
    "mount": (165, 40),
    "umount2": (166, 39),
    "pivot_root": (155, 41),
    "chroot": (161, 51),
    "open_tree": (428, 428),
    "move_mount": (429, 429),
    "fsopen": (430, 430),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fspick": (433, 433),
    "mount_setattr": (442, 442),
    "open_by_handle_at": (304, 265),
    # What namespaces do not divide
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    "syslog": (103, 116),
    # Large or race-prone kernel interfaces. io_uring would also make sockets behind this filter's back.
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "fanotify_init": (300, 262),
    "io_uring_setup": (425, 425),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "modify_ldt": (154, None),
    # The machine itself. These need a capability too.
    "init_module": (175, 105),
    "finit_module": (313, 273),
    "delete_module": (176, 106),
    "kexec_load": (246, 104),
    "kexec_file_load": (320, 294),
    "reboot": (169, 142),
    "swapon": (167, 224),
    "swapoff": (168, 225),
    "acct": (163, 89),
    "quotactl": (179, 60),
    "quotactl_fd": (443, 443),
    "iopl": (172, None),
    "ioperm": (173, None),
}
INSPECTED: dict[str, tuple[int, int | None]] = {
    "clone": (56, 220),
    "clone3": (435, 435),
    "ioctl": (16, 29),
    "socket": (41, 198),
    "socketpair": (53, 199),
    "sched_setaffinity": (203, 122),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "creat": (85, None),
    "open": (2, None),
    "openat": (257, 56),
    "openat2": (437, 437),
    "mknod": (133, None),
    "mknodat": (259, 33),
    "copy_file_range": (326, 285),
}
# Later calls are unknown to this table, so they look absent, and programs fall back as on an older kernel.
# That also covers the x32 ABI, whose numbers start at 2**30.
_LAST_KNOWN_CALL = 466

_NEW_NAMESPACES = 0x7E020000  # CLONE_NEW{NS,CGROUP,UTS,IPC,USER,PID,NET}
_SETUID_OR_SETGID = 0o6000
_TERMINAL_INJECTION = (0x5412, 0x541C)  # TIOCSTI, TIOCLINUX
# The socket families that are allowed, and their protocols. AF_VSOCK, for one, leads out of a network namespace.
_SOCKETS = {
    1: (0, 1),  # AF_UNIX
    2: (0, 1, 6, 17),  # AF_INET: the default, ICMP, TCP, UDP
    10: (0, 58, 6, 17),  # AF_INET6: the same
    16: (0, 4),  # AF_NETLINK: routes, socket lists
}

# Offsets in struct seccomp_data. Both machines are little-endian, so an argument's offset is that of its low half,
# which is all that the kernel reads of the arguments inspected here.
_NUMBER, _ARCH, _ARG0, _ARG1, _ARG2, _ARG3 = 0, 4, 16, 24, 32, 40
_MODE_ARGUMENT = {
    _ARG1: ("chmod", "fchmod", "creat", "mknod"),
    _ARG2: ("fchmodat", "fchmodat2", "open", "mknodat"),
    _ARG3: ("openat",),
}
_LOAD, _RETURN, _EQUALS, _EXCEEDS, _HAS_BITS = 0x20, 0x06, 0x15, 0x25, 0x45
_INSTRUCTION = struct.Struct("<HBBI")


@functools.cache
def program(
    pinned: bool = False, forbid_setuid: bool = False, overlaid: bool = False, machine: str = os.uname().machine
) -> bytes:
    """The filter.

    With `pinned`, the sandbox cannot leave the processors that it was started on. With `forbid_setuid`, it cannot give
    a file the setuid or setgid bit, which matters where its files reach the host as root's. With `overlaid`, programs
    must copy a file by reading it: `copy_file_range` stops at the length that an overlay remembers, and the host may
    have added to the file since.
    """
    if machine not in _MACHINES:
        raise BackendUnavailable(f"The local backend has no system call filter for {machine}. Use --backend docker.")
    column = list(_MACHINES).index(machine)
    allow, refuse, absent = _step(_RETURN, 0x7FFF0000), _fail(errno.EPERM), _fail(errno.ENOSYS)
    families = (
        _if(_EQUALS, family, _load(_ARG2) + _if_in(protocols, allow) + _fail(errno.EPROTONOSUPPORT))
        for family, protocols in _SOCKETS.items()
    )
    sockets = _load(_ARG0) + b"".join(families) + _fail(errno.EAFNOSUPPORT)
    verdicts = {
        "ioctl": _load(_ARG1) + _if_in(_TERMINAL_INJECTION, refuse) + allow,
        "clone": _load(_ARG0) + _if(_HAS_BITS, _NEW_NAMESPACES, refuse) + allow,
        "clone3": absent,  # Its flags are behind a pointer, out of a filter's sight; libc falls back to clone.
        "socket": sockets,
        "socketpair": sockets,
        "sched_setaffinity": refuse if pinned else allow,
        "copy_file_range": absent if overlaid else allow,
    }
    if forbid_setuid:
        verdicts["openat2"] = absent  # Its mode is behind a pointer.
        for offset, names in _MODE_ARGUMENT.items():
            verdicts |= dict.fromkeys(names, _load(offset) + _if(_HAS_BITS, _SETUID_OR_SETGID, refuse) + allow)
    numbers = {name: number for name, pair in (REFUSED | INSPECTED).items() if (number := pair[column]) is not None}
    native = (
        _load(_NUMBER)
        + _if(_EXCEEDS, _LAST_KNOWN_CALL, absent)
        + b"".join(_if(_EQUALS, numbers[name], verdict) for name, verdict in verdicts.items() if name in numbers)
        + _if_in(tuple(numbers[name] for name in REFUSED if name in numbers), refuse)
        + allow
    )
    kill_process = _step(_RETURN, 0x80000000)
    return _load(_ARCH) + _if(_EQUALS, _MACHINES[machine], native) + kill_process


def _step(code: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return _INSTRUCTION.pack(code, skip_if_true, skip_if_false, value)


def _load(offset: int) -> bytes:
    return _step(_LOAD, offset)


def _fail(code: int) -> bytes:
    return _step(_RETURN, 0x00050000 | code)


def _if(test: int, value: int, block: bytes) -> bytes:
    return _step(test, value, skip_if_false=len(block) // _INSTRUCTION.size) + block


def _if_in(values: tuple[int, ...], block: bytes) -> bytes:
    *others, last = values
    jumps = (_step(_EQUALS, value, skip_if_true=len(others) - index) for index, value in enumerate(others))
    return b"".join(jumps) + _if(_EQUALS, last, block)
