"""How a pass carries its earlier moves, so that each landing check sees them without replaying them all."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Protocol, TypeVar

from kuberth.descheduling.holds import HoldDestinations, Move, MovesInFlight
from kuberth.descheduling.landing import Predictor, has_own_claims
from kuberth.engine.inbox import TIME_SLICE
from kuberth.engine.state import EngineState
from kuberth.framework import PodInfo

T = TypeVar("T")

MAX_IN_FLIGHT = 32
_POLL_SECONDS = 0.05


class Plan(Protocol):
    def one_pass(self) -> AbstractContextManager[object]: ...

    def applied(self) -> AbstractContextManager[object]:
        """The snapshot shows the pass's moves until the block ends."""

    async def between_cycles(self, work: Callable[[], T]) -> T: ...
    async def pause(self) -> None: ...
    def steers(self, pod: PodInfo) -> bool: ...
    def is_replacement(self, pod: PodInfo) -> bool: ...

    def expected_on(self, node_name: str) -> list[PodInfo]:
        """The replacements that are not on that node in the snapshot yet."""

    async def wait_for_turn(self, pod: PodInfo) -> None:
        """Until the pod's landing can be checked."""

    def add(self, pod: PodInfo, expected: PodInfo | None) -> Callable[[], None]:
        """Call this before evicting, since the replacement may come before the answer. It returns its undoing."""


class FrozenPlan:
    """For an engine that neither schedules nor takes in changes. Nothing else reads it, so moves simply stay."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._what_ifs = ExitStack()
        self._expected: set[PodInfo] = set()

    def one_pass(self) -> AbstractContextManager[object]:
        self._expected.clear()
        return self._what_ifs

    def applied(self) -> AbstractContextManager[object]:
        return nullcontext()

    async def between_cycles(self, work: Callable[[], T]) -> T:
        return work()

    async def pause(self) -> None:
        await asyncio.sleep(0)  # for Ctrl-C

    def steers(self, pod: PodInfo) -> bool:
        return False

    def is_replacement(self, pod: PodInfo) -> bool:
        return pod in self._expected

    def expected_on(self, node_name: str) -> list[PodInfo]:
        return []

    async def wait_for_turn(self, pod: PodInfo) -> None:
        pass

    def add(self, pod: PodInfo, expected: PodInfo | None) -> Callable[[], None]:
        what_if = self._what_ifs.enter_context(ExitStack())
        if expected is None:
            what_if.enter_context(self._predictor.supposing_terminating(pod))
        else:
            what_if.enter_context(self._predictor.supposing(pod, expected))
            self._expected.add(expected)
        return what_if.close


class LivePlan:
    """For the daemon. The watch soon shows what a move did, so only the few still in flight are replayed."""

    def __init__(self, engine: EngineState, predictor: Predictor, hold_seconds: float) -> None:
        self._engine = engine
        self._predictor = predictor
        self._hold_seconds = hold_seconds
        self.in_flight = MovesInFlight.of(next(iter(engine.profiles.values())).handle)
        self._leaving: list[PodInfo] = []
        """Evicted pods that the watch may not show as terminating yet."""
        self._slice_ends = 0.0

    def one_pass(self) -> AbstractContextManager[object]:
        self.in_flight.arrivals.clear()
        self._leaving.clear()
        return nullcontext()

    @contextmanager
    def applied(self) -> Iterator[None]:
        if self.in_flight.supposed:
            yield
            return
        placed = self._engine.cache.pods
        self._leaving = [pod for pod in self._leaving if pod.uid in placed and not placed[pod.uid].terminating]
        with ExitStack() as undo:
            for pod in self._leaving:
                undo.enter_context(self._predictor.supposing_terminating(pod))
            for move in self._unplaced():
                undo.enter_context(self._predictor.supposing(move.evicted, move.expected))
            self.in_flight.supposed = True
            undo.callback(setattr, self.in_flight, "supposed", False)
            yield

    async def between_cycles(self, work: Callable[[], T]) -> T:
        result = await self._engine.inbox.call(work)
        self._slice_ends = time.perf_counter() + TIME_SLICE
        return result

    async def pause(self) -> None:
        if time.perf_counter() > self._slice_ends:
            await self.between_cycles(lambda: None)

    def steers(self, pod: PodInfo) -> bool:
        runner = self._engine.profiles.get(pod.spec.scheduler_name)
        return runner is not None and HoldDestinations.name in runner.profile.plugins

    def is_replacement(self, pod: PodInfo) -> bool:
        return pod.uid in self.in_flight.arrivals or any(move.expected is pod for move in self.in_flight.moves)

    def expected_on(self, node_name: str) -> list[PodInfo]:
        return [move.expected for move in self.in_flight.moves if move.expected.node_name == node_name]

    async def wait_for_turn(self, pod: PodInfo) -> None:
        """A device or a new volume cannot be held for a claim that does not exist, so such pods go one at a time."""
        moves = self.in_flight.moves
        while len(moves) >= MAX_IN_FLIGHT or (
            has_own_claims(pod) and any(has_own_claims(move.evicted) for move in moves)
        ):
            await self._engine.clock.sleep(_POLL_SECONDS)

    def add(self, pod: PodInfo, expected: PodInfo | None) -> Callable[[], None]:
        if expected is None or pod.metadata.controller is None:
            self._leaving.append(pod)
            return lambda: self._leaving.remove(pod) if pod in self._leaving else None
        move = Move(pod, expected, self.steers(pod))
        self.in_flight.begin(move, self._hold_seconds)
        return lambda: self.in_flight.end(move)

    def _unplaced(self) -> list[Move]:
        return [move for move in self.in_flight.moves if not move.reserved]
