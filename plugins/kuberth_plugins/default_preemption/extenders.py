"""Lets extenders veto candidate nodes, or change their victims."""

from collections.abc import Sequence

import structlog

from kuberth.framework import Extender, Nodes, PluginError, PodInfo, Victims

log = structlog.get_logger()


async def accepted_by(
    extenders: Sequence[Extender], pod: PodInfo, candidates: dict[str, Victims], nodes: Nodes
) -> dict[str, Victims]:
    """Raises PluginError."""
    for extender in extenders:
        try:
            answer = await extender.preempt(pod, candidates, nodes)
        except PluginError as error:
            if not extender.ignorable:
                raise
            log.warning("Going on without an ignorable extender", pod=pod.key, error=str(error))
            continue
        candidates = {name: victims for name, victims in answer.items() if victims.pods}
        if len(candidates) < len(answer) and not extender.ignorable:
            empty = min(answer.keys() - candidates.keys())
            raise PluginError("preempt", extender.name, f'expected at least one victim pod on node "{empty}"')
        if not candidates:
            break
    return candidates
