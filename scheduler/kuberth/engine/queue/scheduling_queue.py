"""The queue's state machine. Every pending pod is in `pods` and in exactly one Place until it is removed."""

import math
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kuberth.config.schema import KubeSchedulerConfiguration
from kuberth.engine.metrics import Metrics
from kuberth.engine.queue.heap import PodHeap
from kuberth.engine.queue.queued_pod import Place, QueuedPod
from kuberth.engine.queue.wakeups import Change, Wakeups
from kuberth.engine.runner.profile import ProfileRunner
from kuberth.framework import Clock, PluginError, PodInfo

MAX_UNSCHEDULABLE_SECONDS = 300.0
"""A safety net for hints that miss a change: every rejected pod is retried this often."""

_ASLEEP = (Place.UNSCHEDULABLE, Place.GATED)


class SchedulingQueue:
    def __init__(
        self,
        profiles: Mapping[str, ProfileRunner],
        settings: KubeSchedulerConfiguration,
        clock: Clock,
        metrics: Metrics,
        on_ready: Callable[[], None],
    ) -> None:
        self.pods: dict[str, QueuedPod] = {}
        self.wakeups = Wakeups(profiles, metrics)
        self._settings = settings
        self._profiles = profiles
        self._clock = clock
        self._metrics = metrics
        self._on_ready = on_ready
        self._heaps = {Place.ACTIVE: PodHeap(), Place.BACKOFF: PodHeap(), Place.PENALTY: PodHeap()}
        self._activated: dict[QueuedPod, None] = {}
        self._first: OrderedDict[QueuedPod, None] = OrderedDict()

    # Pods coming, changing and going

    def add(self, pod: PodInfo) -> None:
        queued = self.pods[pod.uid] = QueuedPod(pod, self._clock.monotonic())
        self._admit(queued, Place.ACTIVE, "UnschedulablePodAdd")

    def update(self, pod: PodInfo, *, significant: bool) -> None:
        """A `significant` change is one that a plugin might read, unlike our own condition."""
        queued = self.pods[pod.uid]
        queued.pod = pod
        if not significant:
            return
        if queued.place is Place.IN_FLIGHT:
            queued.retry_at_once = True
        else:
            self._leave(queued)
            self._wake(queued, "UnschedulablePodUpdate")

    def remove(self, uid: str) -> None:
        if (queued := self.pods.pop(uid, None)) is not None:
            self._activated.pop(queued, None)
            self._first.pop(queued, None)
            self._leave(queued)

    # Attempts

    def pop(self) -> QueuedPod | None:
        self._admit_activated()
        self._end_backoffs()
        queued = self._next_of_first() or self._heaps[Place.ACTIVE].first() or self._heaps[Place.BACKOFF].first()
        if queued is not None:
            self._leave(queued)
            queued.place, queued.retry_at_once, queued.also_waits_for = Place.IN_FLIGHT, False, frozenset()
            queued.attempts += 1
            if queued.attempts == 1:
                queued.first_attempt_at = self._clock.monotonic()
            self.wakeups.take_off(queued)
        return queued

    def holds(self, queued: QueuedPod) -> bool:
        """False once the pod has been bound or deleted."""
        return self.pods.get(queued.pod.uid) is queued

    def put_back_rejected(
        self, queued: QueuedPod, plugins: Iterable[str], pending: Iterable[str], *, strict_backoff: bool
    ) -> None:
        queued.timestamp = self._clock.monotonic()
        queued.rejections += 1
        queued.consecutive_errors = 0
        queued.pending_on = frozenset(pending)
        queued.waits_for = queued.pending_on.union(plugins, queued.also_waits_for)
        queued.strict_backoff = strict_backoff or not queued.waits_for
        missed = self.wakeups.missed_in_flight(queued)
        self._leave(queued)
        if missed or queued.retry_at_once:
            self._wake(queued, "ScheduleAttemptFailure", skip_backoff=bool(missed & queued.pending_on))
        else:
            self._enter(queued, Place.UNSCHEDULABLE, "ScheduleAttemptFailure")

    def put_back_after_error(self, queued: QueuedPod) -> None:
        queued.timestamp = self._clock.monotonic()
        queued.consecutive_errors += 1
        queued.strict_backoff = True
        self._leave(queued)
        self._wake(queued, "ScheduleAttemptFailure")

    # Reasons to try again

    def notify(self, change: Change, *, up_to_priority: float = math.inf) -> None:
        for queued, plugins in self.wakeups.woken_by(change).items():
            if queued.pod.priority <= up_to_priority and queued.place in _ASLEEP:
                self._leave(queued)
                self._wake(queued, change.label, skip_backoff=bool(plugins & queued.pending_on))

    def activate(self, uid: str, *, first: bool = False) -> None:
        """The pod moves at the next `pop`, since a hint or PreEnqueue may call this in the middle of a move."""
        queued = self.pods.get(uid)
        if queued is None:
            return
        if queued.place is Place.IN_FLIGHT:
            queued.retry_at_once = True
        else:
            self._activated[queued] = None
            if first:
                self._first[queued] = None
            self._on_ready()

    def also_wait_for(self, uid: str, plugins: Iterable[str]) -> None:
        """A pod that is about to be tried, or is gated, has no need of it."""
        queued = self.pods.get(uid)
        if queued is not None and queued.place is Place.IN_FLIGHT:
            queued.also_waits_for = queued.also_waits_for.union(plugins)
        elif queued is not None and queued.place is Place.UNSCHEDULABLE and queued.waits_for:
            self.wakeups.forget(queued)
            queued.waits_for = queued.waits_for.union(plugins)
            self.wakeups.sleep(queued)

    def start_afresh(self, settings: KubeSchedulerConfiguration) -> None:
        """The profiles have changed, so no earlier verdict holds, and neither does the order."""
        self._settings = settings
        waiting = []
        for queued in self.pods.values():
            if queued.place is Place.IN_FLIGHT:
                queued.retry_at_once = True
            else:
                self._leave(queued)
                waiting.append(queued)
        for queued in waiting:
            self._admit(queued, Place.ACTIVE, "ConfigReloaded")

    def retry_long_unschedulable(self) -> None:
        oldest_kept = self._clock.monotonic() - MAX_UNSCHEDULABLE_SECONDS
        for queued in list(self.pods.values()):
            if queued.place is Place.UNSCHEDULABLE and queued.timestamp < oldest_kept:
                self._leave(queued)
                self._wake(queued, "UnschedulableTimeout")

    def next_backoff_end(self) -> float:
        """When `pop`, having returned None, will have a pod if nothing else happens."""
        queued = self._heaps[Place.PENALTY].first()
        return self._backoff_end(queued) if queued else math.inf

    # Inspection

    def sizes(self) -> Counter[str]:
        sizes = Counter(dict.fromkeys(("active", "backoff", "unschedulable", "gated"), 0))
        sizes.update(each.place.label for each in self.pods.values() if each.place is not Place.IN_FLIGHT)
        return sizes

    def validate_state(self) -> None:
        """Raise AssertionError unless each pod is where its `place` says, and nothing else is anywhere."""
        asleep = {queued for sleepers in self.wakeups.sleepers.values() for queued in sleepers}
        holders: list[tuple[tuple[Place, ...], Any]] = [((place,), heap) for place, heap in self._heaps.items()]
        for places, holder in (*holders, (_ASLEEP, asleep), ((Place.IN_FLIGHT,), self.wakeups.took_off_at)):
            expected = [queued for queued in self.pods.values() if queued.place in places]
            if len(holder) != len(expected) or not all(queued in holder for queued in expected):
                raise AssertionError(f"{places} holds {len(holder)} pods, but should hold {expected}")

    # Moves

    def _wake(self, queued: QueuedPod, event: str, *, skip_backoff: bool = False) -> None:
        if skip_backoff or self._backoff_end(queued) <= self._clock.monotonic():
            self._admit(queued, Place.ACTIVE, event)
        else:
            self._admit(queued, Place.PENALTY if queued.strict_backoff else Place.BACKOFF, event)

    def _admit(self, queued: QueuedPod, place: Place, event: str) -> None:
        queued.fault = ""
        try:
            status = self._profiles[queued.pod.spec.scheduler_name].pre_enqueue(queued.pod)
        except PluginError as error:
            queued.fault = str(error)
        else:
            if status.is_rejected:
                queued.waits_for, queued.pending_on, place = (frozenset([status.plugin]), frozenset(), Place.GATED)
        self._enter(queued, place, event)

    def _enter(self, queued: QueuedPod, place: Place, event: str) -> None:
        queued.place = place
        self._metrics.incoming_pods["unschedulable" if place is Place.GATED else place.label, event] += 1
        if place in _ASLEEP:
            self.wakeups.sleep(queued)
            return
        if place is Place.ACTIVE:
            key = self._sort_key(queued)
        elif place is Place.BACKOFF:
            key = (self._backoff_end(queued), self._sort_key(queued))
        else:
            key = (self._backoff_end(queued),)
        self._heaps[place].push(queued, key)
        self._on_ready()

    def _leave(self, queued: QueuedPod) -> None:
        if queued.place is Place.IN_FLIGHT:
            self.wakeups.land(queued)
        elif queued.place in _ASLEEP:
            self.wakeups.forget(queued)
        else:
            self._heaps[queued.place].remove(queued)

    def _next_of_first(self) -> QueuedPod | None:
        while self._first:
            if (queued := self._first.popitem(last=False)[0]) in self._heaps[Place.ACTIVE]:
                return queued
        return None

    def _admit_activated(self) -> None:
        """Each pod once, or gated pods whose PreEnqueue activates one another would go round for ever."""
        seen: set[QueuedPod] = set()
        while self._activated:
            batch, self._activated = self._activated, {}
            for queued in batch:
                if queued not in seen and queued.place is not Place.ACTIVE:
                    self._leave(queued)
                    self._admit(queued, Place.ACTIVE, "ForceActivate")
            seen.update(batch)

    def _end_backoffs(self) -> None:
        for place in (Place.BACKOFF, Place.PENALTY):
            while (queued := self._heaps[place].first()) and self._backoff_end(queued) <= self._clock.monotonic():
                self._leave(queued)
                self._enter(queued, Place.ACTIVE, "BackoffComplete")

    def _backoff_end(self, queued: QueuedPod) -> float:
        failures = queued.consecutive_errors or queued.rejections
        if not failures:
            return queued.timestamp
        backoff = self._settings.pod_initial_backoff_seconds << min(failures - 1, 31)
        # Whole seconds, so that pods which failed together come back in priority order.
        return math.ceil(queued.timestamp + min(backoff, self._settings.pod_max_backoff_seconds))

    def _sort_key(self, queued: QueuedPod) -> tuple[Any, ...]:
        try:
            return (self._profiles[queued.pod.spec.scheduler_name].sort_key(queued),)
        except PluginError as error:
            queued.fault = str(error)
            return ()
