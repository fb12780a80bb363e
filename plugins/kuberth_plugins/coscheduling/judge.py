"""Decides what becomes of one member's attempt, and plans the gang when that is due."""

from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TypeVar

from kuberth.framework import CycleState, Handle, PluginError, PodInfo
from kuberth_plugins.coscheduling.args import CoschedulingArgs
from kuberth_plugins.coscheduling.gang import Alarm, Gang, Plan, Verdict
from kuberth_plugins.coscheduling.launch import Launches
from kuberth_plugins.coscheduling.planner import Outcome, Planner
from kuberth_plugins.coscheduling.preemption import GangPreemption
from kuberth_plugins.coscheduling.shortfall import describe
from kuberth_plugins.coscheduling.starvation import Starvation
from kuberth_plugins.coscheduling.store import Gangs
from kuberth_plugins.coscheduling.terms import Declarations, Terms, TermsError, role_of

T = TypeVar("T")

_MOST_WATCHERS = 4
_FREE_STEPS = 100
_REST_SECONDS_PER_STEP = 0.004
"""After a longer plan that fails: some ten times what it took, so a large blocked gang cannot hog the scheduler."""
_REST_AFTER_ERROR_SECONDS = 30.0


@dataclass(frozen=True)
class Turn:
    """One member's attempt. With neither a node nor a verdict, the member looks for a node as any pod does."""

    gang: Gang
    terms: Terms | None
    node_name: str = ""
    plan: Plan | None = None
    verdict: Verdict | None = None
    planner: Planner | None = None
    """Set if the verdict was reached in this attempt."""
    single: bool = False
    """The gang has started, so the member may preempt by itself."""
    supposed: bool = False
    """It is a question, as from `kuberth explain`, and no attempt."""

    def __deepcopy__(self, memo: object) -> "Turn":
        return self


class Judge:
    def __init__(
        self,
        handle: Handle,
        args: CoschedulingArgs,
        gangs: Gangs,
        declarations: Declarations,
        new_state: Callable[[], CycleState],
    ) -> None:
        self._handle = handle
        self._args = args
        self._gangs = gangs
        self._declarations = declarations
        self._new_state = new_state
        self._starvation = Starvation(handle, gangs, args)
        self.launches = Launches(handle, gangs, declarations, self._starvation)
        preempts = "DefaultPreemption" in handle.list_plugins()["postFilter"]
        self._preemption = GangPreemption(handle, gangs) if preempts else None

    def terms_if_ready(self, gang: Gang, pod: PodInfo) -> Terms:
        """Raises TermsError. It takes the same time for a gang of any size."""
        terms = self._declarations.terms(gang.key, gang.sample)
        gang.min_member = terms.min_member
        if gang.need(terms, pod) and (count := len(gang.pending) + len(gang.bound)) < terms.min_member:
            raise TermsError(f"only {count} of its {terms.min_member} pods exist and are free of scheduling gates")
        return terms

    async def take_turn(self, gang: Gang, pod: PodInfo) -> Turn:
        try:
            terms = self.terms_if_ready(gang, pod)
        except TermsError as error:
            return self._not_ready(gang, error)
        if gang.plan is not None and pod.uid in gang.plan.steered:
            self.launches.abandon(gang, f"the attempt to place {pod.name} failed")
        if gang.plan is not None:
            return self._follow_plan(gang, terms, pod)
        if not (need := gang.need(terms, pod)):
            if gang.verdict is not None:  # as when minMember is lowered
                self._stand_down(gang)
                self._gangs.wake_all(gang)
            return Turn(gang, terms, single=True)
        if gang.is_partial:
            self.launches.expect_completion(gang, terms)
        if verdict := self._standing_verdict(gang, terms, pod):
            return Turn(gang, terms, verdict=verdict)

        planner = Planner(self._handle, gang, terms, need, self._new_state, waits=True)
        try:
            self._check_members(planner, terms)
            return await self._plan(planner, terms, pod)
        except TermsError as error:
            return self._not_ready(gang, error)
        except PluginError as error:
            return Turn(gang, terms, verdict=self._could_not_plan(gang, terms, error))

    def suppose_turn(self, gang: Gang, pod: PodInfo) -> Turn:
        """What an attempt would find, with nothing changed. Raises PluginError."""
        try:
            terms = self.terms_if_ready(gang, pod)
            if gang.supposed or gang.plan is not None or not (need := gang.need(terms, pod)):
                return Turn(gang, terms, single=True, supposed=True)
            planner = Planner(self._handle, gang, terms, need, self._new_state, waits=False)
            planner.members = [pod if each.uid == pod.uid else each for each in planner.members]
            self._check_members(planner, terms)
        except TermsError as error:
            return Turn(gang, None, verdict=Verdict(f"{gang.key}: {error}", None), supposed=True)
        if (outcome := _without_waiting(planner.plan())).fits:
            node_name = next((move.node_name for move in outcome.moves if move.member.uid == pod.uid), "")
            return Turn(gang, terms, node_name, supposed=True)
        return Turn(gang, terms, verdict=Verdict(describe(gang, terms, outcome), terms), planner=planner, supposed=True)

    async def make_room(self, planner: Planner, verdict: Verdict) -> None:
        """By preemption, or else by waiting for it. The verdict's remark says how it went."""
        gang, started, remarks = planner.gang, perf_counter(), []
        try:
            if self._preemption is not None:
                remarks.append(await self._preemption.preempt(planner))
            if not gang.nominated_nodes:
                remarks.append(await self._starvation.hold_if_due(planner))
            elif gang.starving or gang in self._gangs.holds.by_gang:
                self._gangs.end_hold(gang)
        except PluginError as error:
            remarks.append(self._could_not_plan(gang, verdict.terms, error).message)
        else:
            self._rest_after(planner)
        verdict.remark = " ".join(filter(None, remarks))
        self._gangs.metrics.plan_duration.observe(perf_counter() - started)

    async def _plan(self, planner: Planner, terms: Terms, pod: PodInfo) -> Turn:
        gang, metrics = planner.gang, self._gangs.metrics
        with metrics.plan_duration.time():
            outcome = await planner.plan()
        metrics.plans.labels("fits" if outcome.fits else "no_room").inc()
        if outcome.fits:
            self.launches.adopt(gang, outcome, pod.uid)
            return self._follow_plan(gang, terms, pod)
        return Turn(gang, terms, verdict=self._blocked(planner, terms, outcome, pod), planner=planner)

    def _follow_plan(self, gang: Gang, terms: Terms, pod: PodInfo) -> Turn:
        assert gang.plan is not None
        if node_name := gang.plan.nodes.get(pod.uid, ""):
            gang.plan.steered.add(pod.uid)
        elif gang.plan.unreserved:  # it might take the room of a member that is needed
            return Turn(gang, terms, verdict=Verdict(f"{gang.key}: the members that it needs go first", terms))
        return Turn(gang, terms, node_name, gang.plan)

    def _standing_verdict(self, gang: Gang, terms: Terms, pod: PodInfo) -> Verdict | None:
        if (verdict := gang.verdict) is None:
            return None
        verdict.stale |= verdict.terms != terms or pod.uid in verdict.watchers
        return verdict if Alarm.REST in gang.alarms or not verdict.stale else None

    def _blocked(self, planner: Planner, terms: Terms, outcome: Outcome, pod: PodInfo) -> Verdict:
        gang, stuck = planner.gang, outcome.stuck[:_MOST_WATCHERS]
        watchers = [*(each.member.uid for each in stuck), planner.members[0].uid]
        is_news = gang.verdict is None or gang.verdict.terms != terms
        verdict = gang.verdict = Verdict(describe(gang, terms, outcome), terms, watchers[0], frozenset(watchers))
        for member, statuses, _ in stuck:
            self._handle.wake_when_helped(member, statuses)
        if is_news:  # each is marked unschedulable, for autoscalers
            self._handle.activate(member for member in planner.members if member.uid != pod.uid)
        self._starvation.note_blocked(gang)
        self._rest_after(planner)
        if gang.refusals or any(each.refusal for each in stuck):  # no event says when these nodes are worth a new try
            gang.refusals.clear()
            verdict.stale = True
            self._gangs.rest(gang, _REST_AFTER_ERROR_SECONDS)
        return verdict

    def _rest_after(self, planner: Planner) -> None:
        for_size = planner.steps * _REST_SECONDS_PER_STEP if planner.steps > _FREE_STEPS else 0
        if seconds := max(for_size, self._args.pod_group_backoff_seconds):
            self._gangs.rest(planner.gang, seconds)

    def _could_not_plan(self, gang: Gang, terms: Terms | None, error: PluginError) -> Verdict:
        self._gangs.metrics.plans.labels("error").inc()
        self._stand_down(gang)
        gang.verdict = Verdict(f"{gang.key} could not be planned: {error}", terms, stale=True)
        self._gangs.rest(gang, _REST_AFTER_ERROR_SECONDS)
        return gang.verdict

    def _not_ready(self, gang: Gang, error: TermsError) -> Turn:
        if gang.plan is not None:
            self.launches.abandon(gang, str(error))
        if not gang.asleep:
            self._stand_down(gang)
        gang.asleep = True
        return Turn(gang, None, verdict=Verdict(f"{gang.key}: {error}", None))

    def _stand_down(self, gang: Gang) -> None:
        gang.verdict = None
        self._gangs.unblock(gang)
        self._gangs.clear_nominations(gang)

    def _check_members(self, planner: Planner, terms: Terms) -> None:
        """Raises TermsError."""
        if (count := len(planner.members)) < planner.need:
            name = self._handle.profile_name
            raise TermsError(f"{planner.need} pods must be placed together, but only {count} name scheduler {name}")
        if unreadable := next((member for member in planner.members if member.unreadable), None):
            raise TermsError(f"could not read pod {unreadable.name}: {unreadable.unreadable}")
        for role, count in (planner.gang.roles_needed(terms) - Counter(map(role_of, planner.members))).items():
            raise TermsError(f"it needs {count} more pod(s) of task {role}")


def _without_waiting(work: Coroutine[Any, Any, T]) -> T:
    try:
        work.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    work.close()
    raise RuntimeError("a plan that must not wait did")
