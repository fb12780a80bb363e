"""The room that is held for pending pods, usually because they preempted for it."""

from collections.abc import Callable

from kuberth.framework import Nodes, PodInfo


class Nominator:
    def __init__(self, on_release: Callable[[PodInfo], None]) -> None:
        self.pods: dict[str, PodInfo] = {}
        """By UID, each as if placed on its nominated node."""
        self._by_node: dict[str, list[PodInfo]] = {}
        self._on_release = on_release

    def node_name(self, uid: str) -> str:
        nominee = self.pods.get(uid)
        return nominee.node_name if nominee else ""

    def nominate(self, pod: PodInfo, node_name: str) -> None:
        """Hold room for the pod on that node in place of any other, or with "", nowhere."""
        old = self._remove(pod.uid)
        if node_name:
            nominee = self.pods[pod.uid] = pod.on(node_name)
            self._by_node.setdefault(node_name, []).append(nominee)
        if old is not None and _footprint(old) != _footprint(pod.on(node_name)):
            self._on_release(old)

    def placed(self, pod: PodInfo) -> None:
        """The pod is on a node now. Room is freed only if it differs from what was held."""
        old = self._remove(pod.uid)
        if old is not None and _footprint(old) != _footprint(pod):
            self._on_release(old)

    def on_node(self, node_name: str) -> list[PodInfo]:
        return list(self._by_node.get(node_name, ()))

    def on_nodes(self, nodes: Nodes) -> list[PodInfo]:
        """A wave of preemptions leaves hundreds of nominees, and few of them concern a part of the cluster."""
        if not self.pods or len(nodes) == len(nodes.all):
            return list(self.pods.values())
        if len(nodes) > len(self._by_node):
            nodes = nodes.select(nodes.named(self._by_node))
        return [nominee for name in nodes.names for nominee in self._by_node.get(name, ())]

    def _remove(self, uid: str) -> PodInfo | None:
        if (nominee := self.pods.pop(uid, None)) is not None:
            self._by_node[nominee.node_name].remove(nominee)
            if not self._by_node[nominee.node_name]:
                del self._by_node[nominee.node_name]
        return nominee


def _footprint(pod: PodInfo) -> object:
    """What can change about a nominee and so get it out of another pod's way."""
    return pod.node_name, pod.labels, pod.requests
