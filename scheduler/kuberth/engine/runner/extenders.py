"""Asks the extenders, after the plugins."""

import asyncio
from collections.abc import Sequence

import numpy as np
import structlog

from kuberth.engine.runner.node_statuses import NodeStatuses
from kuberth.framework import Extender, Ints, Nodes, NodeScores, PluginError, PodInfo

_NAME_IN_QUEUE = "Extender"
"""It registers no events, so any change wakes a pod that an extender rejected."""

log = structlog.get_logger()


class Extenders:
    def __init__(self, extenders: Sequence[Extender]) -> None:
        self.all = sorted(extenders, key=lambda each: each.ignorable)

    def serving(self, pod: PodInfo, *verbs: str) -> list[Extender]:
        return [each for each in self.all if each.verbs.intersection(verbs) and each.is_interested(pod)]

    async def filter(self, pod: PodInfo, nodes: Nodes, statuses: NodeStatuses) -> Nodes:
        for extender in self.serving(pod, "filter"):
            if not len(nodes):
                break
            try:
                rejections = await extender.filter(pod, nodes)
            except PluginError as error:
                if not extender.ignorable:
                    raise
                log.warning("Going on without an ignorable extender", pod=pod.key, error=str(error))
                continue
            if rejections:
                statuses.record(nodes, [(mask, status._replace(plugin=_NAME_IN_QUEUE)) for mask, status in rejections])
                nodes = nodes.select(~np.any([mask for mask, _ in rejections], axis=0))
        return nodes

    async def add_scores(self, pod: PodInfo, scores: NodeScores) -> NodeScores:
        """As upstream, a failure to prioritize never fails the attempt."""

        async def ask(extender: Extender) -> Ints:
            try:
                return await extender.prioritize(pod, scores.nodes)
            except PluginError as error:
                log.warning("Going on without an extender's scores", pod=pod.key, error=str(error))
                return np.zeros_like(scores.total)

        asked = self.serving(pod, "prioritize")
        by_plugin, total = dict(scores.by_plugin), scores.total
        for extender, more in zip(asked, await asyncio.gather(*map(ask, asked)), strict=True):
            by_plugin[extender.name] = more + by_plugin.get(extender.name, 0)
            total = total + more
        return NodeScores(scores.nodes, by_plugin, total)
