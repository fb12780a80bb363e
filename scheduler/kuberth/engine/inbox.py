"""The one way to change the scheduler's state from outside a cycle.

Watches and binding cycles post here, and the scheduling task applies the posts between cycles. Nothing
else writes, so a cycle reads the cache without a lock or a copy.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

import structlog

T = TypeVar("T")

TIME_SLICE = 0.005
"""How long the scheduling task may keep the event loop from bindings, probes and the Lease."""

log = structlog.get_logger()


class Inbox:
    def __init__(self) -> None:
        self._posts: deque[tuple[Callable[..., None], tuple[Any, ...]]] = deque()
        self._attention = asyncio.Event()
        self._slice_ends = 0.0
        self.turn = 0
        """Rises each time the scheduling task comes for the posts."""

    def __len__(self) -> int:
        return len(self._posts)

    def post(self, action: Callable[..., None], *args: Any) -> None:
        self._posts.append((action, args))
        self._attention.set()

    async def call(self, action: Callable[..., T], *args: Any) -> T:
        """Post an action, and wait for its result or its exception."""
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()

        def run() -> None:
            if not outcome.cancelled():
                try:
                    outcome.set_result(action(*args))
                except Exception as error:
                    outcome.set_exception(error)

        self.post(run)
        return await outcome

    def wake(self) -> None:
        self._attention.set()

    async def apply(self) -> None:
        """Apply what has been posted so far. Later posts wait their turn, so a flood cannot stop cycles."""
        self._attention.clear()
        self.turn += 1
        for _ in range(len(self._posts)):
            action, args = self._posts.popleft()
            try:
                action(*args)
            except Exception:
                log.exception("Could not apply a change")
            if time.perf_counter() > self._slice_ends:
                await self.share_the_loop()

    async def share_the_loop(self) -> None:
        """Let other tasks run, if the scheduling task has had its slice."""
        if time.perf_counter() > self._slice_ends:
            await asyncio.sleep(0)
            self._slice_ends = time.perf_counter() + TIME_SLICE

    async def wait(self) -> None:
        await self._attention.wait()
        self._slice_ends = time.perf_counter() + TIME_SLICE
