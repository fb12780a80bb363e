"""Works out whom a pod would have to evict from each of many nodes, and which node is the least harm.

Upstream takes one node at a time: remove every lower-priority pod, then put them back one by one, most
important first, keeping each with which the preemptor still fits. Here all the nodes take each of those
steps together, so the filters run once for each step and not once for each pod.
"""

from collections import Counter
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from kuberth.framework import CycleState, Handle, Nodes, PodInfo, Victims
from kuberth.objects import POD_DISRUPTION_BUDGETS, PodDisruptionBudget, Selector

NO_VICTIMS = "No preemption victims found for incoming pod"


@dataclass
class Candidate:
    node_name: str
    suspects: list[PodInfo]
    """The pods that could be evicted, in the order that they are offered a reprieve."""
    violating: int
    """How many of the first suspects would break a disruption budget."""
    victims: list[PodInfo] = field(default_factory=list)
    violations: int = 0


class VictimFinder:
    """Serves one attempt of one preemptor."""

    def __init__(self, handle: Handle, state: CycleState, pod: PodInfo, immovable: Container[str]) -> None:
        """`immovable` are the UIDs of pods that evicting would not remove."""
        self._handle = handle
        self._immovable = immovable
        self._state = state
        self._pod = pod
        self._now = handle.clock.timestamp()
        self._budgets: dict[str, list[tuple[PodDisruptionBudget, Selector]]] = {}
        self.reasons: Counter[str] = Counter()
        """Why the nodes tried so far are not candidates."""

    def candidates(self, nodes: Nodes) -> list[Candidate]:
        priority, immovable = self._pod.priority, self._immovable
        lower = [
            [other for other in node.pods if other.priority < priority and other.uid not in immovable] for node in nodes
        ]
        self.reasons[NO_VICTIMS] += lower.count([])
        nodes = nodes.select(np.array([bool(pods) for pods in lower]))
        lower = [pods for pods in lower if pods]
        if not lower:
            return []

        nodes = nodes.without_pods([other for pods in lower for other in pods])
        emptied = self._handle.run_filter_plugins_with_nominated_pods(self._state, self._pod, nodes)
        self.reasons += emptied.reasons()
        candidates = [self._candidate(pods) for pods in compress(lower, emptied.passed)]
        self._reprieve(candidates, nodes.select(emptied.passed))
        return [candidate for candidate in candidates if candidate.victims]

    def least_harmful(self, candidates: Mapping[str, Victims]) -> str:
        def harm(victims: Victims) -> tuple[int, int, int, int]:
            priorities = [victim.priority for victim in victims.pods]
            # The offset makes each victim add to the sum, even one of negative priority.
            return (victims.pdb_violations, max(priorities), sum(priorities) + 2**31 * len(priorities), len(priorities))

        least = min(map(harm, candidates.values()))
        tied = [name for name, victims in candidates.items() if harm(victims) == least]
        return max(tied, key=lambda name: min(map(self._importance, candidates[name].pods))[1])

    def _reprieve(self, candidates: list[Candidate], nodes: Nodes) -> None:
        turn = 0
        while candidates:
            offered = [candidate.suspects[turn] for candidate in candidates]
            trial = nodes.with_pods(offered)
            fits = self._handle.run_filter_plugins_with_nominated_pods(self._state, self._pod, trial).passed
            for candidate in compress(candidates, ~fits):
                candidate.victims.append(candidate.suspects[turn])
                candidate.violations += turn < candidate.violating
            turn += 1
            unfinished = np.array([turn < len(candidate.suspects) for candidate in candidates])
            nodes = nodes.with_pods(list(compress(offered, fits & unfinished))).select(unfinished)
            candidates = list(compress(candidates, unfinished))

    def _candidate(self, pods: list[PodInfo]) -> Candidate:
        spent: Counter[str] = Counter()
        violating: list[PodInfo] = []
        others: list[PodInfo] = []
        for pod in sorted(pods, key=self._importance):
            violates = False
            for budget in self._budgets_covering(pod):
                spent[budget.metadata.uid] += 1
                violates |= spent[budget.metadata.uid] > budget.status.disruptions_allowed
            (violating if violates else others).append(pod)
        return Candidate(pods[0].node_name, violating + others, len(violating))

    def _importance(self, pod: PodInfo) -> tuple[int, str]:
        """Sorts the most important first: higher priority, then running for longer."""
        return -pod.priority, pod.status.start_time or self._now

    def _budgets_covering(self, pod: PodInfo) -> list[PodDisruptionBudget]:
        if pod.namespace not in self._budgets:
            budgets = self._handle.informer(POD_DISRUPTION_BUDGETS).list(pod.namespace)
            selectors = [(budget, Selector.of(budget.spec.selector)) for budget in budgets]
            self._budgets[pod.namespace] = [(budget, each) for budget, each in selectors if not each.empty]
        return [
            budget
            for budget, selector in self._budgets[pod.namespace]
            if pod.labels and selector.matches(pod.labels) and pod.name not in budget.status.disrupted_pods
        ]
