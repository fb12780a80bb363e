"""How many volumes of each CSI driver each node has, against the limits in its CSINode.

A node is counted again only when its pods have changed, or an object that its last count read.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from kuberth.framework import Handle, Mask, Nodes, PodInfo
from kuberth.objects import NODES, VOLUME_ATTACHMENTS, Node, PersistentVolumeClaim, VolumeAttachment
from kuberth.volumes.migration import IN_TREE_PLUGINS, translate
from kuberth.volumes.mounts import Mounts, changed_nodes, has_storage
from kuberth.volumes.slots import MultiMap
from kuberth.volumes.storage import Storage


class _CsiVolume(NamedTuple):
    driver: str
    handle: Hashable


class _Tally(NamedTuple):
    """One node's volumes."""

    by_pod: dict[str, set[_CsiVolume]]
    attached: set[_CsiVolume]
    """By VolumeAttachments, which outlast their pods."""
    sources: set[Hashable]

    @property
    def mounted(self) -> set[_CsiVolume]:
        return set().union(*self.by_pod.values())


_NOTHING = _Tally({}, set(), set())


class Attachments:
    def __init__(self, handle: Handle, storage: Storage, mounts: Mounts) -> None:
        self._storage = storage
        self._slots = storage.slots
        self._mounts = mounts
        self._tallies: dict[int, _Tally] = {}
        self._stale: set[int] = set()
        self._readers: MultiMap[int] = MultiMap()
        self._mounted_on: MultiMap[int] = MultiMap()
        self._attachments: MultiMap[tuple[str, str, str]] = MultiMap()
        """By node name: each one's name, driver and PersistentVolume."""
        mounts.on_change = self._stale.add
        storage.claims.subscribe(self._on_source("claim"))
        storage.volumes.subscribe(self._on_source("volume"))
        storage.classes.subscribe(self._on_source("class"))
        handle.informer(VOLUME_ATTACHMENTS).subscribe(self._on_attachment)
        handle.informer(NODES).subscribe(self._on_node)

    def exceeds_limit(self, pod: PodInfo, nodes: Nodes) -> Mask:
        """`mounts` must have caught up."""
        exceeds = np.zeros(len(nodes), dtype=np.bool_)
        if not (wanted := self._volumes_of(pod, set())):
            return exceeds
        while self._stale:
            self._count_again(self._stale.pop())

        slots, column = self._slots.of_nodes(nodes), self._slots.column
        supposed = [
            (position, *self._supposing(int(slots[position]), node.pods))
            for position, node in changed_nodes(nodes, has_storage)
        ]
        for driver in {volume.driver for volume in wanted}:
            own = {volume for volume in wanted if volume.driver == driver}
            new = np.full(self._slots.capacity, len(own))
            for volume in own:
                new[np.fromiter(self._mounted_on.get(volume, ()), dtype=np.int64)] -= 1
            new, used = new[slots], column(("used", driver))[slots]
            for position, mounted, attached in supposed:
                new[position] = len(own - mounted)
                used[position] = sum(volume.driver == driver for volume in mounted | attached)
            limited, limit = column(("limited", driver))[slots] > 0, column(("limit", driver))[slots]
            exceeds |= limited & (new > 0) & (used + new > limit)
        return exceeds

    def _supposing(self, slot: int, pods: Iterable[PodInfo]) -> tuple[set[_CsiVolume], set[_CsiVolume]]:
        """What the node would have mounted and attached with these pods."""
        tally, mounted = self._tallies.get(slot, _NOTHING), set[_CsiVolume]()
        for pod in pods:
            mounted |= tally.by_pod[pod.uid] if pod.uid in tally.by_pod else self._volumes_of(pod, set())
        return mounted, tally.attached

    def _count_again(self, slot: int) -> None:
        old = self._tallies.pop(slot, _NOTHING)
        for source in old.sources:
            self._readers.discard(source, slot)
        for volume in old.mounted:
            self._mounted_on.discard(volume, slot)
        for volume in old.mounted | old.attached:
            self._slots.column(("used", volume.driver))[slot] = 0

        sources: set[Hashable] = set()
        by_pod = {pod.uid: self._volumes_of(pod, sources) for pod in self._mounts.pods.get(slot, ())}
        new = self._tallies[slot] = _Tally(by_pod, self._attached_to(self._slots.keys.get(slot), sources), sources)
        for source in sources:
            self._readers.add(source, slot)
        for volume in new.mounted:
            self._mounted_on.add(volume, slot)
        for driver, count in Counter(volume.driver for volume in new.mounted | new.attached).items():
            self._slots.column(("used", driver))[slot] = count

    def _attached_to(self, node_name: str | None, sources: set[Hashable]) -> set[_CsiVolume]:
        attached = set()
        for _, driver, volume_name in self._attachments.get(node_name, ()):
            sources.add(("volume", "", volume_name))
            if (volume := self._storage.volumes.get(volume_name)) and volume.spec.csi:
                attached.add(_CsiVolume(driver, volume.spec.csi.volume_handle))
        return attached

    def _volumes_of(self, pod: PodInfo, sources: set[Hashable]) -> set[_CsiVolume]:
        """Adds the objects that the answer depends on to `sources`."""
        found: set[_CsiVolume | None] = set()
        for volume in pod.spec.volumes:
            if name := volume.claim_name(pod.name):
                sources.add(("claim", pod.namespace, name))
                if claim := self._storage.claims.get(name, pod.namespace):
                    found.add(self._volume_behind(claim, sources))
            elif translated := translate(volume, {}):
                found.add(_CsiVolume(translated[0].driver, translated[1]))
        return {each for each in found if each is not None}

    def _volume_behind(self, claim: PersistentVolumeClaim, sources: set[Hashable]) -> _CsiVolume | None:
        sources.add(("volume", "", claim.spec.volume_name))
        if volume := self._storage.volumes.get(claim.spec.volume_name):
            if volume.spec.csi:
                return _CsiVolume(volume.spec.csi.driver, volume.spec.csi.volume_handle)
            translated = translate(volume.spec, volume.metadata.labels)
            return _CsiVolume(translated[0].driver, translated[1]) if translated else None
        sources.add(("class", "", claim.class_name))
        if (storage_class := self._storage.classes.get(claim.class_name)) is None:
            return None
        in_tree = IN_TREE_PLUGINS.get(storage_class.provisioner)
        yet_to_be_made = claim.metadata.namespace, claim.metadata.name
        return _CsiVolume(in_tree.driver if in_tree else storage_class.provisioner, yet_to_be_made)

    def _on_source(self, kind: str) -> Callable[[Any, Any], None]:
        def changed(old: Any, new: Any) -> None:
            meta = (new or old).metadata
            self._stale.update(self._readers.get((kind, meta.namespace, meta.name), ()))

        return changed

    def _on_attachment(self, old: VolumeAttachment | None, new: VolumeAttachment | None) -> None:
        for each, change in ((old, self._attachments.discard), (new, self._attachments.add)):
            if each is not None:
                spec = each.spec
                change(spec.node_name, (each.metadata.name, spec.attacher, spec.source.persistent_volume_name))
                if slot := self._slots.of.get(spec.node_name):
                    self._stale.add(slot)

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        """A new node may have attachments already, or the slot of one that had."""
        if old is None and new is not None:
            slot = self._slots.of[new.metadata.name]
            if slot in self._tallies or new.metadata.name in self._attachments:
                self._stale.add(slot)
