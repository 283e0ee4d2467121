import pytest

from hutch.backends.kubernetes import KubernetesBackend
from hutch.errors import StartError
from tests.cluster import kubectl
from tests.kubernetes.enforcer import EGRESS, INGRESS, enforcing


@pytest.fixture
def backend_options(namespace):
    kubectl("label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted")
    return {"backend": KubernetesBackend(namespace=namespace, network_policy=True)}


def test_a_policy_that_is_only_accepted_is_refused(make_computer, objects):
    with pytest.raises(StartError, match=r"does not enforce.*it reached another pod and it reached its node"):
        make_computer().start()
    assert objects("jobs") == []


def test_a_policy_that_is_enforced_serves_a_restricted_namespace(make_computer, namespace, objects):
    with enforcing(namespace, INGRESS + EGRESS):
        pc = make_computer().start()
    assert pc.shell("cat /sys/class/net/eth0/operstate").stdout == "up\n"
    assert pc.python("import socket; socket.create_server(('', 31279))").ok  # the probe's door is shut
    assert len(objects("jobs")) == 1


def test_another_policy_that_allows_something_is_named(make_computer, namespace):
    for name, selector in {"a-database": {"matchLabels": {"app": "db"}}, "dns": {}}.items():
        spec = {"podSelector": selector, "egress": [{"ports": [{"port": 53, "protocol": "UDP"}]}]}
        body = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}
        kubectl("create", "-n", namespace, "--filename=-", body=body)
    with pytest.raises(StartError, match="The NetworkPolicy dns allows some traffic"):
        make_computer().start()
