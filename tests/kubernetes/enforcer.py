"""Stands in for a network plug-in that enforces NetworkPolicy, with rules in the test cluster's own pods."""

import json
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.cluster import kubectl

# Each node is at .1 of its pods' range, and every plug-in lets its kubelet in.
INGRESS = ["-A INPUT -s 10.244.0.1/255.255.0.255 -j ACCEPT", "-A INPUT -j DROP"]
EGRESS = ["-A OUTPUT -j DROP"]
_ALWAYS = [
    *("-A INPUT -i lo -j ACCEPT", "-A OUTPUT -o lo -j ACCEPT"),
    *(f"-A {chain} -p tcp ! --syn -j ACCEPT" for chain in ("INPUT", "OUTPUT")),  # the rest of an allowed connection
]


@contextmanager
def enforcing(namespace, rules):
    """Gives these iptables rules to each pod that a policy selects, as soon as it has an address."""
    command = ["kubectl", "get", "pods", "-n", namespace, "--watch", r'--output=jsonpath={@}{"\n"}']

    def enforce(versions):
        done = set()
        for pod in map(json.loads, versions):
            uid, labels = pod["metadata"]["uid"], pod["metadata"]["labels"]
            if pod["status"].get("podIP") and uid not in done:
                done.add(uid)
                policies = json.loads(kubectl("get", "networkpolicies", "-n", namespace, "-o", "json"))["items"]
                if any(
                    each["spec"]["podSelector"].get("matchLabels", {}).items() <= labels.items() for each in policies
                ):
                    table = "\n".join(["*filter", *_ALWAYS, *rules, "COMMIT\n"])
                    subprocess.run(["nsenter", f"--net={_network_of(uid)}", "iptables-restore"], input=table, text=True)

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as watcher:
        thread = threading.Thread(target=enforce, args=[watcher.stdout])
        thread.start()
        try:
            yield
        finally:
            watcher.kill()
            thread.join()


def _network_of(uid):
    """That of the pod's pause process, which lasts as long as the pod."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "comm").read_text() == "catatonit\n" and f"/pod{uid}/" in (process / "cgroup").read_text():
                return process / "ns/net"
    raise AssertionError(f"the pod {uid} has no process")
