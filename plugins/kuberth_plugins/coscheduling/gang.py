"""What is known of one gang: its members, and how far it has got."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from kuberth.framework import PodInfo, Timer
from kuberth_plugins.coscheduling.terms import GangKey, Terms, role_of


class Alarm(Enum):
    ASSEMBLY = auto()
    """Members came or went a moment ago, so more may follow."""
    REST = auto()
    """No new plan is made until this ends."""
    STARVATION = auto()
    HOLD = auto()
    NOMINATIONS = auto()
    COMPLETION = auto()
    FORGETTING = auto()


@dataclass(eq=False)
class Plan:
    """Nodes for enough members, who take their turns one after another and wait at Permit."""

    nodes: dict[str, str]
    """By the member's UID."""
    unreserved: set[str]
    steered: set[str] = field(default_factory=set)
    waiting: dict[str, PodInfo] = field(default_factory=dict)
    """Members beyond the minimum may be among them."""


@dataclass(eq=False)
class Verdict:
    """Why there is no plan. All the members are given it, and a few sleep lightly to ask again."""

    message: str
    terms: Terms | None
    scout: str = ""
    """The UID of the member that freed room wakes."""
    watchers: frozenset[str] = frozenset()
    """The members whose own attempt always plans afresh."""
    remark: str = ""
    """What came of PostFilter."""
    stale: bool = False


@dataclass(eq=False)
class Gang:
    key: GangKey
    first_seen: float
    pending: dict[str, PodInfo] = field(default_factory=dict)
    """By UID, in order of arrival, until the watch shows them bound. None is gated or terminating."""
    bound: dict[str, PodInfo] = field(default_factory=dict)
    released: dict[str, PodInfo] = field(default_factory=dict)
    """Those of `pending` that have passed Permit, each on its node."""
    supposed: set[str] = field(default_factory=set)
    """Those of `pending` that a what-if has reserved."""
    ever_bound: int = 0
    """Since the last time that none was."""
    inherited: bool = False
    """Some members were bound before this process started, so its history is not known."""
    succeeded_owners: set[str] = field(default_factory=set)
    """UIDs of the controllers that have had a member succeed. Theirs are replacements from then on."""

    min_member: int = 0
    """As last read."""
    plan: Plan | None = None
    verdict: Verdict | None = None
    setbacks: int = 0
    refusals: dict[str, set[str]] = field(default_factory=dict)
    """By member: the nodes where a plan put it and the real attempt failed."""
    nominated_nodes: frozenset[str] = frozenset()
    asleep: bool = False
    """Members have been turned away because the gang was not ready."""
    hurried: bool = False
    starving: bool = False
    hopeless: bool = False
    """It would not fit even if the other pods left."""
    cut_short_at: float | None = None
    """When it was first found to be partial."""
    overdue: bool = False
    """It has been reported as incomplete."""
    preemptors: dict[str, PodInfo] = field(default_factory=dict)
    """By UID: the pods that would evict members, and wait while it `is_being_bound`."""
    alarms: dict[Alarm, Timer] = field(default_factory=dict)

    @property
    def sample(self) -> PodInfo:
        """The member whose annotations speak for the gang."""
        return next(iter((self.pending or self.bound).values()))

    @property
    def placed_count(self) -> int:
        return len(self.bound) + len(self.released)

    @property
    def is_partial(self) -> bool:
        """Whether a failed binding or a crash has left it short, with members still to place."""
        return 0 < self.ever_bound + len(self.released) < self.min_member <= len(self.bound) + len(self.pending)

    @property
    def is_being_bound(self) -> bool:
        """Whether members that it needs in order to start are between Permit and their binding."""
        return bool(self.released) and self.ever_bound < self.min_member

    def placed(self) -> Iterator[PodInfo]:
        yield from self.bound.values()
        yield from self.released.values()

    def unplaced(self) -> list[PodInfo]:
        return [pod for uid, pod in self.pending.items() if uid not in self.released]

    def need(self, terms: Terms, pod: PodInfo) -> int:
        """How many members must be placed together. With 0, `pod` is scheduled singly."""
        owner = pod.metadata.controller
        has_started = self.ever_bound + len(self.released) >= terms.min_member or terms.under_way
        # A gang that a crash cut short still has all its pods. One that lacks some has lost them since it started.
        was_running = self.inherited and len(self.bound) + len(self.pending) < terms.min_member
        if terms.min_member <= 1 or has_started or was_running or (owner and owner.uid in self.succeeded_owners):
            return 0
        return terms.min_member - self.placed_count

    def roles_needed(self, terms: Terms) -> Counter[str]:
        return Counter(terms.min_by_role) - Counter(map(role_of, self.placed())) if terms.min_by_role else Counter()
