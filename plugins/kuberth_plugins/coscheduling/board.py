"""A what-if of many moves, that gives the event loop its turns.

A what-if cannot span an await, so the board undoes its moves, waits, and makes them again. The cluster cannot change
meanwhile, since it is the scheduling task that waits.
"""

import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import ExitStack
from time import perf_counter
from typing import NamedTuple, TypeVar

from kuberth.framework import CycleState, Handle, PodInfo, Status

T = TypeVar("T")

SLICE_SECONDS = 0.25
_WORK_PER_REPLAY = 5
"""A slice grows with the plan, so that replaying stays a small part of the work."""
_LONGEST_SLICE_SECONDS = 1.0


class Move(NamedTuple):
    member: PodInfo
    node_name: str
    state: CycleState
    victims: Sequence[PodInfo] = ()

    @property
    def placed(self) -> PodInfo:
        return self.member.on(self.node_name)


class Pace:
    """Shared by the boards of one plan."""

    def __init__(self) -> None:
        self.slice_ends = perf_counter() + SLICE_SECONDS


class Board:
    """A context manager. Without a `pace` it never waits."""

    def __init__(self, handle: Handle, gone: Sequence[PodInfo], pace: Pace | None) -> None:
        self.moves: list[Move] = []
        self._handle = handle
        self._gone = gone
        self._pace = pace
        self._undo = ExitStack()

    def __enter__(self) -> "Board":
        self._replay()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def make(self, move: Move) -> Status:
        """If Reserve refuses, nothing has changed."""
        with ExitStack() as undo:
            if move.victims:
                undo.enter_context(self._handle.what_if(remove=move.victims))
            if not (status := self._reserve(move, undo)).is_success:
                return status
            undo.enter_context(self._handle.what_if(add=[move.placed]))
            self._undo.push(undo.pop_all())
        self.moves.append(move)
        return status

    async def share_the_loop(self) -> None:
        if self._pace is not None and perf_counter() > self._pace.slice_ends:
            started = perf_counter()
            await self.outside(asyncio.sleep(0))
            now = perf_counter()
            seconds = min(max((now - started) * _WORK_PER_REPLAY, SLICE_SECONDS), _LONGEST_SLICE_SECONDS)
            self._pace.slice_ends = now + seconds

    async def outside(self, work: Awaitable[T]) -> T:
        self._undo.close()
        result = await work
        self._replay()
        return result

    def _replay(self) -> None:
        victims = [victim for move in self.moves for victim in move.victims]
        self._undo.enter_context(self._handle.what_if(remove=[*self._gone, *victims]))
        for move in self.moves:
            self._reserve(move, self._undo)
        if self.moves:
            self._undo.enter_context(self._handle.what_if(add=[move.placed for move in self.moves]))

    def _reserve(self, move: Move, undo: ExitStack) -> Status:
        undo.callback(self._handle.run_unreserve_plugins, move.state, move.member, move.node_name)
        return self._handle.run_reserve_plugins(move.state, move.member, move.node_name)
