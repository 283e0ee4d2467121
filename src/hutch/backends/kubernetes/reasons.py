"""Reading, from what the cluster says of a Job and its pod, why a computer cannot start or has ended."""

import re

from hutch.backends.container.sandbox import TOO_OLD
from hutch.backends.kubernetes import manifest
from hutch.backends.kubernetes.kubectl import Object

_HOPELESS = {
    *("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"),
    *("CreateContainerConfigError", "CreateContainerError", "RunContainerError"),
}
_QUEUED_PULL = "pull QPS exceeded"
"""A kubelet fails pulls in this way when many pods come at once, and tries them again."""
_NO_SEAL = (
    "\nhutch turns the network off with an init container that runs as root with NET_ADMIN. Use a namespace that "
    "admits it. Or, if the cluster enforces NetworkPolicy, put `network_policy: true` in hutch's kubernetes.yaml, "
    "and hutch proves the policy for each pod."
)


def is_running(pod: Object) -> bool:
    return any(each["name"] == manifest.COMPUTER and each.get("started") for each in _containers(pod))


def is_about_to_run(pod: Object) -> bool:
    first = pod.get("status", {}).get("initContainerStatuses")
    return is_running(pod) or bool(first and all("terminated" in each["state"] for each in first))


def image_id(pod: Object) -> str:
    return next(str(each["imageID"]) for each in _containers(pod) if each["name"] == manifest.COMPUTER)


def is_for_want_of_quota(refusal: str) -> bool:
    """Also when the quota is only being counted, as it is when many pods come at once."""
    return bool(re.search("exceeded quota|status unknown for quota|on resourcequotas", refusal))


def is_lasting(warning: str) -> bool:
    """A kubelet retries these for ever, and tells of them only in events."""
    return bool(re.search(r'(secret|configmap) "\S+" not found|no runtime for "', warning))


def seal_advice(refusal: str) -> str:
    return _NO_SEAL if manifest.SEAL in refusal or "NET_ADMIN" in refusal else ""


def unscheduled(pod: Object) -> str | None:
    return _condition(pod, "PodScheduled", "False")


def ending(pod: Object) -> str | None:
    """Why this pod's computer has ended or will never run, as the end of a sentence about the pod."""
    status = pod.get("status", {})
    if status.get("phase") == "Failed" and status.get("reason"):
        return f"was ended by its node ({status['reason']}: {status.get('message', '').strip()})"
    if disruption := _condition(pod, "DisruptionTarget"):
        return f"was evicted ({disruption})"
    if "deletionTimestamp" in pod["metadata"]:
        return "was deleted"
    for container in _containers(pod):
        waiting, ended = (container["state"].get(key, {}) for key in ("waiting", "terminated"))
        if waiting.get("reason") in _HOPELESS and _QUEUED_PULL not in waiting.get("message", ""):
            return f"cannot start ({waiting['reason']}: {waiting.get('message')})"
        if ended and (ended["exitCode"] or container["name"] == manifest.COMPUTER):
            return _exit(container, ended)
    return None


def job_ending(job: Object) -> str | None:
    """As `ending`, for when there is no pod to ask."""
    failure = _condition(job, "FailureTarget") or _condition(job, "Failed")
    if failure and "DisruptionTarget" in failure:
        return f"was evicted ({failure})"
    if "deletionTimestamp" in job["metadata"] or "BackoffLimitExceeded" in (failure or ""):
        return "was deleted"
    return f"failed ({failure})" if failure else "has ended" if _condition(job, "Complete") else None


def _exit(container: Object, ended: Object) -> str:
    said = " ".join(ended.get("message", "").split())[-500:]
    if re.search(r"executable file .*not found", said):
        return f"has no Python 3.8 or later, which hutch needs, in its image {container['image']} ({said})"
    if version := re.search(rf"{TOO_OLD}(\d+\.\d+)", said):
        return f"has Python {version[1]}, which is too old for hutch, in its image {container['image']}"
    if not ended["exitCode"]:
        return "ended after a time without a call or a connection"
    what = "could not take its network down" if container["name"] == manifest.SEAL else "has ended"
    return f"{what} ({ended.get('reason')}, status {ended['exitCode']}{said and ': '}{said})"


def _containers(pod: Object) -> list[Object]:
    status = pod.get("status", {})
    return [*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())]


def _condition(thing: Object, kind: str, state: str = "True") -> str | None:
    for condition in thing.get("status", {}).get("conditions", ()):
        if (condition["type"], condition["status"]) == (kind, state):
            return f"{condition.get('reason')}: {condition.get('message')}"
    return None
