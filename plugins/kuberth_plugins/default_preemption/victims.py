"""Works out whom a pod would have to evict from each of many nodes, and which node is the least harm.

Upstream takes one node at a time: remove every lower-priority pod, then put them back one by one, most
important first, keeping each with which the preemptor still fits. Here all the nodes take each of those
steps together, so the filters run once for each step and not once for each pod.
"""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import chain, compress

import numpy as np

from kuberth.framework import CycleState, Handle, Mask, Nodes, PodInfo, Victims
from kuberth_plugins.default_preemption.budgets import Budgets
from kuberth_plugins.default_preemption.groups import groups_in

NO_VICTIMS = "No preemption victims found for incoming pod"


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
        self._budgets = Budgets(handle)
        self.reasons: Counter[str] = Counter()
        """Why the nodes tried so far are not candidates."""

    def sample(self, nodes: Nodes, wanted: int) -> dict[str, Victims]:
        """Try nodes from a random offset until there are enough candidates, and one breaks no budget or group."""
        if not nodes:
            return {}
        order = np.roll(np.arange(len(nodes)), -self._handle.random.randrange(len(nodes)))
        found: dict[str, Victims] = {}
        harmless, tried, size = False, 0, wanted
        while tried < len(nodes) and (len(found) < wanted or not harmless):
            batch = self.candidates(nodes.select(order[tried : tried + size]))
            found |= batch
            harmless = harmless or any(
                not (each.pdb_violations or self._breakers(each.pods)) for each in batch.values()
            )
            tried += size
            if harmless:  # enough for those that are missing, at the rate so far, with half to spare
                size = min(math.ceil(1.5 * (wanted - len(found)) * tried / len(found)), wanted)
        return found

    def candidates(self, nodes: Nodes) -> dict[str, Victims]:
        """By node name, in the order of `nodes`."""
        suspects = [list(filter(self._may_evict, node.pods)) for node in nodes]
        self.reasons[NO_VICTIMS] += suspects.count([])
        nodes = nodes.select(np.array(list(map(bool, suspects))))
        suspects = list(filter(None, suspects))
        if not suspects:
            return {}

        nodes = nodes.without_pods(list(chain.from_iterable(suspects)))
        emptied = self._handle.run_filter_plugins_with_nominated_pods(self._state, self._pod, nodes)
        self.reasons += emptied.reasons()
        suspects = list(compress(suspects, emptied.passed.tolist()))
        violating = [self._line_up(pods) for pods in suspects]
        verdicts = self._reprieve(suspects, nodes.select(emptied.passed))
        return {
            victims[0].node_name: Victims(victims, sum(evicted[:protected]))
            for pods, protected, evicted in zip(suspects, violating, verdicts, strict=True)
            if (victims := list(compress(pods, evicted)))
        }

    def least_harmful(self, candidates: Mapping[str, Victims]) -> str:
        def harm(victims: Victims) -> tuple[int, ...]:
            priorities = [victim.priority for victim in victims.pods]
            # The offset makes each victim add to the sum, even one of negative priority.
            total = sum(priorities) + 2**31 * len(priorities)
            return victims.pdb_violations, len(self._breakers(victims.pods)), max(priorities), total, len(priorities)

        harms = list(map(harm, candidates.values()))
        least, chosen, latest = min(harms), "", (0, "")
        # Among equals, the node whose most important victim started last. Any one victim may rule a node out.
        for name in compress(candidates, (each == least for each in harms)):
            pods = candidates[name].pods
            if not chosen or (self._importance(pods[0]) > latest and min(map(self._importance, pods)) > latest):
                chosen, latest = name, min(map(self._importance, pods))
        return chosen

    def spend(self, victims: Iterable[PodInfo]) -> None:
        """These will go, which leaves less of their budgets and groups for the rest of a plan."""
        for victim in victims:
            self._spent.update(budget.metadata.uid for budget in self._budgets.covering(victim))
            if self._groups and (slack := self._groups.slack(victim)):
                self._spent[slack[0]] += 1

    def _breakers(self, pods: Iterable[PodInfo]) -> dict[Hashable, int]:
        """The groups that work now and would not without these pods, each with how many it can spare."""
        if self._groups is None:
            return {}
        losses = Counter(filter(None, map(self._groups.slack, pods)))
        left = ((group, slack - self._spent[group], lost) for (group, slack), lost in losses.items())
        return {group: spare for group, spare, lost in left if 0 <= spare < lost}

    def _line_up(self, pods: list[PodInfo]) -> int:
        """Sort a node's suspects into the order of their reprieves. Returns how many of the first break a budget."""
        pods.sort(key=self._importance)
        if not (self._budgets.exist or self._groups):
            return 0
        violating, others = self._budgets.split(pods, self._spent)
        if (groups := self._groups) and (at_risk := self._breakers(pods)):
            others.sort(key=lambda pod: (groups.slack(pod) or (None,))[0] not in at_risk)
        pods[:] = violating + others
        return len(violating)

    def _reprieve(self, suspects: list[list[PodInfo]], emptied: Nodes) -> list[list[bool]]:
        """For each node's suspects, whether each must go."""
        counts = np.array(list(map(len, suspects)), dtype=np.int64)
        evicted = np.zeros((len(suspects), counts.max(initial=0)), dtype=np.bool_)
        nodes, active = emptied, np.arange(len(suspects))
        for turn in range(evicted.shape[1]):
            offered = [suspects[position][turn] for position in active.tolist()]
            fits = self._fits(nodes.with_pods(offered))
            evicted[active, turn] = ~fits
            unfinished = counts[active] > turn + 1
            nodes = nodes.with_pods(list(compress(offered, (fits & unfinished).tolist()))).select(unfinished)
            active = active[unfinished]
        verdicts: list[list[bool]] = evicted.tolist()
        return verdicts

    def _fits(self, nodes: Nodes) -> Mask:
        return self._handle.run_filter_plugins_with_nominated_pods(self._state, self._pod, nodes).passed

    def _importance(self, pod: PodInfo) -> tuple[int, str]:
        """Sorts the most important first: higher priority, then running for longer."""
        return -pod.priority, pod.pod.status.start_time or self._now
