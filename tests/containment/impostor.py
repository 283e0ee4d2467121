"""A guest that has been taken over. It greets the host, and answers one operation with the attack named in argv."""

import contextlib
import marshal
import os
import random
import sys
import time

from hutch.guest import wire

FULL = bytes(wire.MAX_PAYLOAD)
FILE, FOLDER, LINK = 0o100644, 0o40755, 0o120777


def send(kind, channel, payload=b""):
    sys.stdout.buffer.write(wire.frame(kind, channel, payload))
    sys.stdout.buffer.flush()


def frames():
    decoder = wire.Decoder(wire.MAX_REQUEST)
    while data := sys.stdin.buffer.read1(1 << 20):
        yield from decoder.feed(data)


def endlessly(kind, channel, payload):
    """Keeps within its credit, so that only its endlessness gives it away."""
    credit = wire.WINDOW
    while True:
        while credit > 0:
            send(kind, channel, payload)
            credit -= len(payload) + wire.FRAME_COST
        if (answer := next(incoming))[0] == wire.CREDIT:
            credit += wire.unpack(int, answer[2])


def flood(kind, channel, payload):
    while True:
        send(kind, channel, payload)


def drip(channel):
    while True:
        send(wire.DATA, channel, b"x")
        time.sleep(0.05)


def connections(channel):
    send(wire.DATA, channel, wire.pack(1))
    for kind, number, _ in incoming:
        if kind == wire.CALL:
            send(wire.DATA, number, wire.pack(31280))


def tree(channel, *entries):
    for path, mode, target in (("", FOLDER, ""), *entries):
        send(wire.ENTRY, channel, wire.pack((path, mode, 0, target)))
    send(wire.DONE, channel)


def noise(channel, seed):
    chance = random.Random(seed)
    values = [0, 1, -1, 6, 2**62, -(2**63), "", "a", "..", "\0", "ENOENT", b"\xff", [], ["a"], [[("a", b"")]], FILE]
    for _ in range(chance.randint(0, 3)):
        payload = wire.pack(tuple(chance.choices(values, k=chance.randint(0, 4))))
        send(chance.choice([*range(13), wire.DONE, wire.FAIL]), channel, payload)


ATTACKS = {
    "oversized": lambda channel: send(wire.DATA, channel, FULL + b"x"),
    "unknown kind": lambda channel: send(200, channel),
    "request": lambda channel: send(wire.CALL, channel, marshal.dumps(("files.read", {}))),
    "unrequested": lambda channel: send(wire.DATA, channel + 100, b"x"),
    "malformed": lambda channel: send(wire.DONE, channel, b"\xff" * 21),
    "malformed failure": lambda channel: send(wire.FAIL, channel, b"\xff"),
    "false credit": lambda channel: send(wire.CREDIT, channel, wire.pack(2**40)),
    "endless reply": lambda channel: endlessly(wire.PART, channel, FULL),
    "endless output": lambda channel: endlessly(wire.DATA, channel, FULL),
    "endless nothing": lambda channel: endlessly(wire.DATA, channel, b""),
    "flood": lambda channel: flood(wire.DATA, channel, FULL),
    "drip": drip,
    "drip into a file": lambda channel: (send(wire.ENTRY, channel, wire.pack(("", FILE, 0, ""))), drip(channel)),
    "silence": lambda channel: None,
    "half a frame": lambda channel: os.write(1, wire.frame(wire.DONE, channel, b"abc")[:-1]),
    "climb": lambda channel: tree(channel, ("../escaped", FILE, "")),
    "absolute": lambda channel: tree(channel, (f"{sys.argv[2]}/escaped", FILE, "")),
    "link": lambda channel: tree(channel, ("out", LINK, sys.argv[2]), ("out/escaped", FILE, "")),
    "setuid": lambda channel: tree(channel, ("program", FILE | 0o6111, "")),
    "connections": connections,
}

if __name__ == "__main__":
    marshal.load(sys.stdin.buffer)
    send(wire.DONE, wire.GREETING, wire.pack(("/", "/bin/sh")))
    incoming = frames()
    with contextlib.suppress(OSError, StopIteration):
        _, number, _ = next(incoming)
        if sys.argv[1] == "noise":
            noise(number, sys.argv[2])
        else:
            ATTACKS[sys.argv[1]](number)
            list(incoming)
    os._exit(0)
