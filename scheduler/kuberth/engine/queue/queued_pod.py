"""A pending pod, and where in the queue it is."""

from dataclasses import dataclass
from enum import Enum, auto

from kuberth.framework import PodInfo


class Place(Enum):
    ACTIVE = auto()
    BACKOFF = auto()
    """Woken, but waiting out its backoff unless the scheduler has nothing else to do."""
    PENALTY = auto()
    """Waiting out its whole backoff, because a quick retry could fail in a loop."""
    UNSCHEDULABLE = auto()
    GATED = auto()
    IN_FLIGHT = auto()

    @property
    def label(self) -> str:
        return "backoff" if self is Place.PENALTY else self.name.lower()


@dataclass(eq=False, slots=True)
class QueuedPod:
    """The framework's QueuedPodInfo."""

    pod: PodInfo
    timestamp: float
    place: Place = Place.IN_FLIGHT
    attempts: int = 0
    first_attempt_at: float = 0.0
    rejections: int = 0
    consecutive_errors: int = 0
    waits_for: frozenset[str] = frozenset()
    """The plugins that rejected or gate it. With none, any change wakes it."""
    pending_on: frozenset[str] = frozenset()
    """Those of them that said Pending, whose events skip the backoff."""
    also_waits_for: frozenset[str] = frozenset()
    """In flight: plugins to wait for if it is rejected, besides those that reject it."""
    strict_backoff: bool = False
    fault: str = ""
    """A plugin's error on the way into the queue, which the next attempt reports."""
    retry_at_once: bool = False
    """It was activated, changed or displaced while in flight, so it has no event to wait for if it fails."""
