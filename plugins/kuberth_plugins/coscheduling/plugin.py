"""The extension points. For a pod outside any gang, each is a look-up in a dict."""

from collections.abc import Awaitable, Hashable, Iterable, Iterator
from functools import partial

from kuberth.framework import (
    Action,
    ClusterEvent,
    CycleState,
    FilterPlugin,
    Handle,
    Nodes,
    NodeToStatus,
    PermitPlugin,
    PodInfo,
    PostFilterPlugin,
    PreEnqueuePlugin,
    PreFilterPlugin,
    PreFilterResult,
    Rejection,
    ReservePlugin,
    Status,
)
from kuberth.objects import NODES, PODS, Resource
from kuberth_plugins.coscheduling import topology
from kuberth_plugins.coscheduling.args import CoschedulingArgs
from kuberth_plugins.coscheduling.gang import Alarm, Gang
from kuberth_plugins.coscheduling.judge import Judge, Turn
from kuberth_plugins.coscheduling.store import Gangs
from kuberth_plugins.coscheduling.terms import Declarations, GangKey, PodGroup, TermsError
from kuberth_plugins.default_preemption.groups import tell_preemption
from kuberth_plugins.priority_sort import PrioritySort

_TURN = "turn"
_PLANNING = "planning"
_OUTSIDE_DOMAIN = Status.unresolvable("node(s) were outside the gang's topology domain")
_NOTHING_TO_ADD = Status.unschedulable()
_NEW_ROOM = Action.ADD | Action.UPDATE_LABEL | Action.UPDATE_NODE_ALLOCATABLE | Action.UPDATE_NODE_TAINT


class Coscheduling(
    PrioritySort, PreEnqueuePlugin, PreFilterPlugin, FilterPlugin, PostFilterPlugin, ReservePlugin, PermitPlugin
):
    args: CoschedulingArgs
    is_fallback = True

    def __init__(self, args: CoschedulingArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._gangs = handle.shared(Gangs, lambda: Gangs(handle))
        self._declarations = Declarations(handle, args)
        self._judge = Judge(handle, args, self._gangs, self._declarations, self._planning_state)
        for resource, informer in self._declarations.informers.items():
            informer.subscribe(partial(self._on_group_change, resource))

    def pre_enqueue(self, pod: PodInfo) -> Status | None:
        """While a controller is still creating the pods, they wait here, which writes nothing."""
        if (gang := self._gang_of(pod)) is None:
            return None
        try:
            self._judge.terms_if_ready(gang, pod)
        except TermsError as error:
            if Alarm.ASSEMBLY not in gang.alarms:
                return None  # to be reported
            gang.asleep = True
            return Status.unresolvable(f"{gang.key}: {error}")
        if gang.is_partial and not gang.hurried:
            gang.hurried = True
            self._gangs.wake_all(gang)
        elif gang.asleep and Alarm.ASSEMBLY in gang.alarms:
            self._gangs.wake_all(gang)
        return None

    def prepare(self, state: CycleState, pod: PodInfo) -> Awaitable[None] | None:
        gang = self._gang_of(pod)
        return None if gang is None else self._take_turn(state, gang, pod)

    def pre_filter(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Status | PreFilterResult | None:
        if not self._gangs.by_key:
            return Status.skip()
        tell_preemption(state, self)
        gang, turn = self._gang_of(pod), self._turn(state)
        if gang is not None and turn is None and not state.read(_PLANNING, False):
            if self._is_reserved(gang, pod):  # a recheck
                return Status.skip()
            state.write(_TURN, turn := self._judge.suppose_turn(gang, pod))
        if turn is not None and turn.verdict is not None:
            return Status.unresolvable(turn.verdict.message)
        if turn is not None and turn.node_name:
            return PreFilterResult(frozenset([turn.node_name]))
        if turn is not None and turn.terms is not None:
            return self._near_the_others(turn, turn.terms.preferred_topology, pod, nodes)
        return None if self._gangs.holds.by_gang else Status.skip()

    def filter_nodes(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Iterator[Rejection]:
        turn = self._turn(state)
        if turn is not None and turn.terms is not None and not turn.node_name and turn.terms.required_topology:
            yield ~topology.allowed(nodes, turn.terms.required_topology, _anchors(turn.gang)), _OUTSIDE_DOMAIN
        yield from self._gangs.holds.rejections(pod, self._gang_of(pod), nodes)

    async def post_filter(self, state: CycleState, pod: PodInfo, statuses: NodeToStatus) -> Status:
        if (turn := self._turn(state)) is None:
            return _NOTHING_TO_ADD
        if turn.verdict is not None:
            if turn.planner is not None:
                await self._judge.make_room(turn.planner, turn.verdict)
            return Status.unschedulable(turn.verdict.remark) if turn.verdict.remark else _NOTHING_TO_ADD
        if turn.node_name and turn.gang.plan is not None:
            turn.gang.refusals.setdefault(pod.uid, set()).add(turn.node_name)
            self._judge.launches.abandon(turn.gang, f"{pod.name} no longer fits node {turn.node_name}")
        return _NOTHING_TO_ADD

    def reserve(self, state: CycleState, pod: PodInfo, node_name: str) -> None:
        if (turn := self._turn(state)) is not None and turn.supposed:
            turn.gang.supposed.add(pod.uid)

    def unreserve(self, state: CycleState, pod: PodInfo, node_name: str) -> None:
        if (turn := self._turn(state)) is None or turn.terms is None:
            return
        if turn.supposed:
            turn.gang.supposed.discard(pod.uid)
        elif turn.plan is turn.gang.plan or pod.uid in turn.gang.released:
            self._judge.launches.member_failed(turn.gang, turn.terms, pod.on(node_name))

    def permit(self, state: CycleState, pod: PodInfo, node_name: str) -> Status | None:
        if (turn := self._turn(state)) is None or turn.terms is None:
            return None
        if turn.plan is not turn.gang.plan and not turn.single:  # it ended while an extender was being asked
            return Status.unschedulable(f"{turn.gang.key} has changed meanwhile")
        return self._judge.launches.permit(turn.gang, turn.terms, pod.on(node_name))

    def events_to_register(self) -> list[ClusterEvent]:
        return [
            ClusterEvent(PODS, Action.DELETE | Action.UPDATE_POD_SCALE_DOWN, self._should_look_again),
            ClusterEvent(NODES, _NEW_ROOM | Action.DELETE, self._should_look_again),
        ]

    # What preemption asks

    def preempts_as_group(self, state: CycleState) -> bool:
        turn = self._turn(state.view(self.name))
        return turn is not None and not turn.single

    def defer_preemption(self, preemptor: PodInfo, victims: Iterable[PodInfo]) -> str:
        return self._gangs.defer_preemption(preemptor, victims)

    def slack(self, pod: PodInfo) -> tuple[Hashable, int] | None:
        if (gang := self._gang_of(pod)) is None:
            return None
        try:
            min_member = self._declarations.terms(gang.key, gang.sample).min_member
        except TermsError:
            return None
        if min_member <= 1:
            return None
        # One that has started and is below its minimum may only have had members succeed.
        return gang, max(gang.placed_count - min_member, -1 if gang.is_partial else 0)

    def _gang_of(self, pod: PodInfo) -> Gang | None:
        gang = self._gangs.by_member.get(pod.uid)
        return gang if gang is not None and self._declarations.covers(gang.key) else None

    def _turn(self, state: CycleState) -> Turn | None:
        turn: Turn | None = state.read(_TURN, None)
        return turn

    async def _take_turn(self, state: CycleState, gang: Gang, pod: PodInfo) -> None:
        state.write(_TURN, await self._judge.take_turn(gang, pod))
        tell_preemption(state, self)  # an earlier plugin's rejection may keep our PreFilter from running

    def _planning_state(self) -> CycleState:
        state = CycleState()
        state.view(self.name).write(_PLANNING, True)
        return state

    def _is_reserved(self, gang: Gang, pod: PodInfo) -> bool:
        return pod.uid in gang.bound or pod.uid in gang.released or bool(gang.plan and pod.uid in gang.plan.waiting)

    def _near_the_others(self, turn: Turn, key: str, pod: PodInfo, nodes: Nodes) -> PreFilterResult | None:
        """A member that is placed singly joins the rest in their preferred domain, if it fits there."""
        if not key or turn.terms is None or (value := topology.home(nodes, key, _anchors(turn.gang))) is None:
            return None
        near = nodes.label(key).equals(value)
        if required := turn.terms.required_topology:
            near = near & topology.allowed(nodes, required, _anchors(turn.gang))
        best, _ = self.handle.best_nodes(self._planning_state(), pod, nodes.select(near))
        return PreFilterResult(frozenset(nodes.select(near).names)) if len(best) else None

    def _should_look_again(self, pod: PodInfo, old: object, new: object) -> bool:
        """One member asks for all."""
        if (gang := self._gang_of(pod)) is None:
            return True
        if gang.verdict is None:
            return not gang.asleep and gang.plan is None
        if pod.uid == gang.verdict.scout and gang in self._gangs.holds.by_gang:
            self._gangs.reconsider(gang)  # before another pod takes the room
        return pod.uid == gang.verdict.scout

    def _on_group_change(self, resource: Resource[PodGroup], old: PodGroup | None, new: PodGroup | None) -> None:
        meta = (new or old or PodGroup()).metadata
        gang = self._gangs.by_key.get(GangKey(resource, meta.namespace, meta.name))
        if gang is None or (old and new and _what_terms_read(old) == _what_terms_read(new)):
            return
        if gang.asleep:
            self._gangs.wake_all(gang)
        elif gang.verdict is not None:
            self._gangs.reconsider(gang)


def _anchors(gang: Gang) -> Iterator[PodInfo]:
    yield from gang.placed()
    yield from gang.plan.waiting.values() if gang.plan else ()


def _what_terms_read(group: PodGroup) -> object:
    return group.spec, group.metadata.annotations, group.status.phase == "Running" and group.status.succeeded > 0
