"""Keeps smaller pods from taking, bit by bit, the room that a gang needs all at once."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from kuberth.framework import Code, CycleState, Handle, NodeToStatus, PodInfo
from kuberth_plugins.coscheduling.args import CoschedulingArgs
from kuberth_plugins.coscheduling.board import Board, Move
from kuberth_plugins.coscheduling.gang import Alarm, Gang
from kuberth_plugins.coscheduling.planner import Planner
from kuberth_plugins.coscheduling.store import Gangs
from kuberth_plugins.default_preemption.victims import VictimFinder

_NEVER_LEAVING = ("DaemonSet", "Node")
"""Kinds of owner. A Node owns its static pods."""
_FIRST_BATCH = 4


class _Waiter:
    """The RoomMaker that supposes that pods end by themselves, on the nodes that are nearest to having room."""

    gone: Sequence[PodInfo] = ()

    def __init__(self, handle: Handle, gang: Gang) -> None:
        self._handle = handle
        self._gang = gang

    def restart(self) -> None:
        """It keeps nothing from move to move."""

    async def find(self, board: Board, state: CycleState, member: PodInfo, statuses: NodeToStatus) -> Move | None:
        nodes = statuses.nodes_with(Code.UNSCHEDULABLE)
        shortage = np.zeros(len(nodes))
        for name, amount in member.requests.items():
            if amount > 0:
                shortage = np.maximum(shortage, 1 - (nodes.allocatable(name) - nodes.requested(name)) / amount)
        # A node that the plan has filled with members alone is as full as any, and will never do.
        order = np.lexsort((shortage, nodes.named(move.node_name for move in board.moves) & (shortage >= 1)))
        finder = VictimFinder(self._handle, state, member, self._may_leave)
        start, size = 0, _FIRST_BATCH
        while start < len(order):
            for node_name, victims in finder.candidates(nodes.select(order[start : start + size])).items():
                return Move(member, node_name, state, victims.pods)
            start, size = start + size, size * 2
        return None

    def _may_leave(self, other: PodInfo) -> bool:
        owner = other.metadata.controller
        is_sibling = other.uid in self._gang.pending or other.uid in self._gang.bound
        return not is_sibling and not (owner and owner.kind in _NEVER_LEAVING)


class Starvation:
    def __init__(self, handle: Handle, gangs: Gangs, args: CoschedulingArgs) -> None:
        self._handle = handle
        self._gangs = gangs
        self._args = args

    def note_blocked(self, gang: Gang) -> None:
        self._gangs.blocked.setdefault(gang)
        if self._args.hold_seconds and not gang.starving and Alarm.STARVATION not in gang.alarms:
            self._gangs.set_alarm(gang, Alarm.STARVATION, self._args.starvation_seconds, partial(self._starve, gang))

    async def hold_if_due(self, planner: Planner) -> str:
        """Hold room, or move the hold to room that has come free. Returns what to tell the members."""
        gang, gangs = planner.gang, self._gangs
        gang.hopeless = False
        head_start = self._head_start(gang)
        if not (head_start or gang in gangs.holds.by_gang or gangs.next_to_hold() is gang):
            return ""
        outcome = await planner.plan(_Waiter(self._handle, gang))
        if not outcome.fits:
            gang.hopeless = True
            gangs.end_hold(gang)
            return "It would not fit even if other pods ended."
        self._hold(gang, [move.placed for move in outcome.moves], head_start or self._args.hold_seconds)
        return "Room is held for it as other pods end."

    def keep_room_of(self, gang: Gang, member: PodInfo) -> None:
        """Its binding has failed, and its siblings' have not."""
        if (seconds := self._head_start(gang)) > 0:
            hold = self._gangs.holds.by_gang.get(gang)
            others = [each for each in hold.members if each.uid != member.uid] if hold else []
            self._hold(gang, [*others, member], seconds)

    def _head_start(self, gang: Gang) -> float:
        """For how much longer a partial gang may hold room without waiting in line."""
        if not gang.is_partial:
            return 0
        now = self._handle.clock.monotonic()
        if gang.cut_short_at is None:
            gang.cut_short_at = now
        return max(gang.cut_short_at + self._args.hold_seconds - now, 0)

    def _hold(self, gang: Gang, members: Sequence[PodInfo], seconds: float) -> None:
        self._gangs.holds.put(gang, members)
        if Alarm.HOLD not in gang.alarms:
            self._gangs.set_alarm(gang, Alarm.HOLD, seconds, partial(self._expire, gang))

    def _starve(self, gang: Gang) -> None:
        gang.starving = True
        if self._gangs.next_to_hold() is gang:
            self._gangs.reconsider(gang)

    def _expire(self, gang: Gang) -> None:
        """It goes to the back of the line."""
        self._gangs.unblock(gang)
        self._gangs.reconsider(gang)
