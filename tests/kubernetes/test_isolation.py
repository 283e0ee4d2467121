import pytest

from hutch.backends.kubernetes import KubernetesBackend, manifest
from hutch.errors import StartError
from tests.cluster import kubectl
from tests.network.servers import Recorder, web_server

REACHES = """
import socket
def reaches(address):
    try:
        socket.create_connection((address, 8000), 2).close()
    except OSError:
        return False
    return True
"""


def listening(pc):
    pc.python(f"{REACHES}\nserver = socket.create_server(('', 8000))")
    return pc


def test_one_computer_cannot_reach_anothers_port(make_computer, namespace):
    """Those with a network show that the cluster would carry it."""
    closed, first, second = (listening(make_computer(network=network)) for network in (False, True, True))

    def reaches(source, target):
        pod = target.shell("hostname").stdout.strip()
        address = kubectl("get", "pod", pod, "-n", namespace, "-o", "jsonpath={.status.podIP}")
        return source.python(f"reaches({address!r})").value == "True"

    assert reaches(first, second)
    assert not reaches(first, closed) and not reaches(closed, first)
    assert closed.python("reaches('127.0.0.1')").value == "True"


def test_code_runs_restricted_and_a_namespace_that_forbids_the_seal_gets_no_open_pod(make_computer, namespace, objects):
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    with pytest.raises(StartError, match=r"(?s)violates PodSecurity.*network_policy: true"):
        make_computer().start()
    assert objects() == []
    pc = make_computer(network=True, memory="128m", cpus=2 / 3)
    status = pc.shell("cat /proc/self/status").stdout
    for line in ("Uid:\t1000\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert pc.shell("env | grep KUBERNETES; grep -az 'KUBERNETES.*=.' /proc/1/environ; ls /run/secrets").stdout == ""
    assert pc.shell("git init -q && git status -s && touch -d yesterday . ~").ok
    assert pc.info.limits.keys() == {"memory", "cpus", "scratch"}
    assert "memory limit of 128 MiB" in pc.python("held = b'x' * 2**28").notice


def test_a_pod_whose_network_stayed_up_runs_nothing(make_computer, namespace, monkeypatch):
    monkeypatch.setattr(manifest.pod, "SEAL", "pass")
    with pytest.raises(StartError, match="network is not off"):
        make_computer(backend=KubernetesBackend(namespace=namespace)).start()


def test_allowed_hosts_pass_from_one_client_to_the_next(make_computer):
    with web_server(Recorder) as site:
        fetch = f"curl -sS http://127.0.0.1:{site.port}"
        first = make_computer(name="web", network=[f"127.0.0.1:{site.port}"])
        assert first.shell(fetch).stdout == "hello"
        second = make_computer(name="web")
        assert second.shell(fetch).stdout == "hello"
        first.close()
        assert second.shell(fetch).stdout == "hello"
