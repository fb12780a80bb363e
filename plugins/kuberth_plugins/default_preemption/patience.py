"""Bounds on a preemption that is not working: a victim that does not go, or room that keeps being refilled."""

from datetime import datetime
from functools import partial
from typing import NamedTuple

from kuberth.framework import Handle, PodInfo, Timer
from kuberth.objects import PODS, Pod

DISRUPTION_REASON = "PreemptionByScheduler"
OVERDUE_SECONDS = 30.0
"""How long past the end of its grace period a victim is waited for."""
LONGEST_WAIT_SECONDS = 3600.0
"""Whatever the grace period, which a pod may set to years."""
FREE_ROUNDS = 3
FIRST_PAUSE_SECONDS = 300.0
"""After the free rounds. Each later pause is twice as long as the last."""


class _Rounds(NamedTuple):
    done: int
    pause: Timer | None


class Patience:
    def __init__(self, handle: Handle) -> None:
        self.overdue: set[str] = set()
        """UIDs of the victims whose room can no longer be counted on."""
        self._handle = handle
        self._departures: dict[str, Timer] = {}
        self._rounds: dict[str, _Rounds] = {}
        handle.informer(PODS).subscribe(self._on_pod_change)

    def may_evict(self, preemptor: PodInfo, other: PodInfo) -> bool:
        return other.priority < preemptor.priority and other.uid not in self.overdue

    def report_stuck_victims(self, handle: Handle, preemptor: PodInfo) -> bool:
        """Whether there are any on the pod's nominated node."""
        node = handle.nodes.get(handle.nominated_node_name(preemptor))
        stuck = [other for other in node.pods if other.uid in self.overdue] if node else []
        for victim in stuck:
            note = f"Victim {victim.key} has not left node {victim.node_name} in time, so other victims are sought"
            handle.events.record(preemptor, "Warning", "VictimNotTerminating", "Preempting", note, related=victim)
        return bool(stuck)

    def report_pause(self, handle: Handle, preemptor: PodInfo) -> str:
        """Why the pod must not have another round yet, or "" if it may."""
        rounds, pause = self._rounds.get(preemptor.uid, (0, None))
        if pause is None:
            return ""
        note = (
            f"Preemption is paused: pods were evicted for this one {rounds} times, and it never got their room. "
            "Another scheduler may be placing pods on the same nodes."
        )
        handle.events.record(preemptor, "Warning", "PreemptionPaused", "Preempting", note)
        return f"preemption: not eligible due to {rounds} preemptions in vain."

    def count_round(self, preemptor: PodInfo) -> None:
        """Pods have been evicted for it."""
        current = self._handle.informer(PODS).get(preemptor.name, preemptor.namespace)
        if current is None or current.metadata.uid != preemptor.uid or current.spec.node_name:
            return
        done, pause = self._rounds.get(preemptor.uid, (0, None))[0] + 1, None
        if done >= FREE_ROUNDS:
            seconds = FIRST_PAUSE_SECONDS * 2 ** (done - FREE_ROUNDS)
            pause = self._handle.clock.call_later(seconds, partial(self._resume, preemptor, done))
        self._rounds[preemptor.uid] = _Rounds(done, pause)

    def _resume(self, preemptor: PodInfo, done: int) -> None:
        self._rounds[preemptor.uid] = _Rounds(done, None)
        self._handle.activate([preemptor])

    def _give_up_on(self, uid: str, node_name: str) -> None:
        self.overdue.add(uid)
        self._handle.activate(self._handle.nominated_pods_for_node(node_name))

    def _on_pod_change(self, old: Pod | None, new: Pod | None) -> None:
        uid = (new or old or Pod()).metadata.uid
        if uid in self._rounds and (new is None or new.spec.node_name) and (pause := self._rounds.pop(uid).pause):
            pause.cancel()
        if new is None:
            self.overdue.discard(uid)
            if departure := self._departures.pop(uid, None):
                departure.cancel()
        elif (due := new.metadata.deletion_timestamp) and uid not in self._departures and is_marked(new):
            clock = self._handle.clock
            grace_left = (datetime.fromisoformat(due) - datetime.fromisoformat(clock.timestamp())).total_seconds()
            wait = min(max(grace_left + OVERDUE_SECONDS, 0), LONGEST_WAIT_SECONDS)
            self._departures[uid] = clock.call_later(wait, partial(self._give_up_on, uid, new.spec.node_name))


def is_marked(pod: Pod) -> bool:
    """Whether some scheduler chose it as a victim."""
    condition = pod.status.condition("DisruptionTarget")
    return condition is not None and (condition.status, condition.reason) == ("True", DISRUPTION_REASON)
