"""Hosts and addresses in one spelling each, so that a rule cannot be dodged by writing them another way."""

import re
import socket
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from typing import NamedTuple

Address = IPv4Address | IPv6Address

_AUTHORITY = re.compile(r"(\[[^\]]*\]|[^:]*)(?::([0-9]{1,5}))?")
_NAME = re.compile(r"([a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z0-9_][a-z0-9_-]{0,62}")
_ENDS_IN_NUMBER = re.compile(r"(^|\.)([0-9]+|0x[0-9a-f]*)$")
_LONGEST_NAME = 253

_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
# Older Pythons call the first global. The second is Azure's host agent, a metadata service at a public address.
_NOT_PUBLIC = (IPv4Network("192.0.0.0/24"), IPv4Network("168.63.129.16/32"))


class Destination(NamedTuple):
    """A canonical host and a port."""

    host: str
    port: int

    def __str__(self) -> str:
        return join_authority(self.host, self.port)


def split_authority(text: str) -> tuple[str, int | None]:
    """Splits `host`, `host:port` or `[v6]:port`. Raises ValueError."""
    match = _AUTHORITY.fullmatch(text)
    if not match or (match[2] and not 0 < int(match[2]) < 65536):
        raise ValueError("its port is not a number from 1 to 65535")
    return match[1], int(match[2]) if match[2] else None


def join_authority(host: str, port: int | None) -> str:
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


@lru_cache
def canonical_host(text: str) -> str:
    """A name in lower-case ASCII with no final dot, or an address in its usual form. Raises ValueError."""
    try:
        if len(text) > _LONGEST_NAME + 1 or "%" in text:
            raise ValueError
        if text.startswith("[") and text.endswith("]"):
            address = IPv6Address(text[1:-1])
            return str(address.ipv4_mapped or address)
        name = (text if text.isascii() else text.encode("idna").decode()).lower().removesuffix(".")
        if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
            raise ValueError
        # Resolvers read 127.1, 0x7f.0.0.1 and 2130706433 as addresses.
        return socket.inet_ntoa(socket.inet_aton(name)) if _ENDS_IN_NUMBER.search(name) else name
    except (ValueError, OSError):
        raise ValueError("it is not a host name or an address") from None


@lru_cache
def literal(host: str) -> Address | None:
    """The address that a canonical host spells, unless it is a name."""
    return ip_address(host) if ":" in host or _ENDS_IN_NUMBER.search(host) else None


def is_loopback(host: str) -> bool:
    address = literal(host)
    return address.is_loopback or address.is_unspecified if address else host == "localhost"


def is_public(address: Address) -> bool:
    """Whether the address is on the internet at large, also when it is an IPv4 address carried in an IPv6 one."""
    if isinstance(address := unwrapped(address), IPv6Address):
        return address in _GLOBAL_UNICAST and address.is_global
    return address.is_global and not address.is_multicast and not any(address in block for block in _NOT_PUBLIC)


def unwrapped(address: Address) -> Address:
    """The IPv4 address that an IPv6 address leads to, if it carries one."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def resolve(host: str) -> list[Address]:
    """The addresses of a canonical host, in the order to try them. Raises OSError."""
    if address := literal(host):
        return [address]
    answers = socket.getaddrinfo(host.encode(), None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(ip_address(answer[4][0]) for answer in answers))
