"""Upstream's volume and device plugins, by name, so that configurations which mention them load.

Kuberth does not place pods with claims. These leave such a pod Unschedulable, and say why.
"""

from collections.abc import Iterator
from typing import Any

from kuberth.framework import (
    ClusterEvent,
    CycleState,
    FilterPlugin,
    Nodes,
    NodeToStatus,
    PluginArgs,
    PodInfo,
    PostFilterPlugin,
    PreFilterPlugin,
    Rejection,
    Status,
)


class _RefusesClaims(PreFilterPlugin, FilterPlugin):
    def pre_filter(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Status:
        if any(volume.persistent_volume_claim or volume.ephemeral is not None for volume in pod.spec.volumes):
            return Status.unresolvable("pod has PersistentVolumeClaims, which Kuberth does not support")
        if pod.spec.resource_claims:
            return Status.unresolvable("pod has ResourceClaims, which Kuberth does not support")
        return Status.skip()

    def filter_nodes(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Iterator[Rejection]:
        if (status := self.pre_filter(state, pod, nodes)).is_rejected:
            yield ~nodes.named([]), status

    def events_to_register(self) -> list[ClusterEvent]:
        return []


class VolumeBindingArgs(PluginArgs, frozen=True):
    bind_timeout_seconds: int = 600
    shape: tuple[dict[str, Any], ...] = ()


class DynamicResourcesArgs(PluginArgs, frozen=True):
    filter_timeout: str = "10s"


class VolumeRestrictions(_RefusesClaims):
    pass


class NodeVolumeLimits(_RefusesClaims):
    pass


class VolumeBinding(_RefusesClaims):
    args: VolumeBindingArgs


class VolumeZone(_RefusesClaims):
    pass


class DynamicResources(_RefusesClaims, PostFilterPlugin):
    args: DynamicResourcesArgs

    def post_filter(self, state: CycleState, pod: PodInfo, statuses: NodeToStatus) -> Status:
        return Status.unschedulable("no new claims to deallocate")
