"""Each protection holds under one set of args, and is lifted by another."""

import pytest

from kuberth.sandbox.manifests import node, priority_class
from tests.support.descheduling import LONG_AGO, budget, owned

PREFIX = "descheduler.alpha.kubernetes.io/"
EVERYTHING = {"PodLifeTime": {"states": ["Running", "Failed"]}}
NODES = [node("a"), node("b", "1", labels={"spare": "true"})]
CLAIM = {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}


def subject(*, bare=False, **more):
    manifest = owned("p", "a", **more)
    if bare:
        del manifest["metadata"]["ownerReferences"]
    return manifest


def off(name):
    return {"podProtections": {"defaultDisabled": [name]}}


def on(name, **config):
    return {"podProtections": {"extraEnabled": [name], "config": {name: config} if config else {}}}


def classes(*names):
    return on("PodsWithPVC", protectedStorageClasses=[{"name": name} for name in names])


def manifest(kind, name, **fields):
    scope = {} if kind == "Namespace" else {"namespace": "default"}
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "labels": {"team": "a"}, **scope}, **fields}


FAST_CLAIM = manifest("PersistentVolumeClaim", "data", spec={"storageClassName": "fast"})
EMPTY_DIR, HOST_PATH = ({"volumes": [{"name": "v", kind: {}}]} for kind in ("emptyDir", "hostPath"))
FAILED = {"bare": True, "status": {"phase": "Failed"}}
PROTECTIONS = {
    "emptyDir": (EMPTY_DIR, [], {}, off("PodsWithLocalStorage")),
    "hostPath": (HOST_PATH, [], {}, {"evictLocalStoragePods": True}),
    "DaemonSet": ({"kind": "DaemonSet"}, [], {}, off("DaemonSetPods")),
    "DaemonSet, old form": ({"kind": "DaemonSet"}, [], {}, {"evictDaemonSetPods": True}),
    "critical": ({"priority": 2 * 10**9}, [], {}, off("SystemCriticalPods")),
    "critical, old form": ({"priority": 2 * 10**9}, [], {}, {"evictSystemCriticalPods": True}),
    "failed and bare": (FAILED, [], {}, off("FailedBarePods")),
    "failed and bare, old form": (FAILED, [], {}, {"evictFailedBarePods": True}),
    "claim": (CLAIM, [], on("PodsWithPVC"), {}),
    "claim, old form": (CLAIM, [], {"ignorePvcPods": True}, {}),
    "storage class": (CLAIM, [FAST_CLAIM], classes("fast"), classes("slow")),
    "unknown storage class": (CLAIM, [], classes("slow"), {}),
    "no budget": ({}, [budget("db")], on("PodsWithoutPDB"), {}),
    "no budget, old form": ({}, [], {"ignorePodsWithoutPDB": True}, {}),
    "devices": (
        {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
        [],
        on("PodsWithResourceClaims"),
        {},
    ),
    "priority": ({"priority": 5}, [], {"priorityThreshold": {"value": 5}}, {"priorityThreshold": {"value": 6}}),
    "priority class": (
        {"priority": 5},
        [priority_class("five", 5), priority_class("six", 6)],
        {"priorityThreshold": {"name": "five"}},
        {"priorityThreshold": {"name": "six"}},
    ),
    "missing priority class": ({}, [], {"priorityThreshold": {"name": "none"}}, {}),
    "labels": ({}, [], *({"labelSelector": {"matchLabels": {"app": app}}} for app in ("db", "web"))),
    "namespace labels": (
        {},
        [manifest("Namespace", "default")],
        *({"namespaceLabelSelector": {"matchLabels": {"team": team}}} for team in "ba"),
    ),
    "replicas": ({}, [owned("q", "b")], {"minReplicas": 3}, {"minReplicas": 2}),
    "age": ({"status": {"startTime": LONG_AGO}}, [], {"minPodAge": "1000000h"}, {"minPodAge": "5m"}),
    "not started": ({}, [], {"minPodAge": "1s"}, {}),
    "asks to stay": (
        {"annotations": {PREFIX + "prefer-no-eviction": ""}},
        [],
        {"noEvictionPolicy": "Mandatory"},
        {"noEvictionPolicy": "Preferred"},
    ),
    "no room": ({"cpu": "2"}, [], {"nodeFit": True}, {}),
    "no selected node": ({}, [], *({"nodeFit": True, "nodeSelector": each} for each in ("!spare", "spare"))),
}


@pytest.mark.parametrize("case", PROTECTIONS)
def test_a_protection_can_be_lifted(plan, case):
    traits, others, protecting, lifting = PROTECTIONS[case]
    manifests = [*NODES, *others, subject(**traits)]
    assert "p" not in plan(EVERYTHING, manifests, evictor=protecting).moves
    assert "p" in plan(EVERYTHING, manifests, evictor=lifting).moves


def test_a_pod_with_a_budget_is_not_protected_for_lack_of_one(plan):
    manifests = [*NODES, budget("web") | {"status": {"disruptionsAllowed": 1}}, subject()]
    assert plan(EVERYTHING, manifests, evictor=on("PodsWithoutPDB")).moves == {"p": ""}


@pytest.mark.parametrize(
    "traits",
    [
        {"bare": True},
        {"annotations": {"kubernetes.io/config.mirror": "x"}},
        {"annotations": {"kubernetes.io/config.source": "file"}},
        {"labels": {"scheduling.x-k8s.io/pod-group": "g"}},
        {"annotations": {"scheduling.k8s.io/group-name": "g"}},
        {"annotations": {"kuberth.io/gang": "g"}},
    ],
    ids=str,
)
def test_only_the_evict_annotation_lifts_the_rest(plan, traits):
    protected = subject(**traits)
    assert plan(EVERYTHING, [*NODES, protected], evictor=off("FailedBarePods")).moves == {}
    protected["metadata"]["annotations"][PREFIX + "evict"] = "false"
    assert plan(EVERYTHING, [*NODES, protected]).moves == {"p": ""}


def test_the_evict_annotation_does_not_skip_node_fit_or_reach_a_terminating_pod(plan):
    willing = subject(cpu="2", annotations={PREFIX + "evict": ""})
    assert plan(EVERYTHING, [*NODES, willing], evictor={"nodeFit": True}).moves == {}
    willing["metadata"]["deletionTimestamp"] = LONG_AGO
    assert plan(EVERYTHING, [*NODES, willing]).moves == {}


def test_node_fit_wants_a_node_that_is_ready(plan):
    lost = node("b")
    lost["status"]["conditions"][0]["status"] = "Unknown"
    assert plan(EVERYTHING, [node("a"), lost, node("c", "0"), subject()], evictor={"nodeFit": True}).moves == {}
