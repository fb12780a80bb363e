"""One attempt to schedule one pod, and how its end is recorded: queue, event, condition, metrics and log."""

from collections.abc import Sequence

import structlog

from kuberth.engine.queue.queued_pod import QueuedPod
from kuberth.engine.state import EngineState
from kuberth.framework import ApiError, Code, CycleState, PluginError, Status, no_nodes_available

_MAX_MESSAGE = 32 * 1024
"""A plugin that names each node in its reason would otherwise write a condition too large to store."""

log = structlog.get_logger()


class Attempt:
    __slots__ = ("_engine", "_started", "judged", "pod", "queued", "runner", "state")

    def __init__(self, engine: EngineState, queued: QueuedPod) -> None:
        self._engine = engine
        self._started = engine.clock.monotonic()
        self.queued = queued
        self.pod = queued.pod
        self.judged = queued.pod
        """The version that the filters saw last. Unreserve gets `pod` all the same, as Reserve did."""
        self.runner = engine.profiles[self.pod.spec.scheduler_name]
        self.state = CycleState()

    def succeeded(self, node_name: str) -> None:
        engine, pod, attempts = self._engine, self.pod, self.queued.attempts
        if engine.queue.holds(self.queued):
            engine.queue.remove(pod.uid)
        self._count("scheduled")
        engine.metrics.pod_attempts().observe(attempts)
        waited = engine.clock.monotonic() - self.queued.first_attempt_at
        engine.metrics.pod_duration(str(attempts) if attempts < 15 else "15+").observe(waited)
        self.runner.handle.events.record(
            pod, "Normal", "Scheduled", "Binding", f"Successfully assigned {pod.key} to {node_name}"
        )
        log.debug("Bound a pod", pod=pod.key, node=node_name, attempts=attempts)
        self._end()

    def rejected(
        self, message: str, rejections: Sequence[Status], nomination: str | None, *, strict_backoff: bool = False
    ) -> None:
        """A `nomination` of None keeps the one that the pod has."""
        self._count("unschedulable")
        if self._is_still_ours():
            plugins = [status.plugin for status in rejections if status.plugin]
            pending = [status.plugin for status in rejections if status.code is Code.PENDING]
            self._engine.queue.put_back_rejected(self.queued, plugins, pending, strict_backoff=strict_backoff)
            self._report("Unschedulable", message, nomination)
            log.debug("A pod does not fit", pod=self.pod.key, why=message)
        self._end()

    def rejected_on_chosen_node(self, status: Status) -> None:
        """The backoff is strict because releasing the room wakes others, and two such pods would take turns."""
        message = no_nodes_available(1, dict.fromkeys(status.reasons, 1))
        self.rejected(message, [status], "", strict_backoff=True)

    def failed(self, error: Exception | str, *, nomination: str | None = "") -> None:
        self._count("error")
        if self._is_still_ours():
            self._engine.queue.put_back_after_error(self.queued)
            is_ours = isinstance(error, Exception) and not isinstance(error, PluginError)
            self._report("SchedulerError", f"internal error: {error!r}" if is_ours else str(error), nomination)
            log.error("Could not schedule a pod", pod=self.pod.key, error=str(error), exc_info=worth_a_traceback(error))
        self._end()

    def _is_still_ours(self) -> bool:
        """Not if the pod was bound or deleted during the attempt, or a reload removed its profile."""
        if self.runner.name not in self._engine.profiles:
            self._engine.disown(self.pod)
        return self._engine.queue.holds(self.queued)

    def _end(self) -> None:
        self.runner.tell_hooks("attempt_ended", self.pod)
        self._engine.write_results(self.pod.uid)

    def _count(self, result: str) -> None:
        metrics = self._engine.metrics
        metrics.attempts[result, self.runner.name] += 1
        metrics.attempt_duration(result, self.runner.name).observe(self._engine.clock.monotonic() - self._started)

    def _report(self, reason: str, message: str, nomination: str | None) -> None:
        latest, message = self.queued.pod, message[:_MAX_MESSAGE].encode(errors="replace").decode()
        if nomination is not None:
            self._engine.nominator.nominate(latest, nomination)
        self.runner.handle.events.record(latest, "Warning", "FailedScheduling", "Scheduling", message)
        self._engine.statuses.write(latest.pod, (reason, message))


def worth_a_traceback(error: Exception | str) -> BaseException | None:
    cause = error.__cause__ if isinstance(error, PluginError) else error
    return None if isinstance(cause, str | ApiError) else cause
