"""Every gang that has a pod, kept current by the watch. One for the process, since gangs outlive a reload."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from kuberth.framework import ApiError, Handle, PodInfo
from kuberth.objects import PODS, Pod
from kuberth_plugins.coscheduling.gang import Alarm, Gang, Verdict
from kuberth_plugins.coscheduling.holds import Holds
from kuberth_plugins.coscheduling.metrics import GangMetrics
from kuberth_plugins.coscheduling.terms import GangKey, key_of

ASSEMBLY_SECONDS = 10.0
"""How long after a member's arrival a gang that is not ready waits in silence for the next."""
_REMEMBERED_SECONDS = 600.0
"""Longer than a Job's longest delay before it replaces a pod."""
_LONGEST_REST_SECONDS = 60
_PLUGIN = "Coscheduling"


class Gangs:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.by_key: dict[GangKey, Gang] = {}
        self.by_member: dict[str, Gang] = {}
        self.blocked: dict[Gang, None] = {}
        """Those that lack room, the longest blocked first."""
        self._nominated: dict[Gang, None] = {}
        self.holds = Holds(handle)
        self.metrics = GangMetrics(handle.metrics, self._states)
        self._pods = handle.informer(PODS)
        self._pods.subscribe(self._on_pod_change)

    # Time

    def set_alarm(self, gang: Gang, alarm: Alarm, seconds: float, action: Callable[[], None]) -> None:
        def ring() -> None:
            del gang.alarms[alarm]
            action()

        self.cancel(gang, alarm)
        gang.alarms[alarm] = self._handle.clock.call_later(seconds, ring)

    def cancel(self, gang: Gang, *alarms: Alarm) -> None:
        for alarm in alarms:
            if timer := gang.alarms.pop(alarm, None):
                timer.cancel()

    def reconsider(self, gang: Gang) -> None:
        """Have one member plan afresh."""
        if gang.verdict is not None:
            gang.verdict.stale = True
        unplaced = (member for uid, member in gang.pending.items() if uid not in gang.released)
        if scout := gang.pending.get(gang.verdict.scout if gang.verdict else "") or next(unplaced, None):
            self._handle.activate([scout], first=gang.is_partial or gang.starving)

    def wake_all(self, gang: Gang) -> None:
        gang.asleep = False
        self._handle.activate(gang.unplaced(), first=gang.is_partial)

    def rest(self, gang: Gang, seconds: float) -> None:
        """Make no plan for this long. One that is asked for meanwhile is made at the end."""

        def end() -> None:
            if gang.verdict is None or gang.verdict.stale:
                self.reconsider(gang)

        self.set_alarm(gang, Alarm.REST, seconds, end)

    # Plans

    def abandon(self, gang: Gang, why: str) -> None:
        """Give up a plan, and all the room that was reserved or nominated for it."""
        plan, gang.plan = gang.plan, None
        if plan is None:
            return
        self.metrics.plans.labels("abandoned").inc()
        gang.verdict = Verdict(f"{gang.key} will be planned again: {why}", None, stale=True)
        for uid in plan.waiting:
            if waiting := self._handle.get_waiting_pod(uid):
                waiting.reject(_PLUGIN, gang.verdict.message)
        self.clear_nominations(gang)
        self.rest(gang, min(2**gang.setbacks, _LONGEST_REST_SECONDS))
        gang.setbacks += 1

    def note_nominations(self, gang: Gang, node_names: frozenset[str]) -> None:
        gang.nominated_nodes = node_names
        self._nominated.pop(gang, None)
        if node_names:
            self._nominated[gang] = None

    def clear_nominations(self, gang: Gang) -> None:
        for member in gang.pending.values():
            if self._handle.nominated_node_name(member):
                self._handle.delete_nominated_pod(member)
        self.note_nominations(gang, frozenset())
        self.cancel(gang, Alarm.NOMINATIONS)

    # Bindings

    def defer_preemption(self, preemptor: PodInfo, victims: Iterable[PodInfo]) -> str:
        """Why these must not be evicted yet, or "". The preemptor is woken when that has passed."""
        for victim in victims:
            if (gang := self.by_member.get(victim.uid)) is not None and gang.is_being_bound:
                gang.preemptors[preemptor.uid] = preemptor
                return f"preemption: waiting while {gang.key} is being bound."
        return ""

    def end_binding(self, gang: Gang, uid: str) -> bool:
        """It has succeeded or failed, or the member has left. Returns whether there was one."""
        if gang.released.pop(uid, None) is None:
            return False
        if gang.ever_bound and not gang.placed_count:
            self._start_over(gang)
        while gang.preemptors and not gang.is_being_bound:
            _, preemptor = gang.preemptors.popitem()
            if (own := self.by_member.get(preemptor.uid)) is not None and own.verdict is not None:
                self.reconsider(own)
            else:
                self._handle.activate([preemptor])
        return True

    def _start_over(self, gang: Gang) -> None:
        """No member is placed any longer."""
        gang.ever_bound, gang.cut_short_at = 0, None
        gang.inherited = gang.hurried = gang.overdue = False
        gang.first_seen = self._handle.clock.monotonic()

    # Starvation

    def next_to_hold(self) -> Gang | None:
        """The one starving gang that holds room, or else the one whose turn it is."""
        holder = next((gang for gang in self.holds.by_gang if not gang.is_partial), None)
        waiting = (gang for gang in self.blocked if gang.starving and not gang.hopeless and not gang.nominated_nodes)
        return holder or next((gang for gang in waiting if gang not in self.holds.by_gang), None)

    def end_hold(self, gang: Gang) -> None:
        self.cancel(gang, Alarm.HOLD)
        self.holds.drop(gang)
        if (successor := self.next_to_hold()) and successor not in self.holds.by_gang:
            self.reconsider(successor)

    def unblock(self, gang: Gang) -> None:
        """It no longer lacks room, or its wait starts over."""
        self.blocked.pop(gang, None)
        self.cancel(gang, Alarm.STARVATION)
        was_in_line = gang.starving or gang in self.holds.by_gang
        gang.starving = gang.hopeless = False
        if was_in_line:
            self.end_hold(gang)

    # Members

    def _on_pod_change(self, old: Pod | None, new: Pod | None) -> None:
        uid = (new or old or Pod()).metadata.uid
        if self.holds.kept_out and (new is None or new.spec.node_name):
            self.holds.kept_out.pop(uid, None)
        gang = self.by_member.get(uid)
        is_live = new is not None and not new.metadata.deletion_timestamp and not new.spec.scheduling_gates
        key = key_of(new) if new and is_live else None
        if gang is not None and gang.key != key:
            self._leave(gang, uid, has_vanished=new is None)
        if new is not None and key is not None:
            self._update(key, PodInfo(new))
        if self._nominated and new is not None and new.spec.node_name and not (old and old.spec.node_name):
            for other in self._nominated:
                if new.spec.node_name in other.nominated_nodes and other.key != key:
                    self.reconsider(other)

    def _update(self, key: GangKey, pod: PodInfo) -> None:
        if (gang := self.by_key.get(key)) is None:
            gang = self.by_key[key] = Gang(key, self._handle.clock.monotonic())
        self.cancel(gang, Alarm.FORGETTING)
        self.by_member[pod.uid] = gang
        if not pod.node_name:
            old, gang.pending[pod.uid] = gang.pending.get(pod.uid), pod
            if old is None:
                self._await_more(gang)
            if gang.verdict is not None and (old is None or old.spec != pod.spec):
                gang.verdict.stale = True
            return
        is_new, gang.bound[pod.uid] = pod.uid not in gang.bound, pod
        if is_new:
            gang.ever_bound += 1
            gang.inherited |= not self._pods.synced
            gang.pending.pop(pod.uid, None)
            if not self.end_binding(gang, pod.uid):
                self._changed(gang, pod, "was bound by someone else")

    def _leave(self, gang: Gang, uid: str, *, has_vanished: bool) -> None:
        del self.by_member[uid]
        member = gang.pending.pop(uid, None) or gang.bound.pop(uid)
        self.end_binding(gang, uid)
        gang.refusals.pop(uid, None)
        owner = member.metadata.controller
        if has_vanished and member.node_name and owner and owner.uid not in gang.succeeded_owners:
            self._handle.run_in_background(self._learn_fate(gang.key, member, owner.uid))
        if member.node_name and not gang.placed_count:
            self._start_over(gang)
        if not member.node_name and self._handle.nominated_node_name(member):
            self.clear_nominations(gang)
        self._changed(gang, member, "has left it")
        if not gang.pending and not gang.bound:
            self._forget(gang)

    def _changed(self, gang: Gang, member: PodInfo, how: str) -> None:
        if gang.plan is not None and (member.uid in gang.plan.nodes or member.node_name):
            self.abandon(gang, f"{member.name} {how}")
        if not gang.pending:
            gang.verdict = None
            self.unblock(gang)
            self.clear_nominations(gang)
            self.cancel(gang, Alarm.ASSEMBLY, Alarm.REST, Alarm.COMPLETION)
        elif gang.plan is None and (gang.verdict is not None or gang.asleep or (member.node_name and not gang.hurried)):
            if gang in self.blocked and len(gang.pending) + len(gang.bound) < gang.min_member:
                self.unblock(gang)
                self.clear_nominations(gang)
            self._await_more(gang)
            self.reconsider(gang)

    def _await_more(self, gang: Gang) -> None:
        self.set_alarm(gang, Alarm.ASSEMBLY, ASSEMBLY_SECONDS, partial(self._stop_waiting, gang))

    def _stop_waiting(self, gang: Gang) -> None:
        if gang.asleep:
            self.wake_all(gang)

    def _forget(self, gang: Gang) -> None:
        self.cancel(gang, *Alarm)
        if gang.succeeded_owners:
            self.set_alarm(gang, Alarm.FORGETTING, _REMEMBERED_SECONDS, partial(self.by_key.__delitem__, gang.key))
        else:
            del self.by_key[gang.key]

    async def _learn_fate(self, key: GangKey, member: PodInfo, owner_uid: str) -> None:
        """The watch shows a pod that has ended as deleted. One that succeeded is not replaced, so is not waited for."""
        with suppress(ApiError):
            pod = await self._handle.api.get(PODS, member.namespace, member.name)
            if pod.metadata.uid == member.uid and pod.status.phase == "Succeeded":
                gang = self.by_key.setdefault(key, Gang(key, self._handle.clock.monotonic()))
                gang.succeeded_owners.add(owner_uid)
                if gang.asleep:
                    self.wake_all(gang)
                elif not gang.pending and not gang.bound:
                    self._forget(gang)

    def _states(self) -> Iterator[str]:
        for gang in self.by_key.values():
            if gang.plan is not None:
                yield "starting"
            elif gang.is_partial:
                yield "partial"
            elif gang.nominated_nodes:
                yield "preempting"
            elif gang in self.blocked:
                yield "holding" if gang in self.holds.by_gang else "blocked"
            elif gang.placed_count or gang.pending:
                yield "running" if gang.placed_count else "assembling"
