"""How a plugin that knows of groups of pods, such as gangs, tells preemption about them."""

from collections.abc import Hashable, Iterable
from typing import Protocol

from kuberth.framework import CycleState, PodInfo

_OWNER = "DefaultPreemption"
_KEY = "groups"


class Groups(Protocol):
    def preempts_as_group(self, state: CycleState) -> bool:
        """Whether room for the attempt's pod alone would be of no use."""

    def defer_preemption(self, preemptor: PodInfo, victims: Iterable[PodInfo]) -> str:
        """Why these must not be evicted yet, or "". If there is a reason, the preemptor is activated when it ends."""

    def slack(self, pod: PodInfo) -> tuple[Hashable, int] | None:
        """A placed pod's group, and how many pods that can lose and still work. None if it has none."""


def tell_preemption(state: CycleState, groups: Groups) -> None:
    """For this attempt. Through its state, so that it holds whatever the order of the plugins."""
    state.view(_OWNER).write(_KEY, groups)


def groups_in(state: CycleState) -> Groups | None:
    groups: Groups | None = state.view(_OWNER).read(_KEY, None)
    return groups
