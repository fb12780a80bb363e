"""Decides whether a pod may preempt, samples candidate nodes, and nominates the best."""

import math
from collections.abc import Awaitable
from typing import Annotated

import numpy as np
from msgspec import Meta

from kuberth.framework import (
    ClusterEvent,
    Code,
    CycleState,
    Extender,
    Handle,
    Nodes,
    NodeToStatus,
    PluginArgs,
    PodInfo,
    PostFilterPlugin,
    PostFilterResult,
    PreEnqueuePlugin,
    Status,
    Victims,
    no_nodes_available,
)
from kuberth.objects import POD_DISRUPTION_BUDGETS
from kuberth_plugins.default_preemption.evictions import Evictions
from kuberth_plugins.default_preemption.extenders import accepted_by
from kuberth_plugins.default_preemption.victims import Candidate, VictimFinder

_NOT_HELPFUL = "Preemption is not helpful for scheduling"


class DefaultPreemptionArgs(PluginArgs, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100

    def __post_init__(self) -> None:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")


class DefaultPreemption(PreEnqueuePlugin, PostFilterPlugin):
    args: DefaultPreemptionArgs
    async_timeout = math.inf  # it awaits only extenders, which have their own

    def __init__(self, args: DefaultPreemptionArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        handle.informer(POD_DISRUPTION_BUDGETS)
        self._evictions = handle.shared(Evictions, lambda: Evictions(handle))

    def pre_enqueue(self, pod: PodInfo) -> Status | None:
        if self._evictions.hold_back(pod):
            return Status.unresolvable("waiting for the preemption for this pod to be finished")
        return None

    def events_to_register(self) -> list[ClusterEvent]:
        return []  # Evictions activates the preemptor

    def post_filter(
        self, state: CycleState, pod: PodInfo, statuses: NodeToStatus
    ) -> Status | PostFilterResult | Awaitable[Status | PostFilterResult]:
        self._evictions.attempts.inc()
        if reason := self._ineligibility(pod, statuses):
            return Status.unschedulable(f"preemption: not eligible due to {reason}.")

        stuck = self._report_stuck_victims(pod)
        if rounds := self._evictions.patience.paused_after(pod):
            return self._pause(pod, rounds)

        finder = VictimFinder(self.handle, state, pod, self._evictions.patience.overdue)
        resolvable = statuses.nodes_with(Code.UNSCHEDULABLE)
        candidates = self._sample(finder, resolvable)
        if not candidates:
            node_count = len(self.handle.nodes)
            finder.reasons[_NOT_HELPFUL] = node_count - len(resolvable)
            message = f"preemption: {no_nodes_available(node_count, finder.reasons)}"
            # With nowhere else to go, the pod keeps its claim on a stuck victim's room.
            return PostFilterResult(None if stuck else "", Status.unschedulable(message))

        by_node = {each.node_name: Victims(each.victims, each.violations) for each in candidates}
        if extenders := [each for each in self.handle.extenders if "preempt" in each.verbs and each.is_interested(pod)]:
            return self._preempt_if_accepted(extenders, finder, pod, by_node)
        return self._preempt(finder, pod, by_node)

    async def _preempt_if_accepted(
        self, extenders: list[Extender], finder: VictimFinder, pod: PodInfo, candidates: dict[str, Victims]
    ) -> Status | PostFilterResult:
        if accepted := await accepted_by(extenders, pod, candidates, self.handle.nodes):
            return self._preempt(finder, pod, accepted)
        return Status.unschedulable("preemption: no candidate node for preemption")

    def _preempt(self, finder: VictimFinder, pod: PodInfo, candidates: dict[str, Victims]) -> PostFilterResult:
        node_name = finder.least_harmful(candidates)
        for nominee in self.handle.nominated_pods_for_node(node_name):
            if nominee.priority < pod.priority:
                self.handle.delete_nominated_pod(nominee)
        self._evictions.start(self.handle, pod, candidates[node_name].pods)
        return PostFilterResult(node_name)

    def _ineligibility(self, pod: PodInfo, statuses: NodeToStatus) -> str | None:
        if pod.spec.preemption_policy == "Never":
            return "preemptionPolicy=Never"
        node = self.handle.nodes.get(self.handle.nominated_node_name(pod))
        if node is None or statuses[node.name].code is Code.UNSCHEDULABLE_AND_UNRESOLVABLE:
            return None
        awaited = (other for other in node.pods if other.uid not in self._evictions.patience.overdue)
        if any(other.priority < pod.priority and self._evictions.is_being_preempted(other) for other in awaited):
            return "a terminating pod on the nominated node"
        return None

    def _report_stuck_victims(self, pod: PodInfo) -> bool:
        node = self.handle.nodes.get(self.handle.nominated_node_name(pod))
        stuck = [other for other in node.pods if other.uid in self._evictions.patience.overdue] if node else []
        for victim in stuck:
            note = f"Victim {victim.key} has not left node {victim.node_name} in time, so other victims are sought"
            self.handle.events.record(pod, "Warning", "VictimNotTerminating", "Preempting", note, related=victim)
        return bool(stuck)

    def _pause(self, pod: PodInfo, rounds: int) -> PostFilterResult:
        note = (
            f"Preemption is paused: pods were evicted for this one {rounds} times, and it never got their room. "
            "Another scheduler may be placing pods on the same nodes."
        )
        self.handle.events.record(pod, "Warning", "PreemptionPaused", "Preempting", note)
        reason = f"preemption: not eligible due to {rounds} preemptions in vain."
        return PostFilterResult("", Status.unschedulable(reason))

    def _sample(self, finder: VictimFinder, nodes: Nodes) -> list[Candidate]:
        """Try nodes from a random offset until there are enough candidates, and one breaks no budget."""
        if not nodes:
            return []
        share = len(nodes) * self.args.min_candidate_nodes_percentage // 100
        wanted = max(share, self.args.min_candidate_nodes_absolute, 1)
        order = np.roll(np.arange(len(nodes)), -self.handle.random.randrange(len(nodes)))
        candidates: list[Candidate] = []
        for start in range(0, len(nodes), wanted):
            candidates += finder.candidates(nodes.select(order[start : start + wanted]))
            if len(candidates) >= wanted and not all(candidate.violations for candidate in candidates):
                break
        return candidates
