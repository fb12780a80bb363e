"""The demo's cluster, and the workloads that it submits one after another."""

from typing import NamedTuple

from kuberth.sandbox.client import Manifest
from kuberth.sandbox.manifests import node, pod, priority_class

_GPU = "nvidia.com/gpu"


class Chapter(NamedTuple):
    title: str
    pods: list[Manifest]


CLUSTER = [
    node("node-a", "4", "16Gi", zone="zone-a"),
    node("node-b", "4", "16Gi", zone="zone-b"),
    node("node-c", "4", "16Gi", zone="zone-c"),
    node("gpu-node", "8", "64Gi", zone="zone-a", resources={_GPU: "2"}, taints=[{"key": _GPU, "effect": "NoSchedule"}]),
    priority_class("batch", -10),
    priority_class("critical", 1000),
]

_WEB = {"matchLabels": {"app": "web"}}
_OVER_ZONES = {
    "maxSkew": 1,
    "topologyKey": "topology.kubernetes.io/zone",
    "whenUnsatisfiable": "DoNotSchedule",
    "labelSelector": _WEB,
}
_BESIDE_WEB_0 = {"labelSelector": {"matchLabels": {"replica": "0"}}, "topologyKey": "kubernetes.io/hostname"}

CHAPTERS = [
    Chapter(
        "Three web replicas spread over the zones",
        [
            pod(
                f"web-{n}",
                "500m",
                "1Gi",
                labels={"app": "web", "replica": str(n)},
                topologySpreadConstraints=[_OVER_ZONES],
            )
            for n in range(3)
        ],
    ),
    Chapter(
        "A cache asks to run beside web-0",
        [
            pod(
                "cache",
                "250m",
                "2Gi",
                affinity={"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [_BESIDE_WEB_0]}},
            )
        ],
    ),
    Chapter(
        "A training job tolerates the GPU node's taint",
        [pod("training", "4", "32Gi", resources={_GPU: "2"}, tolerations=[{"key": _GPU, "operator": "Exists"}])],
    ),
    Chapter(
        "Low-priority batch jobs fill what is left",
        [pod(f"batch-{n}", "3", "4Gi", priorityClassName="batch") for n in range(3)],
    ),
    Chapter(
        "A critical pod finds no room, and preempts one of them",
        [pod("payments", "2", "2Gi", priorityClassName="critical")],
    ),
    Chapter("This one asks for more than any node has", [pod("too-big", "16", "8Gi")]),
]
