"""Follows each move from its eviction until its replacement is bound, and meanwhile holds the destination.

Only a pod that exists can be nominated. Until the replacement does, a filter keeps its room from other pods.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kuberth.framework import (
    Action,
    ClusterEvent,
    CycleState,
    FilterPlugin,
    Handle,
    Nodes,
    PluginArgs,
    PodInfo,
    PreFilterPlugin,
    Rejection,
    ReservePlugin,
    Status,
    Timer,
)
from kuberth.objects import NODES, PODS, Pod

_HELD = Status.unschedulable("node(s) were held for a descheduled pod's replacement")


@dataclass(slots=True, eq=False)
class Move:
    evicted: PodInfo
    expected: PodInfo
    """The model of the replacement, on its destination."""
    steered: bool
    expiry: Timer | None = None
    replacement: PodInfo | None = None
    reserved: bool = False
    """Whether the replacement has its own room now."""

    def awaits(self, pod: Pod) -> bool:
        owner, own = pod.metadata.controller, self.evicted.metadata.controller
        if self.replacement or owner is None or own is None or owner.uid != own.uid:
            return False
        return own.kind != "StatefulSet" or pod.metadata.name == self.evicted.name


class MovesInFlight:
    """One for the process. There are few at a time, since a pass waits for them."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self.moves: list[Move] = []
        self.supposed = False
        """True inside a what-if that has placed them all, and so needs no holds."""
        self.arrivals: set[str] = set()
        """UIDs of the replacements that were created during this pass."""
        self.results: dict[tuple[str, ...], int] = defaultdict(int)
        self.kept_out: dict[str, PodInfo] = {}
        """The pods that a hold has turned away. No event would tell them that it ended."""
        handle.informer(PODS).subscribe(self._on_pod)

    @staticmethod
    def of(handle: Handle) -> "MovesInFlight":
        return handle.shared(MovesInFlight, lambda: MovesInFlight(handle))

    def begin(self, move: Move, seconds: float) -> None:
        self.moves.append(move)
        move.expiry = self._handle.clock.call_later(seconds, lambda: self.end(move, "expired"))

    def end(self, move: Move, result: str = "") -> None:
        if move not in self.moves:
            return
        self.moves.remove(move)
        if result:
            self.results[result,] += 1
        if move.expiry:
            move.expiry.cancel()
        if result == "expired" and move.steered and move.replacement and self._is_nominated(move):
            self._handle.delete_nominated_pod(move.replacement)
        kept_out, self.kept_out = self.kept_out, {}
        self._handle.activate(kept_out.values())

    def of_replacement(self, uid: str) -> Move | None:
        return next((move for move in self.moves if move.replacement and move.replacement.uid == uid), None)

    def held_against(self, pod: PodInfo) -> list[PodInfo]:
        """As with nominations, a pod of higher priority may take the room."""
        if self.supposed:
            return []
        own = self.of_replacement(pod.uid)
        return [
            move.expected
            for move in self.moves
            if move.steered and move is not own and move.expected.priority >= pod.priority
            if not (move.reserved or self._is_nominated(move))
        ]

    def _is_nominated(self, move: Move) -> bool:
        nominated = self._handle.nominated_node_name(move.replacement) if move.replacement else ""
        return nominated == move.expected.node_name

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        if not self.moves or (pod := new or old) is None:
            return
        if old is None and (move := next((each for each in self.moves if each.awaits(pod)), None)):
            move.replacement = PodInfo(pod)
            self.arrivals.add(pod.metadata.uid)
        if (move := self.of_replacement(pod.metadata.uid)) is None:
            return
        if new is None:
            move.replacement, move.reserved = None, False
        elif node_name := new.spec.node_name:
            self._landed(move, node_name)

    def _landed(self, move: Move, node_name: str) -> None:
        """Another scheduler may give one owner's replacements each other's destinations, which is as good."""
        if not move.steered and move.expected.node_name != node_name:
            owner = move.evicted.metadata.controller
            for other in self.moves:
                if other.expected.node_name == node_name and other.evicted.metadata.controller == owner:
                    move.replacement, move = other.replacement, other
                    break
        self.end(move, "as_predicted" if move.expected.node_name == node_name else "elsewhere")


class HoldDestinations(PreFilterPlugin, FilterPlugin, ReservePlugin):
    """The daemon adds this to each profile when it deschedules."""

    def __init__(self, args: PluginArgs, handle: Handle) -> None:
        super().__init__(args, handle)
        self._in_flight = MovesInFlight.of(handle)
        self._trying = False

    def pre_filter(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Status | None:
        if not self._in_flight.moves:
            return Status.skip()
        move = self._in_flight.of_replacement(pod.uid)
        if move and move.steered and not move.reserved and not self.handle.nominated_node_name(pod):
            self.handle.add_nominated_pod(pod, move.expected.node_name)  # which is tried first
        return None if self._in_flight.held_against(pod) else Status.skip()

    def filter_nodes(self, state: CycleState, pod: PodInfo, nodes: Nodes) -> Iterator[Rejection]:
        """The profile's other filters say whether the pod would fit beside the replacements."""
        expected = [] if self._trying else self._in_flight.held_against(pod)
        held = nodes.named(each.node_name for each in expected)
        if not held.any():
            return
        self._trying = True
        try:
            passed = self.handle.run_filter_plugins(state, pod, nodes.select(held).with_pods(expected)).passed
        finally:
            self._trying = False
        if not passed.all():
            self._in_flight.kept_out[pod.uid] = pod
            held[np.flatnonzero(held)[passed]] = False
            yield held, _HELD

    def reserve(self, state: CycleState, pod: PodInfo, node_name: str) -> None:
        self._in_flight.kept_out.pop(pod.uid, None)
        if move := self._in_flight.of_replacement(pod.uid):
            move.reserved = True

    def unreserve(self, state: CycleState, pod: PodInfo, node_name: str) -> None:
        if move := self._in_flight.of_replacement(pod.uid):
            move.reserved = False

    def events_to_register(self) -> list[ClusterEvent]:
        return [
            ClusterEvent(PODS, Action.DELETE | Action.UPDATE_POD_SCALE_DOWN),
            ClusterEvent(NODES, Action.UPDATE_NODE_ALLOCATABLE),
        ]
