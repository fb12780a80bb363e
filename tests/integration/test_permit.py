import pytest

from kuberth.framework import PermitPlugin, ReservePlugin, Status
from kuberth.sandbox.manifests import node, pod
from tests.support.waiting import eventually


@pytest.fixture
def unreserved():
    return []


@pytest.fixture
def daemon(cluster, embedded, unreserved):
    class Approval(PermitPlugin, ReservePlugin):
        def permit(self, state, pod, node_name):
            return Status.wait(float(pod.labels["wait"])) if "wait" in pod.labels else None

        def unreserve(self, state, pod, node_name):
            unreserved.append(pod.name)

    cluster.add(node("n1", cpu="1"))
    return embedded(Approval)


@pytest.fixture
def waiting(cluster, daemon):
    """The pod `held`, which waits at Permit in the room that the pod `rival` needs."""
    cluster.add(pod("held", cpu="1", labels={"wait": "600"}), pod("rival", cpu="1"))
    cluster.wait_pending("rival", "1 Insufficient cpu")
    [waiting] = daemon.call(daemon.handle.waiting_pods)
    assert cluster.node_of("held") is None
    return waiting


def test_an_allowed_pod_is_bound(cluster, daemon, waiting, unreserved):
    daemon.call(waiting.allow, "Approval")
    assert cluster.wait_bound("held") == "n1"
    assert unreserved == []


def test_a_rejected_pod_gives_its_room_up(cluster, daemon, waiting, unreserved):
    daemon.call(waiting.reject, "Approval", "over budget")
    event = cluster.wait_event("held", "FailedScheduling", "over budget")
    assert event["note"] == "0/1 nodes are available: 1 over budget."
    assert cluster.wait_bound("rival") == "n1"
    assert unreserved == ["held"]


def test_a_deleted_pod_gives_its_room_up(cluster, waiting, unreserved):
    cluster.delete("Pod", "held")
    assert cluster.wait_bound("rival") == "n1"
    assert eventually(lambda: unreserved) == ["held"]


def test_stopping_does_not_wait_for_a_verdict(cluster, daemon, waiting, unreserved):
    daemon.stop()
    assert unreserved == ["held"]
    assert cluster.node_of("held") is None


def test_a_wait_times_out(cluster, daemon, unreserved):
    cluster.add(pod("held", labels={"wait": "0.05"}))
    condition = cluster.wait_pending("held")
    expected = "0/1 nodes are available: 1 rejected due to timeout after waiting 50ms at plugin Approval."
    assert (condition["reason"], condition["message"]) == ("Unschedulable", expected)
    assert unreserved[0] == "held"
