"""A pod that Permit plugins are holding."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial

from kuberth.framework import Clock, Code, PodInfo, Status
from kuberth.framework.status import SUCCESS
from kuberth.objects import format_duration


class PermitWait:
    """The framework's WaitingPod. Each plugin has its own timer, and the first verdict stands."""

    def __init__(
        self, pod: PodInfo, timeouts: Mapping[str, float], clock: Clock, recheck: Callable[[], Status]
    ) -> None:
        self.pod = pod
        self.recheck = recheck
        self.verdict: asyncio.Future[Status] = asyncio.get_running_loop().create_future()
        self._timers = {
            plugin: clock.call_later(seconds, partial(self._time_out, plugin, seconds))
            for plugin, seconds in timeouts.items()
        }

    @property
    def pending_plugins(self) -> list[str]:
        return list(self._timers)

    @property
    def allowed(self) -> bool:
        return self.verdict.done() and not self.verdict.cancelled() and self.verdict.result().is_success

    def allow(self, plugin_name: str) -> None:
        if timer := self._timers.pop(plugin_name, None):
            timer.cancel()
        if not self._timers:
            self._decide(SUCCESS)

    def reject(self, plugin_name: str, message: str) -> None:
        self._decide(Status(Code.UNSCHEDULABLE, (str(message),), plugin_name))

    def _time_out(self, plugin_name: str, seconds: float) -> None:
        waited = format_duration(seconds)
        self.reject(plugin_name, f"rejected due to timeout after waiting {waited} at plugin {plugin_name}")

    def _decide(self, verdict: Status) -> None:
        while self._timers:
            self._timers.popitem()[1].cancel()
        if not self.verdict.done():
            self.verdict.set_result(verdict)
