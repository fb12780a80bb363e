"""Says what is blocking the event loop, from a thread, since nothing on the loop can.

A blocked loop does not answer the liveness probe, so the kubelet restarts the process. This leaves the reason in
its log.
"""

import asyncio
import sys
import threading
import time
import traceback
from pathlib import Path
from types import FrameType

import structlog

from kuberth.framework import Plugin

BLOCKED_SECONDS = 5
"""Short of the Lease's default renew deadline, which a blocked leader misses."""
_REPEAT_SECONDS = 60
_STACK_DEPTH = 15
_KUBERTH = Path(__file__).parents[1]

log = structlog.get_logger()


class Watchdog:
    """A context manager, which watches the loop that enters it."""

    def __enter__(self) -> "Watchdog":
        self._loop = asyncio.get_running_loop()
        self._loop_thread = threading.get_ident()
        self._stopped = threading.Event()
        self._answered = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="watchdog", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()

    def _watch(self) -> None:
        # Ticks are counted, not the time between them, so that a process that was frozen whole blames nobody.
        missed, asked_at = 0, 0.0
        self._answered.set()
        while not self._stopped.wait(1):
            if self._answered.is_set():
                if missed >= BLOCKED_SECONDS:
                    log.info("The event loop runs again", seconds=round(time.monotonic() - asked_at))
                missed, asked_at = 0, time.monotonic()
                self._answered.clear()
                self._loop.call_soon_threadsafe(self._answered.set)
                continue
            missed += 1
            if missed % _REPEAT_SECONDS == BLOCKED_SECONDS:
                _report(sys._current_frames()[self._loop_thread], missed)


def _report(innermost: FrameType, seconds: int) -> None:
    frames = list(traceback.walk_stack(innermost))
    stack = [f"{frame.f_code.co_filename}:{line} in {frame.f_code.co_name}" for frame, line in frames[:_STACK_DEPTH]]
    for frame, line in frames:
        code, owner = frame.f_code, frame.f_locals.get("self")
        if isinstance(owner, Plugin) and not Path(code.co_filename).is_relative_to(_KUBERTH):
            culprit = {"plugin": owner.name, "method": code.co_name, "line": f"{code.co_filename}:{line}"}
            log.error("A plugin is blocking the event loop", **culprit, seconds=seconds, stack=stack)
            return
    log.warning("The event loop is blocked", seconds=seconds, stack=stack)
