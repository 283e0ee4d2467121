import pytest

from hutch.backends.kubernetes import KubernetesBackend
from hutch.errors import StartError
from tests.cluster import kubectl
from tests.kubernetes.enforcer import EGRESS, INGRESS, enforcing

HOLES = {
    "another pod reached it": EGRESS,
    "it reached another pod": ["-A OUTPUT -d 10.244.0.0/16 -j ACCEPT", *INGRESS, *EGRESS],
    "it reached its node": ["-A OUTPUT -d 10.200.0.0/24 -j ACCEPT", *INGRESS, *EGRESS],
}


@pytest.mark.parametrize("hole", HOLES)
def test_a_policy_with_a_hole_is_refused(make_computer, namespace, hole):
    with enforcing(namespace, HOLES[hole]), pytest.raises(StartError, match=f"off: {hole}\\. Nothing"):
        make_computer(backend=KubernetesBackend(namespace=namespace, network_policy=True)).start()


def test_a_name_server_that_is_exempt_is_a_hole(make_computer, namespace):
    server = make_computer(network=True)
    server.python("import socket; door = socket.create_server(('', 53))")
    address = kubectl("get", "pods", "-n", namespace, "-o", "jsonpath={.items[0].status.podIP}")
    template = {"spec": {"dnsPolicy": "None", "dnsConfig": {"nameservers": [address]}}}
    rules = [f"-A OUTPUT -d {address} -j ACCEPT", *INGRESS, *EGRESS]
    with enforcing(namespace, rules), pytest.raises(StartError, match=r"off: it reached DNS\. Nothing"):
        make_computer(
            backend=KubernetesBackend(namespace=namespace, network_policy=True, pod_template=template)
        ).start()
