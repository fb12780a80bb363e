"""The framework's VolumeBinder, and a shared store that takes part in what-if views."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from kuberth.framework import ApiError, Handle, Mask, Nodes, PodInfo, Rejection, Status
from kuberth.volumes.attachments import Attachments
from kuberth.volumes.binding import BindingError, Bindings
from kuberth.volumes.holds import Holds
from kuberth.volumes.mounts import Mounts
from kuberth.volumes.search import Search
from kuberth.volumes.storage import Storage


class Binder:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._storage = storage = Storage(handle)
        self._holds = Holds(storage.free)
        self._bindings = Bindings(handle, storage)
        self._mounts = Mounts(storage.slots)
        self._attachments = Attachments(handle, storage, self._mounts)
        self._crowded_out: dict[str, PodInfo] = {}
        """Pods that may have lacked a volume because another held it. No event tells when a hold is given up."""

    @contextmanager
    def what_if(self, added: Sequence[PodInfo], removed: Sequence[PodInfo]) -> Iterator[None]:
        with self._holds.what_if():
            for pod in removed:
                self._holds.set(pod.uid, ())
            yield

    def find_pod_volumes(self, pod: PodInfo, nodes: Nodes) -> list[Rejection]:
        search = Search(self._storage, self._holds, pod, nodes)
        if search.lacks_volumes and self._holds.any_for_real and not self.has_assumed_volumes(pod):
            self._crowded_out[pod.uid] = pod
        return search.rejections

    def assume_pod_volumes(self, pod: PodInfo, node_name: str) -> Status | None:
        snapshot = self._handle.nodes
        search = Search(self._storage, self._holds, pod, snapshot.select(snapshot.named([node_name])))
        if refusal := next((status for rejected, status in search.rejections if rejected.any()), None):
            return refusal
        self._holds.set(pod.uid, search.choices())
        if not self._holds.supposing:
            self._crowded_out.pop(pod.uid, None)
        return None

    def revert_assumed_pod_volumes(self, pod: PodInfo) -> None:
        if self.has_assumed_volumes(pod):
            self._holds.set(pod.uid, ())
            if not self._holds.supposing:
                self._wake_crowded_out()

    def has_assumed_volumes(self, pod: PodInfo) -> bool:
        return pod.uid in self._holds.by_pod

    async def bind_pod_volumes(self, pod: PodInfo, timeout: float) -> Status | None:
        if choices := self._holds.by_pod.get(pod.uid):
            try:
                await self._bindings.bind(pod, choices, timeout)
            except (BindingError, ApiError) as error:
                return Status.error(f"binding volumes: {error}")
            self._holds.set(pod.uid, ())
            # A claim may have been bound to another volume than the one that was held for it.
            if any(choice.volume_name in self._storage.free.of for choice in choices):
                self._wake_crowded_out()
            elif not self._holds.any_for_real:
                self._crowded_out.clear()
        return None

    def _wake_crowded_out(self) -> None:
        crowded_out, self._crowded_out = self._crowded_out, {}
        self._handle.activate(crowded_out.values())

    def pods_using_claim(self, namespace: str, name: str) -> Collection[PodInfo]:
        self._mounts.catch_up(self._handle.nodes)
        return self._mounts.pods_using_claim(namespace, name)

    def has_disk_conflict(self, pod: PodInfo, nodes: Nodes) -> Mask:
        self._mounts.catch_up(nodes.all)
        return self._mounts.has_disk_conflict(pod, nodes)

    def exceeds_attach_limit(self, pod: PodInfo, nodes: Nodes) -> Mask:
        self._mounts.catch_up(nodes.all)
        return self._attachments.exceeds_limit(pod, nodes)
