"""Steers a controller's pods away from nodes that ask to be spared them. Off by default.

Upstream ran it with weight 10000, so that it outvotes every other score.
"""

import msgspec
import numpy as np

from kuberth.framework import MAX_NODE_SCORE, CycleState, Ints, NodeInfo, Nodes, PodInfo, ScorePlugin
from kuberth.objects import Model, OwnerReference

ANNOTATION = "scheduler.alpha.kubernetes.io/preferAvoidPods"


class _Signature(Model, frozen=True):
    pod_controller: OwnerReference | None = None


class _Entry(Model, frozen=True):
    pod_signature: _Signature = _Signature()


class _AvoidPods(Model, frozen=True):
    prefer_avoid_pods: tuple[_Entry, ...] = ()


class NodePreferAvoidPods(ScorePlugin):
    def score_nodes(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Ints:
        owner = pod.metadata.controller
        if owner is None or owner.kind not in ("ReplicationController", "ReplicaSet"):
            return np.full(len(nodes), MAX_NODE_SCORE)
        avoided = nodes.attribute(_avoided_controllers).map(lambda each: (owner.kind, owner.uid) in each)
        return np.where(avoided, 0, MAX_NODE_SCORE)


def _avoided_controllers(node: NodeInfo) -> frozenset[tuple[str, str]] | None:
    try:
        entries = msgspec.json.decode(node.annotations.get(ANNOTATION, "{}"), type=_AvoidPods).prefer_avoid_pods
    except msgspec.DecodeError:
        return None
    owners = (entry.pod_signature.pod_controller for entry in entries)
    return frozenset((owner.kind, owner.uid) for owner in owners if owner) or None
