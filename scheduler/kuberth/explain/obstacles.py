"""Every plugin's verdict on every node, where a scheduling cycle stops at the first that says no."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kuberth.engine.runner.filters import Filters, not_satisfying
from kuberth.engine.runner.node_statuses import NodeStatuses
from kuberth.explain.bench import Bench
from kuberth.explain.pod_changes import unmet_requirements, untolerated_taints
from kuberth.explain.report import NearMiss, Reason
from kuberth.explain.wording import quantity, requirement_text, step, taint_text
from kuberth.framework import CycleState, Mask, NodeInfo, Nodes, PluginError, PodInfo, Rejection, Status


class Obstacle(NamedTuple):
    point: str
    plugin: str
    reason: str


class Miss(NamedTuple):
    """A node that will not take the pod. The nearest sorts first."""

    is_left_out: bool
    """By a PreFilter plugin that names the only possible nodes."""
    fault_count: int
    shortfall: float
    name: str
    kind: tuple[object, ...]
    """Equal for nodes that probably need the same changes."""
    obstacles: tuple[Obstacle, ...]


@dataclass(frozen=True)
class Diagnosis:
    pod: PodInfo
    nodes: Nodes
    """With the room that is held for nominated pods taken."""
    rejected: Mapping[Obstacle, Mask]
    left_out: Mask

    def reasons(self) -> list[Reason]:
        found = [Reason(*each, sorted(self.nodes.select(mask).names)) for each, mask in self.rejected.items()]
        return sorted(found, key=lambda each: -len(each.nodes))

    def misses(self) -> list[Miss]:
        shortfalls = np.zeros(len(self.nodes))
        for resource, amount in self.pod.requests.items():
            if amount > 0:
                free = self.nodes.allocatable(resource) - self.nodes.requested(resource)
                shortfalls += np.clip(1 - free / amount, 0, None)
        by_node: list[list[Obstacle]] = [[] for _ in shortfalls]
        for obstacle, mask in self.rejected.items():
            for position in np.flatnonzero(mask).tolist():
                by_node[position].append(obstacle)

        misses = []
        columns = zip(self.nodes.all, by_node, self.left_out.tolist(), shortfalls.tolist(), strict=True)
        for node, obstacles, is_left_out, shortfall in columns:
            if obstacles:
                particulars = (tuple(untolerated_taints(self.pod, node)), tuple(unmet_requirements(self.pod, node)))
                fault_count = len(obstacles) + sum(len(each[1:]) for each in particulars)
                kind = (*obstacles, *particulars)
                misses.append(Miss(is_left_out, fault_count, shortfall, node.name, kind, tuple(obstacles)))
        return sorted(misses)

    def described(self, miss: Miss) -> NearMiss:
        node = self.nodes.get(miss.name)
        assert node is not None
        return NearMiss(miss.name, [self._particulars(each, node) or each.reason for each in miss.obstacles])

    def _particulars(self, obstacle: Obstacle, node: NodeInfo) -> str:
        """The facts behind a built-in plugin's reason, where the reason does not give them."""
        pod, resource = self.pod, obstacle.reason.removeprefix("Insufficient ")
        if obstacle.plugin == "NodeResourcesFit" and resource in pod.requests:
            total = node.allocatable.get(resource, 0)
            free = max(total - node.requested.get(resource, 0), 0)
            asked, left, of = (quantity(resource, each) for each in (pod.requests[resource], free, total))
            if free % step(resource):
                left = quantity(resource, free - free % step(resource))
            is_held = any(not other.spec.node_name and other.status.nominated_node_name for other in node.pods)
            held = ", counting room held for nominated pods" if is_held else ""
            return f"{resource}: needs {asked}, and {f'{left} of {of} is free' if total else 'there is none'}{held}"
        if obstacle.plugin == "TaintToleration" and (taints := untolerated_taints(pod, node)):
            return f"has the taint {' and '.join(map(taint_text, taints))}"
        if obstacle[:2] == ("Filter", "NodeAffinity") and (unmet := unmet_requirements(pod, node)):
            return f"does not match {' or '.join(map(requirement_text, unmet))}"
        if obstacle.plugin == "NodeUnschedulable" and node.node.spec.unschedulable:
            return "is cordoned"
        return ""


class _Verdicts(NodeStatuses):
    """Keeps each rejection, as a mask over all the nodes."""

    def __init__(self, nodes: Nodes) -> None:
        super().__init__(nodes)
        self.rejections: list[Rejection] = []

    def record(self, nodes: Nodes, rejections: Sequence[Rejection]) -> None:
        for mask, status in rejections:
            everywhere = np.zeros(len(nodes.all), dtype=np.bool_)
            everywhere[nodes.rows] = mask
            self.rejections.append((everywhere, status))


class _Examination:
    """A plugin is asked here about pods and nodes that a cycle would have spared it, and may not be ready for that."""

    def __init__(self, bench: Bench, pod: PodInfo) -> None:
        self._pod = pod
        self._nodes = bench.nodes
        self._nominees = bench.engine.nominees_ahead_of(pod)
        self._state = CycleState()
        self.rejected: dict[Obstacle, Mask] = {}
        self.left_out = self._nodes.named([])

    def run(self, plugins: Mapping[str, Filters]) -> None:
        to_filter = {name: alone for name, alone in plugins.items() if self._pre_filter(name, alone)}
        self._state.skipped_filters.clear()
        unready = {}
        for name, alone in to_filter.items():
            try:
                self._filter(name, alone, ~self.left_out)
            except PluginError:
                unready[name] = alone
        for name, alone in unready.items():
            self._filter(name, alone, ~np.any([self.left_out, *self.rejected.values()], axis=0))

    def _pre_filter(self, name: str, alone: Filters) -> bool:
        """Whether its Filter is still to run."""
        try:
            narrowed, status = alone.pre_filter(self._state, self._pod, self._nodes)
        except PluginError:
            if not self.rejected:
                raise
            return False
        if status.is_rejected:
            self._record("PreFilter", name, status, ~self._nodes.named([]))
        elif narrowed and (outside := ~self._nodes.named(narrowed[name])).any():
            self._record("PreFilter", name, not_satisfying([name], narrowed_out=True), outside)
            self.left_out = self.left_out | outside
        return not status.is_rejected and name not in self._state.skipped_filters

    def _filter(self, name: str, alone: Filters, which: Mask) -> None:
        verdicts = _Verdicts(self._nodes)
        alone.filter_with_nominees(self._state, self._pod, self._nodes.select(which), self._nominees, verdicts)
        for mask, status in verdicts.rejections:
            self._record("Filter", name, status, mask)

    def _record(self, point: str, plugin: str, status: Status, mask: Mask) -> None:
        for reason in status.reasons or [status.code.value]:
            obstacle = Obstacle(point, plugin, reason)
            self.rejected[obstacle] = self.rejected.get(obstacle, False) | mask


def diagnose(bench: Bench, pod: PodInfo) -> Diagnosis:
    """Raises PluginError."""
    examination = _Examination(bench, pod)
    examination.run(bench.runner(pod).filters.by_plugin())
    return Diagnosis(pod, bench.nodes_with_nominees(pod), examination.rejected, examination.left_out)
