"""Finds placed pods by tag, and the queries and affinity terms that a pod may concern, without a scan."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Generic, TypeVar

from kuberth.framework import AffinityTerm, PodInfo

ItemT = TypeVar("ItemT", bound=Hashable)

_EVERY_POD = None
"""The tag of a watcher that requires no tag."""


class TagWatchers(Generic[ItemT]):
    """Things that concern only pods with certain tags, each filed under the tags that it requires."""

    def __init__(self) -> None:
        self.tags_of: dict[ItemT, Collection[Hashable]] = {}
        self.by_tag: dict[Hashable, set[ItemT]] = {}

    def add(self, item: ItemT, tags: Collection[Hashable] | None) -> None:
        self.tags_of[item] = {_EVERY_POD} if tags is None else set(tags)
        for tag in self.tags_of[item]:
            self.by_tag.setdefault(tag, set()).add(item)

    def remove(self, item: ItemT) -> None:
        for tag in self.tags_of.pop(item):
            _discard(self.by_tag, tag, item)

    def concerned_by(self, tags: Iterable[Hashable]) -> set[ItemT]:
        found = set(self.by_tag.get(_EVERY_POD, ()))
        if self.by_tag:
            for tag in self.by_tag.keys() & tags:
                found |= self.by_tag[tag]
        return found


class PodIndex:
    """Holds the pods on nodes that exist."""

    def __init__(self, all_pods: Callable[[], Iterable[PodInfo]]) -> None:
        self.by_tag: dict[Hashable, set[PodInfo]] = {}
        self.terms: TagWatchers[AffinityTerm] = TagWatchers()
        self._all_pods = all_pods

    def add(self, pod: PodInfo, tags: Iterable[Hashable]) -> None:
        for tag in tags:
            if (pods := self.by_tag.get(tag)) is not None:
                pods.add(pod)
                continue
            self.by_tag[tag] = {pod}
            if isinstance(tag, AffinityTerm):
                self.terms.add(tag, self.rarest(tag.selector.required_labels()))

    def remove(self, pod: PodInfo, tags: Iterable[Hashable]) -> None:
        for tag in tags:
            _discard(self.by_tag, tag, pod)
            if isinstance(tag, AffinityTerm) and tag not in self.by_tag:
                self.terms.remove(tag)

    def replace(self, old: PodInfo, new: PodInfo, tags: Iterable[Hashable]) -> None:
        """Both have these tags."""
        for tag in tags:
            pods = self.by_tag[tag]
            pods.remove(old)
            pods.add(new)

    def rarest(self, groups: Iterable[Collection[Hashable]]) -> Collection[Hashable] | None:
        """The group of tags that the fewest pods have."""
        return min(groups, key=lambda tags: sum(len(self.by_tag.get(tag, ())) for tag in tags), default=None)

    def with_any(self, tags: Collection[Hashable] | None) -> Iterable[PodInfo]:
        """The pods with one of these tags, or for None, all of them."""
        if tags is None:
            return self._all_pods()
        return {pod for tag in tags for pod in self.by_tag.get(tag, ())}

    def terms_about(self, pod: PodInfo, namespace_labels: Mapping[str, str]) -> list[AffinityTerm]:
        if not self.terms.tags_of:
            return []
        return [term for term in self.terms.concerned_by(pod.labels.items()) if term.selects(pod, namespace_labels)]


def _discard(index: dict[Hashable, set[ItemT]], tag: Hashable, item: ItemT) -> None:
    items = index[tag]
    items.remove(item)
    if not items:
        del index[tag]
