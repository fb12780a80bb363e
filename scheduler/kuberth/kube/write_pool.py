"""The bound on concurrent writes, which gives each free slot to the most urgent write."""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable
from enum import IntEnum
from typing import TypeVar

T = TypeVar("T")

POOL_SIZE = 32
EVENT_SLOTS = 8
_STATUS_SLOTS = 16


class Lane(IntEnum):
    """The Lease is outside the pool, and so ahead of all of these."""

    BINDING = 0
    """Bindings, preemption and plugins' own writes."""
    STATUS = 1
    EVENT = 2


class _TokenBucket:
    def __init__(self, qps: float, burst: int) -> None:
        self._qps = qps
        self._burst = self._tokens = float(max(burst, 1))
        self._counted_at = time.monotonic()

    def take(self) -> float:
        """Take a token and return 0, or return the seconds until there is one."""
        if self._qps <= 0:
            return 0
        now = time.monotonic()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._qps)
        self._counted_at = now
        if self._tokens < 1:
            return (1 - self._tokens) / self._qps
        self._tokens -= 1
        return 0


class WritePool:
    def __init__(self, qps: float, burst: int) -> None:
        self.events_pressing = False
        """Set while so many events wait that they must no longer give way to bindings."""
        self._in_flight = [0] * len(Lane)
        self._waiting: dict[Lane, deque[asyncio.Future[None]]] = {lane: deque() for lane in Lane}
        # As in kube-scheduler, events have a rate limit of their own.
        shared = _TokenBucket(qps, burst)
        self._buckets = (shared, shared, _TokenBucket(qps, burst))
        self._refill: asyncio.Handle | None = None

    async def run(self, lane: Lane, write: Callable[[], Awaitable[T]]) -> T:
        """Start the write once it has a slot."""
        granted = asyncio.get_running_loop().create_future()
        self._waiting[lane].append(granted)
        self._dispatch()
        try:
            await granted
            return await write()
        finally:
            if not granted.cancelled():
                self._in_flight[lane] -= 1
                self._dispatch()

    def _dispatch(self) -> None:
        for lane, waiting in self._waiting.items():
            while waiting and self._has_room(lane):
                if waiting[0].cancelled():
                    waiting.popleft()
                elif delay := self._buckets[lane].take():
                    if self._refill is None:
                        self._refill = asyncio.get_running_loop().call_later(delay, self._refilled)
                    break
                else:
                    self._in_flight[lane] += 1
                    waiting.popleft().set_result(None)

    def _refilled(self) -> None:
        self._refill = None
        self._dispatch()

    def _has_room(self, lane: Lane) -> bool:
        if lane is Lane.EVENT:
            # An event costs the API server as much as a binding does, so during a burst they only trickle.
            gives_way = self._in_flight[Lane.BINDING] and not self.events_pressing
            return self._in_flight[lane] < (1 if gives_way else EVENT_SLOTS)
        if lane is Lane.STATUS and self._in_flight[lane] >= _STATUS_SLOTS:
            return False
        return self._in_flight[Lane.BINDING] + self._in_flight[Lane.STATUS] < POOL_SIZE - EVENT_SLOTS
