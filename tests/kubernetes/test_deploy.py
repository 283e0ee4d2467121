"""Applies deploy/. The nodes share this machine's files, so mounts stand in for the server's image."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from os import environ
from pathlib import Path

import httpx2
import pytest

from tests.cluster import cluster_options, kubectl

ROOT = Path(__file__).parents[2]


def overlay():
    host, port = environ["TEST_CLUSTER_API"].split(":")
    mounts = {
        "python": sys.base_prefix,
        "packages": sysconfig.get_path("purelib"),
        "src": str(ROOT / "src"),
        "kubectl": str(Path(shutil.which("kubectl")).resolve().parent),
    }
    env = {
        "PATH": "/opt/kubectl:/usr/bin",
        "HOME": "/tmp",
        "PYTHONPATH": "/opt/src:/opt/packages",
        "LD_LIBRARY_PATH": "/opt/python/lib",
        "KUBERNETES_SERVICE_HOST": host,  # no Service routes here
        "KUBERNETES_SERVICE_PORT": port,
    }
    server = {
        "name": "hutch",
        "image": "python:3.14-slim",
        "command": ["/opt/python/bin/python3", "-m", "hutch"],
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "volumeMounts": [{"name": name, "mountPath": f"/opt/{name}", "readOnly": True} for name in mounts],
    }
    volumes = [{"name": name, "hostPath": {"path": path}} for name, path in mounts.items()]
    patches = [
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "hutch", "namespace": "hutch"},
            "spec": {"template": {"spec": {"containers": [server], "volumes": volumes}}},
        },
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "hutch", "labels": None}},
    ]
    return {"resources": ["deploy"], "patches": [{"patch": json.dumps(patch)} for patch in patches]}


@pytest.fixture
def replicas(tmp_path):
    cluster_options()
    shutil.copytree(ROOT / "deploy", tmp_path / "deploy")
    (tmp_path / "kustomization.yaml").write_text(json.dumps(overlay()))
    with ExitStack() as stack:
        stack.callback(kubectl, "delete", "namespace", "hutch", "hutch-computers", "--wait=false")
        kubectl("apply", "--kustomize", tmp_path)
        kubectl("create", "secret", "generic", "hutch-token", "--from-literal=token=secret", "-n", "hutch")
        kubectl("rollout", "status", "deployment/hutch", "-n", "hutch")
        clients = {}
        for pod in kubectl("get", "pods", "-n", "hutch", "-o", "name").split():
            command = ["kubectl", "port-forward", "-n", "hutch", "--address=127.0.0.1", pod, ":8420"]
            forward = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
            stack.callback(forward.kill)
            address = re.search(r"127\.0\.0\.1:\d+", forward.stdout.readline())[0]
            client = httpx2.Client(
                base_url=f"http://{address}", headers={"Authorization": "Bearer secret"}, timeout=100, trust_env=False
            )
            clients[pod] = stack.enter_context(client)
        yield clients


def say(client, conversation, code):
    reply = client.post(f"/v1/conversations/{conversation}/execute", json={"executor": "bash", "code": code})
    assert reply.status_code == 200, reply.text
    return reply.json()["message"].strip()


@pytest.mark.timeout(400)
def test_replicas_share_conversations_and_outlive_each_other(replicas):
    (doomed, first), (_, second) = replicas.items()
    with ThreadPoolExecutor() as threads:
        pods = list(threads.map(lambda name: say(first, name, f"me={name}; hostname"), "ab"))
        assert [say(second, name, "echo $me") for name in "ab"] == ["a", "b"]
        running = threads.submit(say, second, "a", "until [ -e go ]; do sleep 0.1; done; echo $me")
        kubectl("delete", doomed, "-n", "hutch")
        kubectl("delete", "pod", pods[1], "-n", "hutch-computers")
        assert not running.done()
        kubectl("exec", pods[0], "-n", "hutch-computers", "--", "touch", "/workspace/go")
        assert running.result() == "a"
    assert re.match(r"\[\]\n.*gone", say(second, "b", "echo [$me]"))
    assert second.delete("/v1/conversations/a").status_code == 204
