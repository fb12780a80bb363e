"""Policies and owned pods in a line, and one small cluster for each strategy in which it has work to do."""

from typing import NamedTuple

from kuberth.config.policy import HEADER, resolve_policy
from kuberth.config.registry import Registry
from kuberth.framework.descheduling import BalancePlugin
from kuberth.sandbox.manifests import node, pod

LONG_AGO = "2020-01-01T00:00:00Z"
HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
TAINTS = [{"key": "retiring", "value": "soon", "effect": "NoSchedule"}]
BY_TAINTS = {"RemovePodsViolatingNodeTaints": {}}


def document(strategies, *, evictor=None, **settings):
    """`strategies` maps each one's name, or class, to its args."""
    registry = Registry(each for each in strategies if isinstance(each, type))
    named = {getattr(each, "name", each): args for each, args in strategies.items()}
    balancing = [name for name in named if issubclass(registry.get(name), BalancePlugin)]
    profile = {
        "name": "test",
        "pluginConfig": [
            {"name": name, "args": args} for name, args in (named | {"DefaultEvictor": evictor or {}}).items()
        ],
        "plugins": {
            "deschedule": {"enabled": [name for name in named if name not in balancing]},
            "balance": {"enabled": balancing},
        },
    }
    return {**HEADER, "profiles": [profile], **settings}


def policy(strategies, **settings):
    registry = Registry(each for each in strategies if isinstance(each, type))
    return resolve_policy(document(strategies, **settings), registry)


def owned(name, node_name, cpu="100m", *, owner="web", kind="ReplicaSet", status=None, **more):
    """A running pod of `owner`, with the label app=`owner`. Without a node it is pending."""
    manifest = pod(name, cpu, labels={"app": owner, **more.pop("labels", {})}, **more)
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": f"uid-{owner}", "controller": True}
    manifest["metadata"]["ownerReferences"] = [reference]
    if node_name:
        manifest["spec"]["nodeName"] = node_name
        manifest["status"] = {"phase": "Running", **(status or {})}
    return manifest


def replicas(count, node_name, cpu="100m", *, owner="web", **more):
    return [owned(f"{owner}-{node_name}-{n}", node_name, cpu, owner=owner, **more) for n in range(count)]


def container(restarts=0, **state):
    return {"name": "main", "image": "pause", "imageID": "", "ready": False, "restartCount": restarts, "state": state}


def wants(label, kind=REQUIRED):
    term = {"matchExpressions": [{"key": label, "operator": "Exists"}]}
    rule = {"nodeSelectorTerms": [term]} if kind == REQUIRED else [{"weight": 100, "preference": term}]
    return {"nodeAffinity": {kind: rule}}


def avoids(app, key=HOSTNAME):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]}}


def spread(key=ZONE, when="DoNotSchedule", app="web"):
    return [
        {"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": {"app": app}}}
    ]


def budget(app, **spec):
    spec = {"selector": {"matchLabels": {"app": app}}, **spec}
    meta = {"name": app, "namespace": "default"}
    return {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": meta, "spec": spec}


class Case(NamedTuple):
    args: dict
    manifests: list
    moves: dict
    """Each evicted pod's destination, or "" if it needs none."""


_TWO = [node("a", zone="east"), node("b", zone="west", labels={"ssd": "true"})]

CASES = {
    "PodLifeTime": Case(
        {"states": ["Succeeded"]},
        [*_TWO, owned("done", "a", status={"phase": "Succeeded"}), owned("busy", "a")],
        {"done": ""},
    ),
    "RemoveFailedPods": Case(
        {"minPodLifetimeSeconds": 0},
        [*_TWO, owned("failed", "a", status={"phase": "Failed"}), owned("busy", "a")],
        {"failed": ""},
    ),
    "RemovePodsHavingTooManyRestarts": Case(
        {"podRestartThreshold": 5},
        [*_TWO, *(owned(f"r{n}", "a", status={"containerStatuses": [container(n)]}) for n in (4, 5))],
        {"r5": ""},
    ),
    "RemovePodsViolatingNodeTaints": Case(
        {},
        [node("a", taints=TAINTS), node("b"), owned("p", "a"), owned("q", "a", tolerations=[{"operator": "Exists"}])],
        {"p": "b"},
    ),
    "RemovePodsViolatingNodeAffinity": Case(
        {"nodeAffinityType": [REQUIRED]},
        [*_TWO, owned("p", "a", affinity=wants("ssd")), owned("q", "b", affinity=wants("ssd"))],
        {"p": "b"},
    ),
    "RemovePodsViolatingInterPodAntiAffinity": Case(
        {}, [*_TWO, *replicas(2, "a", affinity=avoids("web"))], {"web-a-0": "b"}
    ),
    "RemoveDuplicates": Case({}, [*_TWO, *replicas(4, "a")], {"web-a-0": "b", "web-a-1": "b"}),
    "RemovePodsViolatingTopologySpreadConstraint": Case(
        {}, [*_TWO, *replicas(3, "a", topologySpreadConstraints=spread())], {"web-a-0": "b"}
    ),
    "LowNodeUtilization": Case(
        {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}},
        [*_TWO, *replicas(4, "a", "1")],
        {"web-a-0": "b", "web-a-1": "b"},
    ),
    "HighNodeUtilization": Case(
        {"thresholds": {"cpu": 20}},
        [*_TWO, owned("p", "a", affinity=wants("ssd", PREFERRED)), owned("q", "b", "2")],
        {"p": "b"},
    ),
}
