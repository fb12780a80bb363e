"""Room that is kept for a gang as it comes free.

A nomination would keep it too, but would tell autoscalers that the members are provided for, and outlive its bound.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from kuberth.framework import Handle, Mask, Nodes, PodInfo, Rejection, Status
from kuberth_plugins.coscheduling.gang import Gang


class Hold:
    def __init__(self, gang: Gang, members: Sequence[PodInfo]) -> None:
        """Each member is on the node that is kept for it."""
        self.members = members
        self.priority = min(member.priority for member in members)
        self.status = Status.unschedulable(f"node(s) were held for {gang.key}")
        self.amounts: dict[str, Counter[str]] = {}
        for member in members:
            self.amounts.setdefault(member.node_name, Counter()).update({**member.requests, "pods": 1})
        self._with_ports = [member for member in members if member.host_ports]

    def taken_by(self, pod: PodInfo, nodes: Nodes) -> Mask:
        """The nodes where the pod would use some of the room."""
        taken = np.zeros(len(nodes), dtype=np.bool_)
        positions = np.flatnonzero(nodes.named(self.amounts))
        held = nodes.select(positions)
        amounts = [self.amounts[name] for name in held.names]
        for resource, request in {**pod.requests, "pods": 1}.items():
            kept = np.array([each[resource] for each in amounts], dtype=np.float64)
            if request > 0:
                taken[positions] |= (kept > 0) & (
                    held.allocatable(resource) - held.requested(resource) - kept < request
                )
        for member in self._with_ports if pod.host_ports else ():
            if any(ours.conflicts_with(theirs) for ours in member.host_ports for theirs in pod.host_ports):
                taken |= nodes.named([member.node_name])
        return taken


class Holds:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.by_gang: dict[Gang, Hold] = {}
        self.kept_out: dict[str, PodInfo] = {}
        """By UID. No event would tell them that a hold has moved or ended."""

    def put(self, gang: Gang, members: Sequence[PodInfo]) -> None:
        old, self.by_gang[gang] = self.by_gang.get(gang), Hold(gang, members)
        if old is not None and old.amounts != self.by_gang[gang].amounts:
            self._wake()

    def drop(self, gang: Gang) -> None:
        if self.by_gang.pop(gang, None):
            self._wake()

    def against(self, pod: PodInfo, own: Gang | None) -> list[Hold]:
        """A gang that is partly placed goes before all that are not."""
        if own is not None and own.is_partial:
            return []
        return [hold for gang, hold in self.by_gang.items() if gang is not own and pod.priority <= hold.priority]

    def rejections(self, pod: PodInfo, own: Gang | None, nodes: Nodes) -> Iterator[Rejection]:
        for hold in self.against(pod, own):
            if (taken := hold.taken_by(pod, nodes)).any():
                if not pod.node_name:
                    self.kept_out[pod.uid] = pod
                yield taken, hold.status

    def _wake(self) -> None:
        kept_out, self.kept_out = self.kept_out, {}
        self._handle.activate(kept_out.values())
