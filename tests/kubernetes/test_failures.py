import json
import os
import shutil
import signal
import time

import pytest

from hutch import Pool
from hutch.backends.kubernetes import KubernetesBackend
from hutch.errors import ComputerLost, StartError
from tests.cluster import kubectl
from tests.helpers import eventually


@pytest.fixture
def refusal(make_computer, namespace, objects):
    def start(image=None, **settings):
        began = time.monotonic()
        with pytest.raises(StartError) as error:
            make_computer(
                backend=KubernetesBackend(namespace=namespace, queue_timeout=1, **settings), image=image
            ).start()
        assert time.monotonic() - began < 60 and objects("jobs") == []
        return str(error.value)

    return start


def test_a_pod_that_no_node_can_take(refusal):
    assert "Insufficient nvidia.com/gpu" in refusal(gpus=1)


def test_an_image_that_cannot_be_pulled(refusal):
    assert "ErrImagePull" in refusal("127.0.0.1:1/missing:1")  # a node's loopback is the cluster's own


def test_an_image_with_no_python(refusal):
    assert "has no Python" in refusal("pause:local")


def test_a_misspelt_field_in_the_template(refusal):
    assert "spec.runtimeClasName" in refusal(pod_template={"spec": {"runtimeClasName": "gvisor"}})


def test_a_secret_that_is_not_there(refusal):
    volume, mount = {"name": "key", "secret": {"secretName": "absent"}}, {"name": "key", "mountPath": "/key"}
    spec = {"volumes": [volume], "containers": [{"name": "computer", "volumeMounts": [mount]}]}
    assert 'secret "absent" not found' in refusal(pod_template={"spec": spec})


def test_a_start_that_never_ends(refusal):
    first = {"name": "first", "image": "python:3.14-slim", "command": ["sleep", "99"]}
    assert "within start_timeout" in refusal(start_timeout=3, pod_template={"spec": {"initContainers": [first]}})


def test_a_spent_quota(refusal, namespace):
    kubectl("create", "quota", "spent", "--hard=pods=0", "-n", namespace)
    eventually(lambda: "used" in kubectl("get", "quota", "spent", "-n", namespace, "-o", "json"))
    assert "exceeded quota: spent" in refusal()


def test_closing_a_pool_does_not_wait_for_a_pod_that_is_queued(namespace, objects):
    with Pool(size=1, backend=KubernetesBackend(namespace=namespace, queue_timeout=600, start_timeout=600)) as pool:
        kubectl("create", "quota", "spent", "--hard=pods=0", "-n", namespace)
        taken = pool.take()
        eventually(lambda: len(objects("jobs")) == 2, 60)
    assert not taken.running and objects("jobs") == []


def test_a_missing_permission(make_computer, namespace, objects, tmp_path, monkeypatch):
    kubectl("create", "role", "most", "--verb=*", "--resource=jobs,pods,events", "-n", namespace)
    config = json.loads(kubectl("config", "view", "--raw", "-o", "json"))
    config["users"][0]["user"] = {"token": kubectl("create", "token", "default", "-n", namespace)}
    (tmp_path / "config").write_text(json.dumps(config))

    def start_as_the_account():
        with monkeypatch.context() as patch, pytest.raises(StartError) as error:
            patch.setenv("KUBECONFIG", "../config")
            make_computer(backend=KubernetesBackend(namespace=namespace)).start()
        return str(error.value)

    assert 'cannot create resource "jobs"' in start_as_the_account()
    kubectl("create", "rolebinding", "most", "--role=most", f"--serviceaccount={namespace}:default", "-n", namespace)
    assert 'cannot create resource "pods/exec"' in start_as_the_account()
    assert objects("jobs") == []


def test_a_way_to_the_cluster_that_carries_only_websockets(make_computer, tmp_path, monkeypatch):
    refuse = f"touch {tmp_path}/refused; echo 'Error from server (BadRequest): Upgrade request required' >&2; exit 1"
    script = f'if [ "$KUBECTL_REMOTE_COMMAND_WEBSOCKETS" = false ]; then {refuse}; fi'
    (tmp_path / "kubectl").write_text(f'#!/bin/sh\n{script}\nexec {shutil.which("kubectl")} "$@"\n')
    (tmp_path / "kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert make_computer().shell("echo hi").stdout == "hi\n" and (tmp_path / "refused").exists()


def test_an_eviction_is_named_and_staged_changes_survive_it(make_computer, namespace, tmp_path):
    pc = make_computer(workdir=tmp_path / "cwd")
    pod = pc.shell("echo staged > file; hostname").stdout.strip()
    pc.changes()
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
    path = f"/api/v1/namespaces/{namespace}/pods/{pod}/eviction"
    with pytest.raises(ComputerLost, match="evicted"):
        pc.shell("echo a; sleep 99", on_output=lambda _: kubectl("create", "--raw", path, "-f", "-", body=eviction))
    after = pc.shell("cat file")
    assert (after.stdout, after.restarted) == ("staged\n", True) and "evicted" in after.notice
    pc.apply()
    assert (tmp_path / "cwd/file").read_text() == "staged\n"


def test_a_cut_stream_reconnects_and_runs_nothing_twice(make_computer, tmp_path):
    pc = make_computer(workdir=tmp_path / "cwd")
    pc.python("x = 1")
    job, mark = pc.spawn("cat"), pc.checkpoint()

    def cut(_):
        os.kill(pc._session.site._sandbox.process.pid, signal.SIGKILL)

    with pytest.raises(ComputerLost, match="was cut"):
        pc.shell("kept=1; echo once >> runs; echo a; sleep 99", on_output=cut)
    after = pc.shell("cat runs; echo $kept")
    assert (after.stdout, after.restarted, pc.python("x").value) == ("once\n1\n", False, "1")
    job.write("alive")
    assert job.read(10) == "alive"
    assert [change.path for change in pc.changes()] == ["runs"]
    pc.rollback(mark)
    assert pc.changes() == []
