"""Works out whom a pod would have to evict from each of many nodes, and which node is the least harm.

Upstream takes one node at a time: remove every lower-priority pod, then put them back one by one, most
important first, keeping each with which the preemptor still fits. Here all the nodes take each of those
steps together, so the filters run once for each step and not once for each pod.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from kuberth.framework import CycleState, Handle, Nodes, PodInfo, Victims
from kuberth.objects import POD_DISRUPTION_BUDGETS, PodDisruptionBudget, Selector
from kuberth_plugins.default_preemption.groups import groups_in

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

    def __init__(
        self,
        handle: Handle,
        state: CycleState,
        pod: PodInfo,
        may_evict: Callable[[PodInfo], bool],
        spent: Counter[Hashable] | None = None,
    ) -> None:
        """`spent` is what earlier victims of the same plan have cost each budget and group. See `spend`."""
        self._handle = handle
        self._may_evict = may_evict
        self._spent: Counter[Hashable] = Counter() if spent is None else spent
        self._groups = groups_in(state)
        self._state = state
        self._pod = pod
        self._now = handle.clock.timestamp()
        self._budgets: dict[str, list[tuple[PodDisruptionBudget, Selector]]] = {}
        self.reasons: Counter[str] = Counter()
        """Why the nodes tried so far are not candidates."""

    def sample(self, nodes: Nodes, wanted: int) -> dict[str, Victims]:
        """Try nodes from a random offset until there are enough candidates, and one breaks no budget or group."""
        if not nodes:
            return {}
        order = np.roll(np.arange(len(nodes)), -self._handle.random.randrange(len(nodes)))
        found: dict[str, Victims] = {}
        harmless = False
        for start in range(0, len(nodes), wanted):
            for each in self.candidates(nodes.select(order[start : start + wanted])):
                found[each.node_name] = Victims(each.victims, each.violations)
                harmless = harmless or not (each.violations or self._breakers(each.victims))
            if len(found) >= wanted and harmless:
                break
        return found

    def candidates(self, nodes: Nodes) -> list[Candidate]:
        lower = [list(filter(self._may_evict, node.pods)) for node in nodes]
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
        def harm(victims: Victims) -> tuple[int, ...]:
            priorities = [victim.priority for victim in victims.pods]
            # The offset makes each victim add to the sum, even one of negative priority.
            total = sum(priorities) + 2**31 * len(priorities)
            return victims.pdb_violations, len(self._breakers(victims.pods)), max(priorities), total, len(priorities)

        least = min(map(harm, candidates.values()))
        tied = [name for name, victims in candidates.items() if harm(victims) == least]
        return max(tied, key=lambda name: min(map(self._importance, candidates[name].pods))[1])

    def spend(self, victims: Iterable[PodInfo]) -> None:
        """These will go, which leaves less of their budgets and groups for the rest of a plan."""
        for victim in victims:
            self._spent.update(budget.metadata.uid for budget in self._budgets_covering(victim))
            if self._groups and (slack := self._groups.slack(victim)):
                self._spent[slack[0]] += 1

    def _breakers(self, pods: Iterable[PodInfo]) -> dict[Hashable, int]:
        """The groups that work now and would not without these pods, each with how many it can spare."""
        if self._groups is None:
            return {}
        losses = Counter(filter(None, map(self._groups.slack, pods)))
        left = ((group, slack - self._spent[group], lost) for (group, slack), lost in losses.items())
        return {group: spare for group, spare, lost in left if 0 <= spare < lost}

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
                uid = budget.metadata.uid
                spent[uid] += 1
                violates |= self._spent[uid] + spent[uid] > budget.status.disruptions_allowed
            (violating if violates else others).append(pod)
        if (groups := self._groups) and (at_risk := self._breakers(pods)):
            others.sort(key=lambda pod: (groups.slack(pod) or (None,))[0] not in at_risk)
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
