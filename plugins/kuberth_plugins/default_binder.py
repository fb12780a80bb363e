"""Binds a pod through the API server."""

from kuberth.framework import BindPlugin, CycleState, PodInfo


class DefaultBinder(BindPlugin):
    async def bind(self, state: CycleState, pod: PodInfo, node_name: str) -> None:
        await self.handle.api.bind(pod, node_name)
