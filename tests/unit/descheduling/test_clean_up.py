"""The strategies that need no landing. Node `b` has no room, to show that none is checked."""

import pytest

from kuberth.sandbox.manifests import node
from tests.support.descheduling import LONG_AGO, container, owned


def aged(name, created=LONG_AGO, kind="ReplicaSet", **status):
    manifest = owned(name, "a", kind=kind, status=status)
    manifest["metadata"]["creationTimestamp"] = created
    return manifest


CRASHING = {"waiting": {"reason": "CrashLoopBackOff"}}
KILLED = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
COMPLETED = {"type": "Ready", "status": "False", "reason": "PodCompleted", "lastTransitionTime": LONG_AGO}
MANIFESTS = [
    node("a", unschedulable=True),
    node("b", "0"),
    owned("young", "a"),
    owned("just-failed", "a", status={"phase": "Failed"}),
    aged("oldest", "2019-01-01T00:00:00Z"),
    aged("crashing", containerStatuses=[container(3, **CRASHING), container(4)]),
    aged("slow-start", phase="Pending", initContainerStatuses=[container(9, **CRASHING)]),
    aged("debugged", ephemeralContainerStatuses=[container(**KILLED)]),
    aged("done", kind="Job", phase="Succeeded", conditions=[COMPLETED]),
    aged("killed", kind="Job", phase="Failed", containerStatuses=[container(**KILLED)]),
    aged("init-killed", phase="Failed", initContainerStatuses=[container(**KILLED)]),
    aged("refused", phase="Failed", reason="NodeAffinity"),
]
INIT = {"includingInitContainers": True}


@pytest.mark.parametrize(
    ("args", "evicted"),
    [
        ({"maxPodLifeTimeSeconds": 600, "states": ["Running"]}, "crashing debugged oldest"),
        ({"maxPodLifeTimeSeconds": 600, "ownerKinds": {"include": ["Job"]}}, "done killed"),
        ({"states": ["Failed"], "ownerKinds": {"exclude": ["Job"]}}, "init-killed just-failed refused"),
        ({"states": ["CrashLoopBackOff", "NodeAffinity"]}, "crashing refused"),
        ({"states": ["CrashLoopBackOff"], **INIT}, "crashing slow-start"),
        ({"states": ["OOMKilled"], "includingEphemeralContainers": True}, "debugged killed"),
        ({"exitCodes": [137], "includingEphemeralContainers": True, **INIT}, "init-killed killed"),
        ({"conditions": [{"reason": "PodCompleted", "minTimeSinceLastTransitionSeconds": 600}]}, "done"),
        ({"conditions": [{"reason": "PodCompleted", "status": "True"}]}, ""),
        ({"conditions": [{"minTimeSinceLastTransitionSeconds": 10**10}]}, ""),
        ({"maxPodLifeTimeSeconds": 0, "namespaces": {"include": ["other"]}}, ""),
    ],
)
def test_pod_life_time(plan, args, evicted):
    assert sorted(plan({"PodLifeTime": args}, MANIFESTS).moves) == evicted.split()


def test_the_oldest_pod_goes_first(plan):
    outcome = plan({"PodLifeTime": {"maxPodLifeTimeSeconds": 600}}, MANIFESTS, maxNoOfPodsToEvictTotal=1)
    assert outcome.moves == {"oldest": ""}


@pytest.mark.parametrize(
    ("args", "evicted"),
    [
        ({}, "init-killed killed refused"),
        ({"minPodLifetimeSeconds": 0, "excludeOwnerKinds": ["Job"]}, "init-killed just-failed refused"),
        ({"reasons": ["OOMKilled", "NodeAffinity"]}, "killed refused"),
        ({"exitCodes": [137], **INIT}, "init-killed killed"),
        ({"exitCodes": [137], "reasons": ["NodeAffinity"]}, ""),
    ],
)
def test_failed_pods(plan, args, evicted):
    assert sorted(plan({"RemoveFailedPods": args}, MANIFESTS).moves) == evicted.split()


@pytest.mark.parametrize(
    ("args", "in_order"),
    [
        ({"podRestartThreshold": 7}, "crashing"),
        ({"podRestartThreshold": 8}, ""),
        ({"podRestartThreshold": 7, **INIT}, "slow-start crashing"),
        ({"podRestartThreshold": 7, "states": ["Running"], **INIT}, "crashing"),
    ],
)
def test_too_many_restarts(plan, args, in_order):
    assert list(plan({"RemovePodsHavingTooManyRestarts": args}, MANIFESTS).moves) == in_order.split()


def test_a_pod_that_fails_while_the_daemon_runs_is_seen(live):
    cluster = live({"RemoveFailedPods": {}}, [node("a"), node("b"), aged("p")])
    assert cluster.run_pass().moves == {}
    cluster.patch("Pod", "p", {"status": {"phase": "Failed"}})
    assert cluster.run_pass().moves == {"p": ""}
    assert (cluster.store.items("Pod"), cluster.run_pass().moves) == ([], {})
