import pytest

from kuberth.sandbox.manifests import node, pod, priority_class
from tests.support.waiting import eventually


@pytest.fixture
def preempting(cluster, embedded):
    """`urgent` has preempted `victim`, which terminates until the test plays the kubelet's part."""
    cluster.add(
        priority_class("high", 1000),
        node("n1", cpu="4"),
        pod("victim", cpu="2", nodeName="n1", terminationGracePeriodSeconds=600),
        pod("bystander", cpu="1", nodeName="n1"),
    )
    daemon = embedded()
    cluster.add(pod("urgent", cpu="3", priorityClassName="high"))
    eventually(lambda: cluster.get("Pod", "urgent")["status"].get("nominatedNodeName") == "n1")
    eventually(lambda: "deletionTimestamp" in cluster.get("Pod", "victim")["metadata"])
    return daemon


def test_both_pods_are_told_in_upstreams_words(cluster, preempting):
    victim, uid = cluster.get("Pod", "victim"), cluster.get("Pod", "urgent")["metadata"]["uid"]
    assert victim["metadata"]["deletionGracePeriodSeconds"] == 600
    [condition] = [each for each in victim["status"]["conditions"] if each["type"] == "DisruptionTarget"]
    assert (condition["status"], condition["reason"]) == ("True", "PreemptionByScheduler")
    assert condition["message"] == "kuberth: preempting to accommodate a higher priority pod"

    event = cluster.wait_event("victim", "Preempted")
    assert event["note"] == f"Preempted by pod {uid} on node n1"
    assert (event["type"], event["action"], event["related"]["uid"]) == ("Normal", "Preempting", uid)
    assert cluster.wait_pending("urgent", "0/1 nodes are available: 1 Insufficient cpu.")["reason"] == "Unschedulable"


@pytest.mark.parametrize("restart", [False, True], ids=["same process", "after a restart"])
def test_the_room_is_kept_and_nobody_else_is_preempted_while_the_victim_ends(cluster, embedded, preempting, restart):
    if restart:
        preempting.stop()
        embedded()
    else:
        cluster.patch("Node", "n1", {"status": {"allocatable": {"cpu": "4100m"}}}, subresource="status")
    cluster.wait_pending("urgent", "preemption: not eligible due to a terminating pod on the nominated node.")
    cluster.add(pod("opportunist", cpu="1"))
    cluster.wait_pending("opportunist", "1 Insufficient cpu")
    assert cluster.get("Pod", "urgent")["status"]["nominatedNodeName"] == "n1"

    cluster.delete("Pod", "victim")
    assert cluster.wait_bound("urgent") == "n1"
    assert cluster.node_of("opportunist") is None
    assert "deletionTimestamp" not in cluster.get("Pod", "bystander")["metadata"]
