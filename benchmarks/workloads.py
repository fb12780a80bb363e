"""What the schedulers are asked to place. Shapes follow upstream's scheduler_perf."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from kuberth.sandbox.client import Manifest
from kuberth.sandbox.manifests import node, pod

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_OWNER_UID = "5f0c7d1e-0000-4000-8000-000000000001"


@dataclass(frozen=True)
class Size:
    nodes: int
    pods: int


@dataclass(frozen=True)
class Workload:
    cluster: Sequence[Manifest]
    backlog: Sequence[Manifest]
    """The measured pods. All of them exist before the scheduler starts."""
    all_fit: bool = True


def nodes(count: int) -> list[Manifest]:
    return [node(f"node-{n}", zone=f"zone-{n % 3}") for n in range(count)]


def job_pod(index: int, cpu: str = "100m", memory: str = "500Mi", job: str = "job", **spec: Any) -> Manifest:
    """As an indexed Job makes it. Admission adds the token volume, under a different name for each pod."""
    own_index = {"batch.kubernetes.io/job-completion-index": str(index)}
    labels = {"batch.kubernetes.io/job-name": job, "batch.kubernetes.io/controller-uid": _OWNER_UID, **own_index}
    manifest = pod(f"{job}-{index}", cpu, memory, labels=labels, annotations=own_index, **spec)
    return _owned(manifest, "batch/v1", "Job", job)


def replicas(count: int, **spec: Any) -> tuple[Manifest, list[Manifest]]:
    """A ReplicaSet and its pods, which the default constraints spread unless they have their own."""
    labels = {"app": "web", "pod-template-hash": "5d9c7b6f48"}
    pods = [pod(f"web-{n}", "100m", "500Mi", labels=labels, **spec) for n in range(count)]
    template = {"metadata": {"labels": labels}, "spec": pods[0]["spec"]}
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "metadata": {"name": "web"},
        "spec": {"replicas": count, "selector": {"matchLabels": labels}, "template": template},
    }
    return owner, [_owned(each, "apps/v1", "ReplicaSet", "web") for each in pods]


def _owned(manifest: Manifest, api_version: str, kind: str, name: str) -> Manifest:
    owner = {"apiVersion": api_version, "kind": kind, "name": name, "uid": _OWNER_UID, "controller": True}
    return manifest | {"metadata": manifest["metadata"] | {"ownerReferences": [owner]}}


def _among_replicas(topology_key: str) -> Manifest:
    return {"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": topology_key}


def plain(size: Size) -> Workload:
    return Workload(nodes(size.nodes), [job_pod(n) for n in range(size.pods)])


def zone_spread(size: Size) -> Workload:
    constraint = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **_among_replicas(ZONE)}
    owner, pods = replicas(size.pods, topologySpreadConstraints=[constraint])
    return Workload([owner, *nodes(size.nodes)], pods)


def anti_affinity(size: Size) -> Workload:
    affinity = {"podAntiAffinity": {REQUIRED: [_among_replicas(HOSTNAME)]}}
    owner, pods = replicas(min(size.pods, size.nodes * 3 // 5), affinity=affinity)
    return Workload([owner, *nodes(size.nodes)], pods)


WORKLOADS: dict[str, Callable[[Size], Workload]] = {
    "plain": plain,
    "zone-spread": zone_spread,
    "anti-affinity": anti_affinity,
}
