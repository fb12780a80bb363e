"""Deletes victims in the background, and remembers for whom."""

from collections.abc import Sequence

import structlog
from prometheus_client import Counter, Histogram

from kuberth.framework import ApiError, Handle, NodeInfo, PodInfo
from kuberth.objects import PODS, Pod
from kuberth_plugins.default_preemption.patience import DISRUPTION_REASON, Patience, is_marked

_RETRY_SECONDS = 2.0

log = structlog.get_logger()


class Evictions:
    """One for the process, since a preemption outlives the plugin instance that began it."""

    def __init__(self, handle: Handle) -> None:
        self._in_progress: dict[str, bool] = {}
        """The preemptors whose victims are being deleted, by UID, and whether each was held back meanwhile."""
        self._condemned: set[str] = set()
        """UIDs of the victims that still hold room. The watch may not show them terminating yet."""
        self.patience = Patience(handle)
        handle.informer(PODS).subscribe(self._on_pod_change)

        registry = handle.metrics
        self.attempts = Counter("scheduler_preemption_attempts", "Preemption attempts.", registry=registry)
        self._victims = Histogram(
            "scheduler_preemption_victims",
            "Victims selected for a preemptor.",
            buckets=[2**n for n in range(7)],
            registry=registry,
        )
        self._runs = Counter(
            "scheduler_preemption_goroutines_execution",
            "Background preemptions, by result.",
            ["result"],
            registry=registry,
        )
        self._duration = Histogram(
            "scheduler_preemption_goroutines_duration_seconds",
            "Time taken to delete a preemptor's victims.",
            ["result"],
            buckets=[0.01 * 2**n for n in range(20)],
            registry=registry,
        )

    def hold_back(self, preemptor: PodInfo) -> bool:
        """Whether the pod must wait for its evictions. If so, it is activated when they end."""
        if preemptor.uid in self._in_progress:
            self._in_progress[preemptor.uid] = True
        return preemptor.uid in self._in_progress

    def is_being_preempted(self, pod: PodInfo) -> bool:
        return (pod.terminating and is_marked(pod.pod)) or pod.uid in self._condemned

    def awaited_by(self, preemptor: PodInfo, node: NodeInfo) -> list[PodInfo]:
        """The victims on a node whose room the pod can count on."""
        return [
            each for each in node.pods if self.patience.may_evict(preemptor, each) and self.is_being_preempted(each)
        ]

    def start(self, handle: Handle, preemptor: PodInfo, victims: Sequence[PodInfo]) -> None:
        self._victims.observe(len(victims))
        running = []
        for victim in victims:
            if waiting := handle.get_waiting_pod(victim.uid):
                waiting.reject("DefaultPreemption", "preempted")
                _announce(handle, preemptor, victim)
            else:
                running.append(victim)
        self._in_progress[preemptor.uid] = False
        self._condemned.update(victim.uid for victim in running)
        handle.run_in_background(self._evict_all(handle, preemptor, running))

    async def _evict_all(self, handle: Handle, preemptor: PodInfo, victims: Sequence[PodInfo]) -> None:
        started, result = handle.clock.monotonic(), "error"
        try:
            evicted = await handle.parallelize(lambda victim: self._evict(handle, preemptor, victim), victims)
            if any(done and not victim.terminating for victim, done in zip(victims, evicted, strict=True)):
                self.patience.count_round(preemptor)
            result = "success" if all(evicted) else "error"
            self._runs.labels(result).inc()
            self._duration.labels(result).observe(handle.clock.monotonic() - started)
            if result == "error":
                await handle.clock.sleep(_RETRY_SECONDS)
        finally:
            if self._in_progress.pop(preemptor.uid, False) or result == "error":
                handle.activate([preemptor])

    async def _evict(self, handle: Handle, preemptor: PodInfo, victim: PodInfo) -> bool:
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": DISRUPTION_REASON,
            "message": f"{preemptor.spec.scheduler_name}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": handle.clock.timestamp(),
            "observedGeneration": victim.metadata.generation,
        }
        patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
        try:
            await handle.api.patch(PODS, victim.namespace, victim.name, patch, subresource="status", strategic=True)
            await handle.api.delete(PODS, victim.namespace, victim.name, uid=victim.uid)
        except ApiError as error:
            if not error.not_found:
                self._condemned.discard(victim.uid)
                log.warning("Could not preempt a pod", pod=victim.key, preemptor=preemptor.key, error=str(error))
                note = f"Could not preempt {victim.key}: {error}"
                handle.events.record(preemptor, "Warning", "FailedPreemption", "Preempting", note)
            return error.not_found
        _announce(handle, preemptor, victim)
        return True

    def _on_pod_change(self, old: Pod | None, new: Pod | None) -> None:
        if old is not None and new is None:
            self._condemned.discard(old.metadata.uid)


def displace_nominees(handle: Handle, preemptor: PodInfo, node_name: str) -> None:
    """Those of lower priority may no longer fit there, and are free to look elsewhere."""
    for nominee in handle.nominated_pods_for_node(node_name):
        if nominee.priority < preemptor.priority:
            handle.delete_nominated_pod(nominee)


def _announce(handle: Handle, preemptor: PodInfo, victim: PodInfo) -> None:
    log.info("Preempted a pod", pod=victim.key, preemptor=preemptor.key, node=victim.node_name)
    note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}"
    handle.events.record(victim, "Normal", "Preempted", "Preempting", note, related=preemptor)
