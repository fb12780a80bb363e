"""Keeps a pod out of the queue while it has scheduling gates."""

from kuberth.framework import ClusterEvent, PodInfo, PreEnqueuePlugin, Status


class SchedulingGates(PreEnqueuePlugin):
    def pre_enqueue(self, pod: PodInfo) -> Status | None:
        if gates := pod.spec.scheduling_gates:
            return Status.unresolvable(f"waiting for scheduling gates: [{' '.join(gate.name for gate in gates)}]")
        return None

    def events_to_register(self) -> list[ClusterEvent]:
        return []  # only a change to the pod itself lifts a gate
