"""Facts about the machine, read from the kernel: the programs that would report them are often not installed."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hutch.computer import Computer

ABOUT_HARDWARE = re.compile(r"(?i)\b([cg]pus?|processors?|cores|ram|graphics|video card|hardware|specs)\b")
_DEVICES = "/sys/bus/pci/devices"
_DISPLAY_CLASS = "0x03"
_NAME_LISTS = ("/usr/share/misc/pci.ids", "/usr/share/hwdata/pci.ids")
_VENDORS = {"10de": "NVIDIA", "1002": "AMD", "8086": "Intel"}


def facts(computer: Computer, request: str) -> str:
    """A sentence on the processor, the memory and the graphics devices, if the request is about hardware."""
    if not ABOUT_HARDWARE.search(request):
        return ""
    processors = re.findall(r"model name\s*: (.*)", _text(computer, "/proc/cpuinfo"))
    memory = re.findall(r"MemTotal:\s*(\d+)", _text(computer, "/proc/meminfo"))
    parts = [f"{name} processor with {processors.count(name)} logical cores" for name in dict.fromkeys(processors)]
    parts += [f"{int(size) / 2**20:.1f} GiB of memory" for size in memory]
    parts += _graphics(computer)
    subject = "This machine" if is_the_users(computer) else "The sandbox's machine, which may not be the user's,"
    return f"{subject} has: {', '.join(parts)}." if parts else ""


def is_the_users(computer: Computer) -> bool:
    """A container may be in a virtual machine or on a server, and a pod is."""
    return computer.info.backend in ("local", "host")


def _graphics(computer: Computer) -> list[str]:
    try:
        devices = [f"{_DEVICES}/{entry.name}" for entry in computer.files.list(_DEVICES)]
    except OSError:
        return []
    displays = [path for path in devices if _text(computer, f"{path}/class").startswith(_DISPLAY_CLASS)]
    return [f"GPU {_name(computer, path)}" for path in displays] or ["no GPU on the PCI bus"]


def _name(computer: Computer, path: str) -> str:
    vendor, device = (_text(computer, f"{path}/{part}").removeprefix("0x") for part in ("vendor", "device"))
    names = "".join(_text(computer, file) for file in _NAME_LISTS)
    listed = re.search(rf"(?m)^{re.escape(vendor)}  (.*)\n(?:[\t#].*\n)*?\t{re.escape(device)}  (.*)", names)
    return " ".join(listed.groups()) if listed else f"{_VENDORS.get(vendor, 'PCI')} device {vendor}:{device}"


def _text(computer: Computer, path: str) -> str:
    try:
        return computer.files.read(path).decode(errors="replace").strip()
    except OSError:
        return ""
