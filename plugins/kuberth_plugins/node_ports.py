"""Keeps a pod off nodes where one of its host ports is taken."""

from collections.abc import Iterator
from dataclasses import dataclass

from kuberth.framework import (
    Action,
    ClusterEvent,
    CycleState,
    FilterPlugin,
    HostPort,
    Nodes,
    PodInfo,
    PreFilterPlugin,
    Rejection,
    Status,
)
from kuberth.objects import NODES, PODS

_TAKEN = Status.unschedulable("node(s) didn't have free ports for the requested pod ports")


@dataclass(frozen=True, slots=True)
class _PodsUsingAnyOf:
    ports: tuple[HostPort, ...]

    def count(self, pod: PodInfo) -> bool:
        return any(wanted.conflicts_with(used) for used in pod.host_ports for wanted in self.ports)

    def required_tags(self) -> list[list[int]]:
        return [[each.port for each in self.ports]]


class NodePorts(PreFilterPlugin, FilterPlugin):
    def pre_filter(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Status | None:
        return None if pod.host_ports else Status.skip()

    def filter_nodes(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Iterator[Rejection]:
        yield nodes.count_pods(_PodsUsingAnyOf(pod.host_ports)) > 0, _TAKEN

    def events_to_register(self) -> list[ClusterEvent]:
        return [ClusterEvent(PODS, Action.DELETE, _freed_a_port), ClusterEvent(NODES, Action.ADD)]


def _freed_a_port(pod: PodInfo, deleted: PodInfo, new: None) -> bool:
    return _PodsUsingAnyOf(pod.host_ports).count(deleted)
