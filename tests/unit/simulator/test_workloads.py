import pytest

from kuberth.sandbox.manifests import node, pod, priority_class
from kuberth.simulator.inputs import read_inputs
from tests.support.simulate import of_kind, owned, workload, written


@pytest.fixture
def read(tmp_path):
    def objects(*manifests, kind="Pod", beside=()):
        inputs = read_inputs([written(tmp_path, *manifests)], beside=beside)
        return [each for each in inputs.manifests if each["kind"] == kind]

    return objects


def names(manifests):
    return [each["metadata"]["name"] for each in manifests]


def test_a_dump_of_a_deployment_is_only_topped_up(read):
    running = owned(pod("web-abc-1", labels={"app": "web", "pod-template-hash": "abc"}, nodeName="n"), name="web-abc")
    replica_set = owned(workload("ReplicaSet", "web-abc", replicas=3), "Deployment")
    pods = read(workload("Deployment", replicas=3), replica_set, running)
    assert names(pods) == ["web-abc-1", "web-abc-x0", "web-abc-x1"]
    assert {each["metadata"]["labels"]["pod-template-hash"] for each in pods} == {"abc"}


def test_the_cluster_beside_counts_for_pods_and_defaults(read):
    beside = [priority_class("usual", 7, globalDefault=True), owned(pod("web-1", labels={"app": "web"}))]
    [added] = read(workload("ReplicaSet", replicas=2), beside=beside)
    assert added["spec"]["priority"] == 7
    assert read(workload("ReplicaSet"), kind="PriorityClass", beside=beside) == []


def test_a_stateful_set_fills_its_gaps_and_gets_its_claims(read):
    default = of_kind("storage.k8s.io/v1", "StorageClass", "fast")
    default["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}
    stateful = workload("StatefulSet", replicas=3, volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": {}}])
    manifests = default, stateful, owned(pod("web-1", labels={"app": "web"}), "StatefulSet")
    assert names(read(*manifests)) == ["web-1", "web-0", "web-2"]
    claims = read(*manifests, kind="PersistentVolumeClaim")
    assert names(claims) == ["data-web-0", "data-web-2"]
    assert claims[0]["spec"]["storageClassName"] == "fast"


def test_a_daemon_set_covers_the_nodes_that_it_may_run_on_and_lacks(read):
    tainted = node("tainted", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    running = owned(pod("old", labels={"app": "web"}, nodeName="covered"), "DaemonSet")
    _, added = read(node("covered"), node("new", unschedulable=True), tainted, running, workload("DaemonSet"))
    assert "'values': ['new']" in str(added["spec"]["affinity"])


@pytest.mark.parametrize(
    ("spec", "status", "count"),
    [
        ({"parallelism": 5}, {}, 5),
        ({"parallelism": 5, "completions": 8}, {"succeeded": 6}, 2),
        ({"parallelism": 5}, {"succeeded": 1}, 0),
        ({"suspend": True}, {}, 0),
        ({}, {"conditions": [{"type": "Failed", "status": "True"}]}, 0),
    ],
)
def test_a_job_gets_the_pods_that_would_run_now(read, spec, status, count):
    assert len(read(workload("Job", **spec) | {"status": status})) == count


@pytest.mark.parametrize(
    ("spec", "allowed"), [({"minAvailable": 1}, 2), ({"minAvailable": "51%"}, 0), ({"maxUnavailable": "30%"}, 1)]
)
def test_a_budget_gets_its_status(read, spec, allowed):
    pods = [pod(f"p{n}", labels={"app": "web"}, nodeName="n" if n else "") for n in range(4)]
    budget = of_kind("policy/v1", "PodDisruptionBudget", "b", spec={"selector": {}, **spec})
    assert read(budget, *pods, kind="PodDisruptionBudget")[0]["status"]["disruptionsAllowed"] == allowed
