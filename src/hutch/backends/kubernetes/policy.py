"""A NetworkPolicy in place of the init container that takes the network down, for namespaces that do not admit it.

A cluster may accept a policy and not enforce it, or not on every node, so it is proved for each pod before the guest
starts. The pod and a witness, which is a pod outside the policy, both listen at a door. Their kubelets have got in, or
they would not count as started. So if neither can reach the other, it is a policy that stops them.
"""

from hutch.backends.kubernetes import manifest, reasons
from hutch.backends.kubernetes.job import Job
from hutch.backends.kubernetes.kubectl import ClusterError, Kubectl, Object
from hutch.errors import StartError
from hutch.guest import pod

_KUBELET_PORT, _DNS_PORT = 10250, 53
_BOTH_WAYS = ["Egress", "Ingress"]
_DENY_ALL = {
    "apiVersion": "networking.k8s.io/v1",
    "kind": "NetworkPolicy",
    "metadata": {"name": "hutch-network-off"},
    "spec": {"podSelector": {"matchLabels": manifest.OFFLINE}, "policyTypes": _BOTH_WAYS},
}


def require(kubectl: Kubectl, labels: dict[str, str]) -> None:
    """Sees to it that pods with these labels are under a policy that allows nothing, and under none that does."""
    policies = [policy for policy in kubectl.get("networkpolicies") if _may_select(policy, labels)]
    for policy in policies:
        if policy["spec"].get("ingress") or policy["spec"].get("egress"):
            raise StartError(
                f"The NetworkPolicy {policy['metadata']['name']} allows some traffic, which no other policy can take "
                "back, so the network would not be off.\nGive it a podSelector with matchLabels that hutch's pods "
                "lack, or give hutch a namespace of its own."
            )
    if not any(sorted(policy["spec"]["policyTypes"]) == _BOTH_WAYS for policy in policies):
        try:
            kubectl.create(_DENY_ALL)
        except ClusterError as error:
            if error.reason != "AlreadyExists":
                raise


def _may_select(policy: Object, labels: dict[str, str]) -> bool:
    return bool(policy["spec"]["podSelector"].get("matchLabels", {}).items() <= labels.items())


def prove(computer: Job, witness: Job) -> None:
    """Clusters often exempt a pod's node and name servers, so those are tried too."""
    for job in (computer, witness):
        job.wait_for(reasons.is_running)
    ours, theirs = computer.pod["status"], witness.pod["status"]
    settings = computer.run(["cat", "/etc/resolv.conf"]).splitlines()
    outside = {
        f"{theirs['podIP']}:{pod.DOOR_PORT}": "it reached another pod",
        f"{ours['hostIP']}:{_KUBELET_PORT}": "it reached its node",
        **{f"{line.split()[1]}:{_DNS_PORT}": "it reached DNS" for line in settings if line.startswith("nameserver ")},
    }
    inside = {f"{ours['podIP']}:{pod.DOOR_PORT}": "another pod reached it"}
    # The witness goes last, since that it can still knock shows that its door was open all along.
    for job, places in ((computer, outside), (witness, inside)):
        answered = job.run([*manifest.python(pod.KNOCK), *places]).split()
        if answered:
            raise StartError(
                "This cluster does not enforce the NetworkPolicy that should turn the computer's network off: "
                f"{' and '.join(dict.fromkeys(places[place] for place in answered))}. Nothing was run.\n"
                "Use a network plug-in that enforces it. Or leave network_policy out, in a namespace that admits an "
                "init container with NET_ADMIN."
            )
