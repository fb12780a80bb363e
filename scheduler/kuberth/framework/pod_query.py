"""Questions of the form "how many such pods are on each node?", which the cluster answers incrementally."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass
from typing import Protocol

from kuberth.framework.pod_info import PodInfo
from kuberth.objects import Selector


class PodQuery(Hashable, Protocol):
    """A kind of pod to count. Equal queries share one count, so use a frozen dataclass."""

    def count(self, pod: PodInfo) -> int:
        """What this pod adds to its node's count, usually True or False. It may read only the pod."""

    def required_tags(self) -> Iterable[Collection[Hashable]]:
        """Groups of `PodInfo.tags()` such that a counted pod has a tag from each.

        The cluster indexes the query by its rarest group. With none, it has to look at every pod.
        """


@dataclass(frozen=True, slots=True)
class MatchingPods:
    """The pods that a label selector matches."""

    selector: Selector
    namespaces: frozenset[str] | None = None
    """None is every namespace."""
    include_terminating: bool = True

    def count(self, pod: PodInfo) -> bool:
        return (
            (self.namespaces is None or pod.namespace in self.namespaces)
            and (self.include_terminating or not pod.terminating)
            and self.selector.matches(pod.labels)
        )

    def required_tags(self) -> Iterable[Collection[Hashable]]:
        yield from self.selector.required_labels()
        if self.namespaces is not None:
            yield self.namespaces
