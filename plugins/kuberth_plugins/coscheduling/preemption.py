"""Evicts for a gang only if all of it then fits, with DefaultPreemption's choice of victims, events and bounds."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial

from kuberth.framework import Code, CycleState, Handle, NodeToStatus, PodInfo
from kuberth_plugins.coscheduling.board import Board, Move
from kuberth_plugins.coscheduling.gang import Alarm, Gang
from kuberth_plugins.coscheduling.planner import Planner
from kuberth_plugins.coscheduling.store import Gangs
from kuberth_plugins.default_preemption.evictions import Evictions, displace_nominees
from kuberth_plugins.default_preemption.extenders import accepted_by
from kuberth_plugins.default_preemption.victims import VictimFinder

REVIEW_SECONDS = 30.0
"""How often a gang that waits for its victims checks that its plan still holds."""
_CANDIDATES_FOR_A_GANG = 2000
_CANDIDATES_FOR_A_MEMBER = (8, 100)


@dataclass(frozen=True, slots=True)
class _Below:
    priority: int

    def count(self, pod: PodInfo) -> bool:
        return pod.priority < self.priority

    def required_tags(self) -> tuple[()]:
        return ()


class _Evictor:
    """The RoomMaker that takes pods of lower priority."""

    def __init__(self, handle: Handle, evictions: Evictions, planner: Planner, gone: Sequence[PodInfo]) -> None:
        self.gone = gone
        self._handle = handle
        self._patience = evictions.patience
        self._gang = planner.gang
        fewest, most = _CANDIDATES_FOR_A_MEMBER
        self._wanted = min(max(_CANDIDATES_FOR_A_GANG // planner.need, fewest), most)
        self._spent: Counter[Hashable] = Counter()

    def restart(self) -> None:
        self._spent.clear()

    async def find(self, board: Board, state: CycleState, member: PodInfo, statuses: NodeToStatus) -> Move | None:
        if member.spec.preemption_policy == "Never":
            return None
        nodes = statuses.nodes_with(Code.UNSCHEDULABLE)
        nodes = nodes.select(nodes.count_pods(_Below(member.priority)) > 0)
        finder = VictimFinder(self._handle, state, member, partial(self._may_evict, member), self._spent)
        candidates = finder.sample(nodes, self._wanted)
        extenders = [each for each in self._handle.extenders if "preempt" in each.verbs and each.is_interested(member)]
        if candidates and extenders:
            candidates = await board.outside(accepted_by(extenders, member, candidates, self._handle.nodes))
        if not candidates:
            return None
        node_name = finder.least_harmful(candidates)
        finder.spend(candidates[node_name].pods)
        return Move(member, node_name, state, candidates[node_name].pods)

    def _may_evict(self, member: PodInfo, other: PodInfo) -> bool:
        is_sibling = other.uid in self._gang.pending or other.uid in self._gang.bound
        return not is_sibling and self._patience.may_evict(member, other)


class GangPreemption:
    def __init__(self, handle: Handle, gangs: Gangs) -> None:
        self._handle = handle
        self._gangs = gangs
        self._evictions = handle.shared(Evictions, lambda: Evictions(handle))

    async def preempt(self, planner: Planner) -> str:
        """Nominate all the members that are needed, or none. Returns what to tell them, and raises PluginError."""
        handle, gang, patience = self._handle, planner.gang, self._evictions.patience
        if all(member.spec.preemption_policy == "Never" for member in planner.members):
            self._gangs.clear_nominations(gang)
            return "preemption: not eligible due to preemptionPolicy=Never."
        self._evictions.attempts.inc()
        nominees = {name: member for member in planner.members if (name := handle.nominated_node_name(member))}
        stuck = [member for member in nominees.values() if patience.report_stuck_victims(handle, member)]
        leaving = [
            victim
            for name, member in nominees.items()
            if (node := handle.nodes.get(name))
            for victim in self._evictions.awaited_by(member, node)
        ]

        outcome = await planner.plan(_Evictor(handle, self._evictions, planner, leaving))
        if not outcome.fits:
            if stuck:  # with nowhere else to go, it keeps its claim on their room
                self._keep(gang, frozenset(nominees))
            else:
                self._gangs.clear_nominations(gang)
            return "preemption: no set of victims makes room for the whole gang."

        leader = planner.members[0]  # the rounds are counted against one member
        victims = [victim for move in outcome.moves for victim in move.victims]
        if victims and (paused := patience.report_pause(handle, leader)):
            self._gangs.clear_nominations(gang)
            return paused
        if deferred := self._gangs.defer_preemption(leader, victims):
            return deferred
        self._nominate(planner, outcome.moves)
        if victims:
            self._gangs.metrics.plans.labels("preempted").inc()
            self._evictions.start(handle, leader, victims)
        count = len(victims) + len(leaving)
        return f"preemption: the whole gang fits once {count} preempted pod(s) have left."

    def _nominate(self, planner: Planner, moves: Sequence[Move]) -> None:
        node_names = {move.member.uid: move.node_name for move in moves}
        for move in moves:
            if move.victims:
                displace_nominees(self._handle, move.member, move.node_name)
        for member in planner.members:
            if (node_name := node_names.get(member.uid, "")) != self._handle.nominated_node_name(member):
                self._handle.add_nominated_pod(member, node_name)
        self._keep(planner.gang, frozenset(node_names.values()))

    def _keep(self, gang: Gang, node_names: frozenset[str]) -> None:
        self._gangs.note_nominations(gang, node_names)
        self._gangs.set_alarm(gang, Alarm.NOMINATIONS, REVIEW_SECONDS, partial(self._gangs.reconsider, gang))
