"""Nodes by name, for a strategy that needs them as a mask again and again while rows may change."""

from collections.abc import Iterable

from kuberth.framework import Mask, NodeInfo, Nodes


class NodeSet:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = frozenset(names)

    def among(self, nodes: Nodes) -> Mask:
        return nodes.attribute(self._has).equals(True)

    def _has(self, node: NodeInfo) -> bool:
        return node.name in self._names
