"""Carries a plan out: members are steered to their nodes, wait at Permit, and are released together or not at all."""

from functools import partial

import structlog

from kuberth.framework import Handle, PodInfo, Status
from kuberth_plugins.coscheduling.gang import Alarm, Gang, Plan
from kuberth_plugins.coscheduling.planner import Outcome
from kuberth_plugins.coscheduling.starvation import Starvation
from kuberth_plugins.coscheduling.store import Gangs
from kuberth_plugins.coscheduling.terms import Declarations, Terms

_PLUGIN = "Coscheduling"
_POLL_SECONDS = 0.1

log = structlog.get_logger()


class Launches:
    def __init__(self, handle: Handle, gangs: Gangs, declarations: Declarations, starvation: Starvation) -> None:
        self._handle = handle
        self._gangs = gangs
        self._declarations = declarations
        self._starvation = starvation

    def adopt(self, gang: Gang, outcome: Outcome, planner_uid: str) -> None:
        """The members go next, so no other pod can take their room. That is far cheaper than nominating them."""
        nodes = {move.member.uid: move.node_name for move in outcome.moves}
        gang.plan, gang.verdict = Plan(nodes, set(nodes)), None
        for member in gang.pending.values():
            if self._handle.nominated_node_name(member) not in ("", nodes.get(member.uid)):
                self._handle.delete_nominated_pod(member)
        self._handle.activate((move.member for move in outcome.moves if move.member.uid != planner_uid), first=True)

    def permit(self, gang: Gang, terms: Terms, member: PodInfo) -> Status | None:
        """Even the last member waits, since a later Permit plugin may yet reject it."""
        plan = gang.plan
        if plan is None:
            gang.released[member.uid] = member
            return None
        plan.waiting[member.uid] = member
        if member.uid in plan.unreserved:
            plan.unreserved.remove(member.uid)
            if not plan.unreserved:
                self._handle.run_in_background(self._release(gang, plan))
        return Status.wait(terms.timeout)

    def member_failed(self, gang: Gang, terms: Terms, member: PodInfo) -> None:
        """At or after Reserve. `member` is on the node that it had."""
        if gang.plan is not None and member.uid in gang.plan.nodes:
            self.abandon(gang, f"{member.name} lost its place on node {member.node_name}")
        elif gang.plan is not None:
            gang.plan.waiting.pop(member.uid, None)
        if self._gangs.end_binding(gang, member.uid) and gang.is_partial:
            self._starvation.keep_room_of(gang, member)
            self.expect_completion(gang, terms)

    def abandon(self, gang: Gang, why: str) -> None:
        self._gangs.abandon(gang, why)
        self._warn(gang, "GangPlanAbandoned", f"No member was bound, and the gang is planned again: {why}")

    def expect_completion(self, gang: Gang, terms: Terms) -> None:
        if Alarm.COMPLETION not in gang.alarms and not gang.overdue:
            self._gangs.set_alarm(gang, Alarm.COMPLETION, terms.timeout, partial(self._report_overdue, gang, terms))

    async def _release(self, gang: Gang, plan: Plan) -> None:
        while gang.plan is plan:
            waiting = {each.pod.uid: each for each in self._handle.waiting_pods() if each.pod.uid in plan.waiting}
            if lost := [plan.waiting[uid] for uid in plan.nodes if uid not in waiting]:
                self.abandon(gang, f"{lost[0].name} lost its place on node {lost[0].node_name}")
            elif unfit := [plan.waiting[uid] for uid in plan.nodes if not waiting[uid].recheck().is_success]:
                self.abandon(gang, f"{unfit[0].name} no longer fits node {unfit[0].node_name}")
            elif any(waiting[uid].pending_plugins != [_PLUGIN] for uid in plan.nodes):
                await self._handle.clock.sleep(_POLL_SECONDS)  # nothing tells us when other plugins allow a pod
            else:
                gang.plan = None
                for uid, each in waiting.items():
                    if uid in gang.pending:
                        gang.released[uid] = plan.waiting[uid]
                    each.allow(_PLUGIN)
                self._started(gang, len(plan.nodes))

    def _started(self, gang: Gang, count: int) -> None:
        gangs = self._gangs
        gangs.metrics.wait.observe(self._handle.clock.monotonic() - gang.first_seen)
        gang.setbacks = 0
        gang.refusals.clear()
        gangs.unblock(gang)
        gangs.note_nominations(gang, frozenset())
        gangs.cancel(gang, Alarm.NOMINATIONS)
        gangs.wake_all(gang)
        log.debug("Released a gang", gang=str(gang.key), members=count)

    def _report_overdue(self, gang: Gang, terms: Terms) -> None:
        if gang.pending and len(gang.bound) < terms.min_member and gang.ever_bound < terms.min_member:
            gang.overdue = True
            self._gangs.metrics.incomplete.inc()
            note = f"Only {len(gang.bound)} of {terms.min_member} members were bound within {terms.timeout:g}s"
            log.warning("A gang is incomplete", gang=str(gang.key), bound=len(gang.bound), min_member=terms.min_member)
            self._warn(gang, "GangIncomplete", f"{note}. {gang.verdict.message if gang.verdict else ''}")

    def _warn(self, gang: Gang, reason: str, note: str) -> None:
        if subject := self._declarations.group(gang.key) or (gang.sample if gang.pending else None):
            self._handle.events.record(subject, "Warning", reason, "Scheduling", note.strip())
