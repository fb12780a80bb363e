"""Which placed pods use which claims and inline disks.

Pods are placed by watches, assumptions and what-ifs. The snapshot sees them all, so this follows the snapshot: it
keeps a checksum of each node's pods with volumes, and reads again only the nodes whose checksum has changed.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from dataclasses import dataclass

import numpy as np

from kuberth.framework import Mask, NodeInfo, Nodes, PodInfo
from kuberth.volumes.slots import MultiMap, NodeSlots


def has_storage(pod: PodInfo) -> bool:
    return any(volume.has_claim or volume.is_disk for volume in pod.spec.volumes)


@dataclass(frozen=True, slots=True)
class _Checksum:
    def count(self, pod: PodInfo) -> int:
        return hash((pod.uid, pod.node_name)) % 2**48 + 1 if has_storage(pod) else 0

    def required_tags(self) -> tuple[()]:
        return ()


class Mounts:
    def __init__(self, slots: NodeSlots) -> None:
        self._slots = slots
        self._checksums = np.zeros(0, dtype=np.int64)
        self.pods: dict[int, list[PodInfo]] = {}
        """The pods with claims or disks, by node slot."""
        self.on_change: Callable[[int], None] = lambda slot: None
        self._claim_users: MultiMap[tuple[int, PodInfo]] = MultiMap()
        """With each one's slot, since a node that leaves and returns has the same pods in another."""
        self._disk_nodes: MultiMap[int] = MultiMap()
        """By (disk, whether it is shared)."""

    def catch_up(self, snapshot: Nodes) -> None:
        checksums = np.zeros(self._slots.capacity, dtype=np.int64)
        checksums[self._slots.of_nodes(snapshot)] = snapshot.count_pods(_Checksum())
        if len(self._checksums) < len(checksums):
            self._checksums = np.pad(self._checksums, (0, len(checksums) - len(self._checksums)))
        for slot in np.flatnonzero(checksums != self._checksums).tolist():
            node = snapshot.get(self._slots.keys.get(slot, ""))
            self._replace(slot, list(filter(has_storage, node.pods)) if node else [])
        self._checksums = checksums

    def pods_using_claim(self, namespace: str, name: str) -> Collection[PodInfo]:
        return [pod for _, pod in self._claim_users.get((namespace, name), ())]

    def has_disk_conflict(self, pod: PodInfo, nodes: Nodes) -> Mask:
        clashing = {(disk, other) for disk, shared in _disks(pod) for other in (False, True) if not (shared and other)}
        by_slot = np.zeros(self._slots.capacity, dtype=np.bool_)
        for use in clashing:
            by_slot[np.fromiter(self._disk_nodes.get(use, ()), dtype=np.int64)] = True
        conflict = by_slot[self._slots.of_nodes(nodes)]
        for position, node in changed_nodes(nodes, lambda other: not clashing.isdisjoint(_disks(other))):
            conflict[position] = any(use in clashing for other in node.pods for use in _disks(other))
        return conflict

    def _replace(self, slot: int, pods: list[PodInfo]) -> None:
        for pod in self.pods.pop(slot, ()):
            for claim in _claims(pod):
                self._claim_users.discard(claim, (slot, pod))
            for use in _disks(pod):
                self._disk_nodes.discard(use, slot)
        for pod in pods:
            self.pods[slot] = pods
            for claim in _claims(pod):
                self._claim_users.add(claim, (slot, pod))
            for use in _disks(pod):
                self._disk_nodes.add(use, slot)
        self.on_change(slot)


def changed_nodes(nodes: Nodes, matters: Callable[[PodInfo], bool]) -> Iterator[tuple[int, NodeInfo]]:
    """The nodes, with their positions, to which `with_pods` or `without_pods` made a change that matters."""
    if names := {pod.node_name for _, pods in nodes.changes for pod in pods if matters(pod)}:
        for position in np.flatnonzero(nodes.named(names)).tolist():
            yield position, nodes[position]


def _claims(pod: PodInfo) -> list[tuple[str, str]]:
    sources = (volume.persistent_volume_claim for volume in pod.spec.volumes)
    return [(pod.namespace, source.claim_name) for source in sources if source]


def _disks(pod: PodInfo) -> Iterator[tuple[Hashable, bool]]:
    """The disks that a node cannot mount for two pods, unless both uses are ones that can be shared."""
    for volume in pod.spec.volumes:
        if ebs := volume.aws_elastic_block_store:
            yield ("ebs", ebs.volume_id), False
        elif gce := volume.gce_persistent_disk:
            yield ("gce", gce.pd_name), gce.read_only
        elif iscsi := volume.iscsi:
            yield ("iscsi", iscsi.iqn), iscsi.read_only
        elif rbd := volume.rbd:
            yield from ((("rbd", monitor, rbd.pool, rbd.image), rbd.read_only) for monitor in rbd.monitors)
