"""Whether a pod still fits where it was assumed, now that it may have changed, or others may have used the room."""

from kuberth.engine.attempt import Attempt
from kuberth.engine.state import EngineState
from kuberth.framework import CycleState, PluginError, PodInfo, Status

_NODE_GONE = Status.unresolvable("node(s) were removed")


def disturb(engine: EngineState, node_name: str, arrival: PodInfo | None = None) -> None:
    """A node has changed, or has a pod that we did not put there. Mark the assumed pods that this may concern."""
    for assumed in (engine.cache.pods[uid] for uid in engine.cache.assumed):
        repelled = arrival is not None and (_may_repel(assumed, arrival) or _may_repel(arrival, assumed))
        if assumed.node_name == node_name or repelled:
            engine.disturbed.add(assumed.uid)


def recheck(engine: EngineState, attempt: Attempt, node_name: str) -> Status:
    """Raises PluginError."""
    handle = attempt.runner.handle
    pod = attempt.judged = attempt.queued.pod
    if handle.nodes.get(node_name) is None:
        return _NODE_GONE
    state = CycleState()
    with engine.cache.what_if(add=(), remove=[pod]):
        _, status = handle.run_pre_filter_plugins(state, pod)
        if status.is_rejected:
            return status
        node = handle.nodes.select(handle.nodes.named([node_name]))
        return handle.run_filter_plugins(state, pod, node)[node_name]


def preview(engine: EngineState, attempt: Attempt, node_name: str) -> Status:
    """What the recheck after Permit would say now."""
    try:
        return recheck(engine, attempt, node_name) if attempt.pod.uid in engine.disturbed else Status()
    except PluginError as error:
        return Status.error(str(error))


def _may_repel(pod: PodInfo, other: PodInfo) -> bool:
    return any(term.required and term.anti and term.selector.matches(other.labels) for term in pod.affinity_terms)
