"""Keeps pods off nodes whose taints they do not tolerate, and away from those that would rather not."""

from collections.abc import Iterable, Iterator

from kuberth.framework import (
    Action,
    ClusterEvent,
    CycleState,
    FilterPlugin,
    Ints,
    Mask,
    NodeInfo,
    Nodes,
    PodInfo,
    PreScorePlugin,
    Rejection,
    ScorePlugin,
    Status,
    default_normalize_score,
)
from kuberth.objects import NODES, Node, Taint

_UNTOLERATED = Status.unresolvable("node(s) had untolerated taint(s)")


class TaintToleration(FilterPlugin, PreScorePlugin, ScorePlugin):
    def filter_nodes(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Iterator[Rejection]:
        yield barred_by_taints(pod, nodes), _UNTOLERATED

    def pre_score(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> None:
        """Nothing to prepare. Upstream has this point, so configurations may list it."""

    def score_nodes(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Ints:
        def objections(taints: Iterable[Taint]) -> int:
            return sum(taint.effect == "PreferNoSchedule" and not pod.spec.tolerates(taint) for taint in taints)

        return nodes.attribute(_taints).map(objections, missing=0)

    def normalize_score(self, state: CycleState, pod: PodInfo, nodes: Nodes, scores: Ints) -> Ints:
        return default_normalize_score(scores, reverse=True)

    def events_to_register(self) -> list[ClusterEvent]:
        return [ClusterEvent(NODES, Action.ADD | Action.UPDATE_NODE_TAINT, _became_tolerable)]


def barred_by_taints(pod: PodInfo, nodes: Nodes) -> Mask:
    return nodes.attribute(_taints).map(lambda taints: _bars(taints, pod))


def _taints(node: NodeInfo) -> tuple[Taint, ...] | None:
    return tuple(node.taints) or None


def _bars(taints: Iterable[Taint], pod: PodInfo) -> bool:
    return any(taint.effect in ("NoSchedule", "NoExecute") and not pod.spec.tolerates(taint) for taint in taints)


def _became_tolerable(pod: PodInfo, old: Node | None, new: Node) -> bool:
    return not _bars(new.spec.taints, pod) and (old is None or _bars(old.spec.taints, pod))
