"""The disruption budgets, as they stand for one attempt."""

from collections import Counter
from collections.abc import Hashable, Iterable

from kuberth.framework import Handle, PodInfo
from kuberth.objects import POD_DISRUPTION_BUDGETS, PodDisruptionBudget, Selector


class Budgets:
    def __init__(self, handle: Handle) -> None:
        self._informer = handle.informer(POD_DISRUPTION_BUDGETS)
        self.exist = bool(self._informer.list())
        self._by_namespace: dict[str, list[tuple[PodDisruptionBudget, Selector]]] = {}
        self._by_labels: dict[Hashable, list[PodDisruptionBudget]] = {}
        """Replicas have equal labels, so the selectors are matched once for them all."""

    def covering(self, pod: PodInfo) -> list[PodDisruptionBudget]:
        if not (pod.labels and (in_namespace := self._in(pod.namespace))):
            return []
        key = pod.namespace, *pod.labels.items()
        if (matching := self._by_labels.get(key)) is None:
            matching = self._by_labels[key] = [each for each, selector in in_namespace if selector.matches(pod.labels)]
        return [each for each in matching if pod.name not in each.status.disrupted_pods]

    def split(self, pods: Iterable[PodInfo], spent: Counter[Hashable]) -> tuple[list[PodInfo], list[PodInfo]]:
        """Those that would break a budget if all were evicted in this order, and the others."""
        used: dict[str, int] = {}
        violating: list[PodInfo] = []
        others: list[PodInfo] = []
        for pod in pods:
            violates = False
            for budget in self.covering(pod):
                uid = budget.metadata.uid
                used[uid] = used.get(uid, 0) + 1
                violates |= spent.get(uid, 0) + used[uid] > budget.status.disruptions_allowed
            (violating if violates else others).append(pod)
        return violating, others

    def _in(self, namespace: str) -> list[tuple[PodDisruptionBudget, Selector]]:
        if namespace not in self._by_namespace:
            selectors = [(budget, Selector.of(budget.spec.selector)) for budget in self._informer.list(namespace)]
            self._by_namespace[namespace] = [(budget, each) for budget, each in selectors if not each.empty]
        return self._by_namespace[namespace]
