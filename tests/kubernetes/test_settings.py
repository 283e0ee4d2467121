"""What needs no cluster."""

import pytest

from hutch import Computer
from hutch.backends import load
from hutch.backends.kubernetes import KubernetesBackend, manifest, reasons, record
from hutch.errors import BackendUnavailable, OptionError
from hutch.options import Options
from hutch.servers.mcp import stdio


def pod_for(backend, **options):
    return manifest.job(backend.settle(Options.parse(**options)), backend)["spec"]["template"]


def test_options_and_the_template_reach_the_pod():
    twice = [{"name": "data", "mountPath": "/in"}, {"name": "data", "mountPath": "/out"}]
    template = {
        "metadata": {"labels": {"team": "evals"}},
        "spec": {
            "tolerations": [{"key": "gpu", "operator": "Exists"}],
            "initContainers": [{"name": "fetch", "image": "any"}],
            "containers": [{"name": "computer", "volumeMounts": twice}],
        },
    }
    backend = KubernetesBackend(
        gpus=2, runtime_class="gvisor", pull_secrets=["key"], node_selector={"pool": "a"}, requests={"cpu": 1},
        pod_template=template,
    )  # fmt: skip
    pod = pod_for(backend, memory="1g", cpus=2, image="mine:1")
    spec, (computer,) = pod["spec"], pod["spec"]["containers"]
    assert pod["metadata"]["labels"] == {"hutch/computer": "unnamed", "team": "evals"}
    assert computer["resources"] == {
        "requests": {"cpu": 1, "memory": 64 * 2**20},
        "limits": {"cpu": 2, "memory": 2**30, "nvidia.com/gpu": 2},
    }
    assert (spec["runtimeClassName"], spec["nodeSelector"], computer["image"]) == ("gvisor", {"pool": "a"}, "mine:1")
    assert (spec["imagePullSecrets"], spec["tolerations"]) == ([{"name": "key"}], template["spec"]["tolerations"])
    assert [mount["name"] for mount in computer["volumeMounts"]] == ["folder", "home", "scratch", "data", "data"]
    assert [container["name"] for container in spec["initContainers"]] == ["folder", "fetch", "network-off"]


def test_an_empty_key_in_the_template_changes_nothing_and_a_wrong_kind_is_named():
    assert pod_for(KubernetesBackend(pod_template={"spec": {"initContainers": None}})) == pod_for(KubernetesBackend())
    with pytest.raises(OptionError, match="initContainers must be a list"):
        pod_for(KubernetesBackend(pod_template={"spec": {"initContainers": {"name": "a"}}}))


@pytest.mark.parametrize(
    ("folder", "mount"),
    [("/root/a/b", "/root"), ("/home/me/a", "/home/me"), ("/usr/src/app", "/usr/src"), ("/opt/a", "/opt/a")],
)
def test_the_folder_covers_none_of_the_images_system(folder, mount):
    (computer,) = pod_for(KubernetesBackend(), mount_at=folder)["spec"]["containers"]
    assert computer["volumeMounts"][0]["mountPath"] == mount


@pytest.mark.parametrize(
    "wrong",
    [
        {"pull_secrets": "key"},
        {"gpus": "1"},
        {"namespace": ""},
        {"limits": {"memory": "1Gi"}},
        {"node_selector": {"a": True}},
        {"queue_timeout": 0},
        {"network_policy": "no"},
        {"pod_template": {"containers": []}},
        {"pod_template": {"spec": {"hostNetwork": True}}},
    ],
    ids=str,
)
def test_a_wrong_setting_is_named(wrong):
    with pytest.raises(OptionError, match=f"{next(iter(wrong))}|memory and cpus"):
        KubernetesBackend(**wrong)


@pytest.mark.parametrize("option", [{"live": True}, {"read": ["/usr/share"]}, {"processes": 64}], ids=str)
def test_what_a_pod_cannot_do_is_refused(option, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(OptionError, match=f"{next(iter(option))} does not work on Kubernetes"):
        Computer(tmp_path, backend="kubernetes", **option).start()


def test_without_kubectl_the_error_names_the_fix(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(BackendUnavailable, match="kubectl is not on the PATH"):
        Computer(backend="kubernetes").start()


def test_the_file_is_read_as_people_save_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HUTCH_KUBERNETES", str(file := tmp_path / "k.yaml"))
    with pytest.raises(OptionError, match="No such file"):
        load("kubernetes")
    for encoding in ("utf-8-sig", "utf-16"):
        file.write_bytes("Namespace: agents\r\n\r\npull-secrets: [key]\r\ngpus:\r\n".encode(encoding))
        assert load("kubernetes") == KubernetesBackend(namespace="agents", pull_secrets=["key"])
    causes = {"namspace: a": "not a setting", "[": "line 1", "- a": "mapping", "version: '1'": "'1' is unknown"}
    for text, cause in causes.items():
        file.write_text(text)
        with pytest.raises(OptionError, match=f"k.yaml.*{cause}"):
            load("kubernetes")


def test_a_job_holds_no_credentials_but_can_tell_them_apart():
    secret = {"env": {"KEY": "hunter2"}, "requirements": ["a @ https://me:hunter2@example.com/a.whl"]}
    options = Options.parse(name="a", network=["example.com"], **secret)
    job = manifest.job(options, KubernetesBackend())
    assert "hunter2" not in str(job)
    held, machine = record.read(job, options)
    assert (held.env, held.requirements, held.network) == (options.env, options.requirements, options.network)
    assert machine is None
    other = Options.parse(name="a", env={"KEY": "b"}, requirements=["b"])
    held, _ = record.read(job, other)
    assert held.env != other.env and held.requirements != other.requirements


@pytest.mark.parametrize(("message", "is_hopeless"), [("not found", True), ("pull QPS exceeded", False)])
def test_a_pull_that_the_kubelet_only_put_off_is_waited_for(message, is_hopeless):
    container = {"name": "computer", "state": {"waiting": {"reason": "ErrImagePull", "message": message}}}
    assert bool(reasons.ending({"metadata": {}, "status": {"containerStatuses": [container]}})) == is_hopeless


def test_mcp_servers_on_two_machines_do_not_take_each_others_computer(tmp_path, monkeypatch):
    names = set()
    for machine in "ab":
        monkeypatch.setenv("HUTCH_HOME", str(tmp_path / machine))
        names.add(stdio._claim_name({"backend": "kubernetes", "workdir": "/home/ubuntu/app"}))
    assert len(names) == 2
