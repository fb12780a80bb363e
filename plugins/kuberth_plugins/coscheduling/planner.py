"""Finds nodes for enough of a gang's members on a what-if view, with the profile's own plugins. It changes nothing.

Members are placed one by one, the largest first. That can miss a packing of members that differ, so a few other orders
are tried before giving up.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from time import perf_counter
from typing import NamedTuple, Protocol

import msgspec
import numpy as np

from kuberth.framework import CycleState, Handle, Mask, Nodes, NodeToStatus, PluginError, PodInfo
from kuberth_plugins.coscheduling.board import Board, Move, Pace
from kuberth_plugins.coscheduling.chooser import Chooser
from kuberth_plugins.coscheduling.gang import Gang
from kuberth_plugins.coscheduling.terms import Terms, role_of
from kuberth_plugins.coscheduling.topology import Domain, domains

LONGEST_PLAN_SECONDS = 20.0
_MOST_DOMAINS_TO_EMPTY = 8
_MOST_TO_SCORE_EACH = 32


class Stuck(NamedTuple):
    member: PodInfo
    statuses: NodeToStatus
    refusal: str = ""
    """From Reserve, if a node passed the filters."""


@dataclass
class Outcome:
    need: int
    domain: str = ""
    moves: list[Move] = field(default_factory=list)
    left: list[PodInfo] = field(default_factory=list)
    """The members that did not fit."""
    stuck: list[Stuck] = field(default_factory=list)
    """Those of them that were tried. One stands for its replicas."""
    lacking: dict[str, int] = field(default_factory=dict)
    """Of the group's minResources."""

    @property
    def fits(self) -> bool:
        return len(self.moves) >= self.need and not self.lacking


class RoomMaker(Protocol):
    """Supposes that other pods leave."""

    gone: Sequence[PodInfo]

    def restart(self) -> None: ...
    async def find(self, board: Board, state: CycleState, member: PodInfo, statuses: NodeToStatus) -> Move | None: ...


class Planner:
    """Serves one attempt. Its methods raise PluginError."""

    def __init__(
        self, handle: Handle, gang: Gang, terms: Terms, need: int, new_state: Callable[[], CycleState], *, waits: bool
    ) -> None:
        """Unless it `waits`, it never gives way to the event loop, and asks no extender."""
        self.gang = gang
        self.need = need
        self.members = [each for each in gang.unplaced() if each.spec.scheduler_name == handle.profile_name]
        self.steps = 0
        self._handle = handle
        self._terms = terms
        self._new_state = new_state
        self._waits = waits
        self._extenders_allow: dict[Hashable, Mask] = {}
        self._deadline = perf_counter() + LONGEST_PLAN_SECONDS

    @cached_property
    def _shapes(self) -> dict[str, Hashable]:
        return {member.uid: _shape(member) for member in self.members}

    async def plan(self, room_maker: RoomMaker | None = None) -> Outcome:
        """The first outcome that fits, or else the nearest."""
        nodes, pace = self._handle.nodes, Pace() if self._waits else None
        await self._ask_extenders(nodes)
        largest_first = sorted(self.members, key=self._rank(nodes))
        nearest = None
        for domain in self._domains(nodes, when_emptied=room_maker is not None):
            tried: list[Outcome] = []
            for order in self._orders(largest_first, tried):
                tried.append(outcome := await self._try(order, domain, room_maker, pace))
                if outcome.fits:
                    return outcome
                if nearest is None or len(outcome.moves) >= len(nearest.moves):
                    nearest = outcome
        return nearest or Outcome(self.need)

    def _domains(self, nodes: Nodes, *, when_emptied: bool) -> Iterator[Domain]:
        """Where members are nominated comes first, so that a gang does not preempt in one rack after another."""
        demand = self._least_demand() if self._terms.required_topology or self._terms.preferred_topology else {}
        found = domains(nodes, self._terms, list(self.gang.placed()), demand, when_emptied=when_emptied)
        if not when_emptied:
            return found
        nominated = nodes.named(map(self._handle.nominated_node_name, self.members))
        return iter(sorted(found, key=lambda each: not (each.mask & nominated).any())[:_MOST_DOMAINS_TO_EMPTY])

    def _least_demand(self) -> dict[str, int]:
        resources = {name for member in self.members for name in member.requests}
        return {"pods": self.need} | {
            name: sum(sorted(member.requests.get(name, 0) for member in self.members)[: self.need])
            for name in resources
        }

    def _rank(self, nodes: Nodes) -> Callable[[PodInfo], tuple[object, ...]]:
        resources = {name for member in self.members for name in member.requests}
        largest = {name: int(nodes.allocatable(name).max(initial=1)) or 1 for name in resources}

        def rank(member: PodInfo) -> tuple[object, ...]:
            share = max((amount / largest[name] for name, amount in member.requests.items()), default=0)
            return not self._handle.nominated_node_name(member), -member.priority, -share

        return rank

    def _orders(self, largest_first: list[PodInfo], tried: list[Outcome]) -> Iterator[list[PodInfo]]:
        """The caller adds each order's outcome to `tried`."""
        yield largest_first
        if len(set(self._shapes.values())) == 1:
            return
        stuck = {self._shapes[each.member.uid] for each in tried[0].stuck}
        seen = [largest_first]
        for order in (
            sorted(largest_first, key=lambda each: self._shapes[each.uid] not in stuck),  # others took their nodes
            sorted(largest_first, key=lambda each: self._shapes[each.uid] in stuck),  # they need a sibling there first
            largest_first[::-1],
        ):
            if order not in seen:
                seen.append(order)
                yield order

    async def _try(
        self, order: list[PodInfo], domain: Domain, room_maker: RoomMaker | None, pace: Pace | None
    ) -> Outcome:
        outcome, roles = Outcome(self.need, domain.label), self.gang.roles_needed(self._terms)
        chooser = Chooser(self._handle, reuses_ties=self.need > _MOST_TO_SCORE_EACH)
        hopeless: set[Hashable] = set()
        within = self._handle.nodes.select(domain.mask)
        if room_maker is not None:
            room_maker.restart()
        with Board(self._handle, room_maker.gone if room_maker else (), pace) as board:
            outcome.moves = board.moves
            for member in order:
                if not roles[role_of(member)] and self.need - len(board.moves) <= roles.total():
                    continue
                if self._shapes[member.uid] in hopeless:
                    outcome.left.append(member)
                elif stuck := await self._place(board, chooser, member, within, room_maker):
                    outcome.left.append(member)
                    outcome.stuck.append(stuck)
                    if not _has_claims(member) and member.uid not in self.gang.refusals:
                        hopeless.add(self._shapes[member.uid])
                elif roles:
                    roles -= Counter([role_of(member)])
            if len(board.moves) >= self.need:
                outcome.lacking = self._lacking(within, board.moves)
        return outcome

    async def _place(
        self, board: Board, chooser: Chooser, member: PodInfo, nodes: Nodes, room_maker: RoomMaker | None
    ) -> Stuck | None:
        await board.share_the_loop()
        if perf_counter() > self._deadline:
            raise PluginError("PreFilter", "Coscheduling", f"found no plan within {LONGEST_PLAN_SECONDS:.0f}s")
        self.steps += 1
        if (allowed := self._extenders_allow.get(self._shapes[member.uid])) is not None:
            nodes = nodes.select(allowed[nodes.rows])
        if refused := self.gang.refusals.get(member.uid):
            nodes = nodes.select(~nodes.named(refused))
        state = self._new_state()
        node_name, statuses = chooser.choose(state, member, self._shapes[member.uid], nodes)
        move = Move(member, node_name, state) if node_name else None
        if move is None and room_maker is not None:
            move = await room_maker.find(board, state, member, statuses)
        if move is None:
            return Stuck(member, statuses)
        status = board.make(move)
        return None if status.is_success else Stuck(member, statuses, status.message)

    def _lacking(self, nodes: Nodes, moves: list[Move]) -> dict[str, int]:
        """As scheduler-plugins, by the sum over the nodes, in which the gang's own room counts as free."""
        lacking = {}
        members = [*self.gang.placed(), *(move.member for move in moves)]
        for name, wanted in self._terms.min_resources.items():
            if nodes.all.allocatable(name).any():  # Volcano's also has quota keys, such as `count/pods`
                free = sum(np.maximum(nodes.allocatable(name) - nodes.requested(name), 0).tolist())
                own = len(members) if name == "pods" else sum(member.requests.get(name, 0) for member in members)
                if wanted > free + own:
                    lacking[name] = wanted - free - own
        return lacking

    async def _ask_extenders(self, nodes: Nodes) -> None:
        """Once for each kind of member, since they cannot see a what-if."""
        extenders = [each for each in self._handle.extenders if "filter" in each.verbs and self._waits]
        for member in self.members if extenders else ():
            if (shape := self._shapes[member.uid]) in self._extenders_allow:
                continue
            allowed = self._extenders_allow[shape] = np.ones(len(nodes), dtype=np.bool_)
            for extender in extenders:
                try:
                    for rejected, _ in await extender.filter(member, nodes) if extender.is_interested(member) else ():
                        allowed &= ~rejected
                except PluginError:
                    if not extender.ignorable:
                        raise


def _shape(member: PodInfo) -> Hashable:
    """Equal for replicas, which differ in their token volumes and their index."""
    spec = member.spec
    rules = (spec.node_selector, spec.affinity, spec.tolerations, spec.topology_spread_constraints)
    return msgspec.msgpack.encode((str(member.requests), member.host_ports, member.priority, role_of(member), rules))


def _has_claims(member: PodInfo) -> bool:
    return bool(member.spec.resource_claims) or any(volume.has_claim for volume in member.spec.volumes)
