"""Which nodes each of many selectors matches, kept current as selectors and nodes come and go.

With local storage there are as many selectors as nodes, so asking each in turn would be a loop over the
cluster. Here every match is a row of (area, node), and a question about all of them is a few array operations.
"""

from collections.abc import Iterable, Mapping

from kuberth.framework import Ints
from kuberth.objects import NodeSelector, Selector
from kuberth.volumes.slots import MultiMap, NodeSlots, Slots

Area = frozenset[Selector]
"""The nodes whose labels match any of these."""

EVERYWHERE: Area = frozenset([Selector()])

_Label = tuple[str, str]


def area_of(affinity: NodeSelector | None) -> Area:
    """Kubernetes checks a volume's node affinity against labels alone, so `matchFields` always holds."""
    if affinity is None:
        return EVERYWHERE
    terms = affinity.node_selector_terms or ()
    return frozenset(Selector(frozenset(t.match_expressions)) for t in terms if t.match_expressions or t.match_fields)


class Reach:
    def __init__(self, nodes: NodeSlots) -> None:
        self.nodes = nodes
        self.areas: Slots[Area] = Slots()
        self._pairs: Slots[tuple[int, int]] = Slots()
        self._nodes_in: MultiMap[int] = MultiMap()
        self._areas_around: MultiMap[int] = MultiMap()
        self._labels: dict[int, Mapping[str, str]] = {}
        self._indexed_keys: set[str] = set()
        self._nodes_by_label: MultiMap[int] = MultiMap()
        self._areas_by_label: MultiMap[int] = MultiMap()
        """Under None are the areas that require no label."""
        self._filed_under: dict[int, list[_Label | None]] = {}

    @property
    def pairs(self) -> tuple[Ints, Ints]:
        """The area and the node of every match. Unused rows have 0 for both."""
        return self._pairs.column("area"), self._pairs.column("node")

    def acquire(self, area: Area) -> int:
        """The area's slot, which is good until it has been released as often."""
        if area not in self.areas.of:
            slot = self.areas.add(area)
            labels = self._filed_under[slot] = [label for selector in area for label in self._rarest(selector)]
            for label in labels:
                self._areas_by_label.add(label, slot)
            candidates = {node for label in labels for node in self._nodes_with(label)}
            for node in candidates:
                self._pair_if_matching(slot, node)
        self.areas.column("users")[self.areas.of[area]] += 1
        return self.areas.of[area]

    def release(self, slot: int) -> None:
        users = self.areas.column("users")
        users[slot] -= 1
        if not users[slot]:
            for node in list(self._nodes_in.get(slot, ())):
                self._unpair(slot, node)
            for label in self._filed_under.pop(slot):
                self._areas_by_label.discard(label, slot)
            self.areas.remove(self.areas.keys[slot])

    def add_node(self, node: int, labels: Mapping[str, str]) -> None:
        self._labels[node] = labels
        for key in self._indexed_keys & labels.keys():
            self._nodes_by_label.add((key, labels[key]), node)
        for area in {area for label in (None, *labels.items()) for area in self._areas_by_label.get(label, ())}:
            self._pair_if_matching(area, node)

    def remove_node(self, node: int) -> None:
        for label in self._labels.pop(node).items():
            self._nodes_by_label.discard(label, node)
        for area in list(self._areas_around.get(node, ())):
            self._unpair(area, node)

    def _rarest(self, selector: Selector) -> Iterable[_Label | None]:
        """Labels such that each node that matches has one, and few others do."""
        groups = selector.required_labels()
        if not groups:
            return [None]
        return min(groups, key=lambda labels: sum(len(self._nodes_with(label)) for label in labels))

    def _nodes_with(self, label: _Label | None) -> Mapping[int, object] | set[int]:
        if label is None:
            return self._labels
        if (key := label[0]) not in self._indexed_keys:
            self._indexed_keys.add(key)
            for node, labels in self._labels.items():
                if key in labels:
                    self._nodes_by_label.add((key, labels[key]), node)
        return self._nodes_by_label.get(label, set())

    def _pair_if_matching(self, area: int, node: int) -> None:
        if any(selector.matches(self._labels[node]) for selector in self.areas.keys[area]):
            row = self._pairs.add((area, node))
            areas, nodes = self.pairs
            areas[row], nodes[row] = area, node
            self._nodes_in.add(area, node)
            self._areas_around.add(node, area)

    def _unpair(self, area: int, node: int) -> None:
        self._pairs.remove((area, node))
        self._nodes_in.discard(area, node)
        self._areas_around.discard(node, area)
