"""Picks each member's node in one pass of a plan.

Scoring every node for every member is most of a large plan. Where the profile spreads pods, the nodes that tied for one
replica are the best for the next too, so each of those is only filtered.
"""

from collections import Counter
from collections.abc import Hashable

from kuberth.framework import CycleState, Handle, Nodes, NodeToStatus, PodInfo


class Chooser:
    def __init__(self, handle: Handle, *, reuses_ties: bool) -> None:
        self._handle = handle
        self._reuses_ties = reuses_ties
        self._members_on: Counter[str] = Counter()
        self._shape: Hashable = None
        self._last_node = ""
        self._best = handle.nodes
        self._ties: list[int] = []
        """Positions in `_best` that no member has taken yet."""

    def choose(self, state: CycleState, member: PodInfo, shape: Hashable, nodes: Nodes) -> tuple[str, NodeToStatus]:
        """The node's name, or "" if none fits."""
        is_replica, self._shape = shape == self._shape, shape
        if is_replica and self._ties:
            position = self._ties.pop()
            tie = self._best.select(slice(position, position + 1))
            if nodes.get(tie[0].name) is not None and not self._handle.nominated_node_name(member):
                passed, statuses = self._handle.best_nodes(state, member, tie)
                if len(passed):
                    return self._take(tie[0].name), statuses

        self._ties = []
        self._best, statuses = self._handle.best_nodes(state, member, nodes)
        if not len(self._best):
            return "", statuses
        positions = range(len(self._best))
        if self._reuses_ties and is_replica and not _minds_its_siblings(member) and self._is_spreading():
            self._ties = self._handle.random.sample(positions, len(positions))
        position = self._ties.pop() if self._ties else self._handle.random.choice(positions)
        return self._take(self._best[position].name), statuses

    def _is_spreading(self) -> bool:
        """Whether one member was enough to take its node out of the best."""
        is_still_best = self._best.get(self._last_node) is not None
        return not is_still_best and self._members_on[self._last_node] <= self._members_on[self._best[0].name] + 1

    def _take(self, node_name: str) -> str:
        self._members_on[node_name] += 1
        self._last_node = node_name
        return node_name


def _minds_its_siblings(member: PodInfo) -> bool:
    return bool(member.affinity_terms or member.spec.topology_spread_constraints)
