"""Binds a pod through the API server."""

import math

from kuberth.framework import BindPlugin, CycleState, PodInfo


class DefaultBinder(BindPlugin):
    async_timeout = math.inf  # a binding whose outcome is unknown keeps its room for as long as that takes

    async def bind(self, state: CycleState, pod: PodInfo, node_name: str) -> None:
        await self.handle.api.bind(pod, node_name)
