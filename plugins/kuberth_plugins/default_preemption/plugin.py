"""Decides whether a pod may preempt, samples candidate nodes, and nominates the best."""

import math
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from msgspec import Meta

from kuberth.framework import (
    ClusterEvent,
    Code,
    CycleState,
    Extender,
    Handle,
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
from kuberth_plugins.default_preemption.evictions import Evictions, displace_nominees
from kuberth_plugins.default_preemption.extenders import accepted_by
from kuberth_plugins.default_preemption.groups import groups_in
from kuberth_plugins.default_preemption.victims import NO_VICTIMS, VictimFinder

_NOT_HELPFUL = "Preemption is not helpful for scheduling"


class DefaultPreemptionArgs(PluginArgs, frozen=True):
    min_candidate_nodes_percentage: Annotated[int, Meta(ge=0, le=100)] = 10
    min_candidate_nodes_absolute: Annotated[int, Meta(ge=0)] = 100

    def __post_init__(self) -> None:
        if not (self.min_candidate_nodes_percentage or self.min_candidate_nodes_absolute):
            raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")


@dataclass(frozen=True, slots=True)
class _PodsBelow:
    priority: int

    def count(self, pod: PodInfo) -> bool:
        return pod.priority < self.priority

    def required_tags(self) -> tuple[()]:
        return ()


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
        if (groups := groups_in(state)) and groups.preempts_as_group(state):
            return Status.unschedulable()
        self._evictions.attempts.inc()
        if reason := self._ineligibility(pod, statuses):
            return Status.unschedulable(f"preemption: not eligible due to {reason}.")

        patience = self._evictions.patience
        stuck = patience.report_stuck_victims(self.handle, pod)
        if paused := patience.report_pause(self.handle, pod):
            return PostFilterResult("", Status.unschedulable(paused))

        finder = VictimFinder(self.handle, state, pod, partial(patience.may_evict, pod))
        resolvable = statuses.nodes_with(Code.UNSCHEDULABLE)
        share = len(resolvable) * self.args.min_candidate_nodes_percentage // 100
        # On a full cluster most pods that fail outrank nobody, and finding that out must not take a walk over it.
        promising = resolvable.select(resolvable.count_pods(_PodsBelow(pod.priority)) > 0) if resolvable else resolvable
        finder.reasons[NO_VICTIMS] = len(resolvable) - len(promising)
        candidates = finder.sample(promising, max(share, self.args.min_candidate_nodes_absolute, 1))
        if not candidates:
            node_count = len(self.handle.nodes)
            finder.reasons[_NOT_HELPFUL] = node_count - len(resolvable)
            message = f"preemption: {no_nodes_available(node_count, finder.reasons)}"
            # With nowhere else to go, the pod keeps its claim on a stuck victim's room.
            return PostFilterResult(None if stuck else "", Status.unschedulable(message))

        if extenders := [each for each in self.handle.extenders if "preempt" in each.verbs and each.is_interested(pod)]:
            return self._preempt_if_accepted(extenders, state, finder, pod, candidates)
        return self._preempt(state, finder, pod, candidates)

    async def _preempt_if_accepted(
        self,
        extenders: list[Extender],
        state: CycleState,
        finder: VictimFinder,
        pod: PodInfo,
        candidates: dict[str, Victims],
    ) -> Status | PostFilterResult:
        if accepted := await accepted_by(extenders, pod, candidates, self.handle.nodes):
            return self._preempt(state, finder, pod, accepted)
        return Status.unschedulable("preemption: no candidate node for preemption")

    def _preempt(
        self, state: CycleState, finder: VictimFinder, pod: PodInfo, candidates: dict[str, Victims]
    ) -> Status | PostFilterResult:
        node_name = finder.least_harmful(candidates)
        if (groups := groups_in(state)) and (deferred := groups.defer_preemption(pod, candidates[node_name].pods)):
            return Status.unschedulable(deferred)
        displace_nominees(self.handle, pod, node_name)
        self._evictions.start(self.handle, pod, candidates[node_name].pods)
        return PostFilterResult(node_name)

    def _ineligibility(self, pod: PodInfo, statuses: NodeToStatus) -> str | None:
        if pod.spec.preemption_policy == "Never":
            return "preemptionPolicy=Never"
        node = self.handle.nodes.get(self.handle.nominated_node_name(pod))
        if node is None or statuses[node.name].code is Code.UNSCHEDULABLE_AND_UNRESOLVABLE:
            return None
        return "a terminating pod on the nominated node" if self._evictions.awaited_by(pod, node) else None
