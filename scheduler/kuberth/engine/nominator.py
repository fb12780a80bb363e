"""The room that is held for pending pods, usually because they preempted for it."""

from collections.abc import Callable

from kuberth.framework import PodInfo


class Nominator:
    def __init__(self, on_release: Callable[[PodInfo], None]) -> None:
        self.pods: dict[str, PodInfo] = {}
        """By UID, each as if placed on its nominated node."""
        self._on_release = on_release

    def node_name(self, uid: str) -> str:
        nominee = self.pods.get(uid)
        return nominee.node_name if nominee else ""

    def nominate(self, pod: PodInfo, node_name: str) -> None:
        """Hold room for the pod on that node in place of any other, or with "", nowhere."""
        old = self.pods.pop(pod.uid, None)
        if node_name:
            self.pods[pod.uid] = pod.on(node_name)
        if old is not None and _footprint(old) != _footprint(pod.on(node_name)):
            self._on_release(old)

    def placed(self, pod: PodInfo) -> None:
        """The pod is on a node now. Room is freed only if it differs from what was held."""
        old = self.pods.pop(pod.uid, None)
        if old is not None and _footprint(old) != _footprint(pod):
            self._on_release(old)

    def on_node(self, node_name: str) -> list[PodInfo]:
        return [nominee for nominee in self.pods.values() if nominee.node_name == node_name]


def _footprint(pod: PodInfo) -> object:
    """What can change about a nominee and so get it out of another pod's way."""
    return pod.node_name, pod.labels, pod.requests
