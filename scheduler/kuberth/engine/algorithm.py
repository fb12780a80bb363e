"""Chooses a node for a pod, or finds out why there is none. It changes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kuberth.engine.runner.filters import not_satisfying
from kuberth.engine.runner.node_statuses import NodeStatuses
from kuberth.engine.runner.profile import ProfileRunner
from kuberth.engine.sampling import Sampler, nodes_to_find
from kuberth.engine.state import EngineState
from kuberth.framework import CycleState, Mask, Nodes, NodeScores, PodInfo, Status, no_nodes_available


@dataclass(frozen=True, slots=True)
class Choice:
    node_name: str
    feasible: Nodes
    statuses: NodeStatuses
    scores: NodeScores | None = None
    """None when there was only one node to choose."""


@dataclass(frozen=True, slots=True)
class NoFit:
    statuses: NodeStatuses
    node_count: int
    pre_filter_rejection: Status | None = None
    narrowed_by: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        if self.pre_filter_rejection:
            return f"{no_nodes_available(self.node_count, {})} {self.pre_filter_rejection.message}."
        return no_nodes_available(self.node_count, self.statuses.reasons())

    @property
    def rejections(self) -> list[Status]:
        """What the pod now waits for: a status from each plugin that stood in its way."""
        narrowing = [Status.unresolvable()._replace(plugin=plugin) for plugin in self.narrowed_by]
        return narrowing + [status for status, _ in self.statuses.distinct() if status.plugin]


class Algorithm:
    def __init__(self, engine: EngineState) -> None:
        self._engine = engine
        self._sampler = Sampler(engine.cache.table)

    def choose_node(
        self, runner: ProfileRunner, state: CycleState, pod: PodInfo, among: Nodes | None = None
    ) -> Choice | NoFit:
        """By the plugins alone. Raises PluginError."""
        nodes, no_fit = self._pre_filter(runner, state, pod, among)
        for feasible in self._searches(runner, state, pod, nodes, no_fit.statuses):
            if len(feasible) == 1:
                return Choice(feasible[0].name, feasible, no_fit.statuses)
            if len(feasible):
                return self._best(_score(runner, state, pod, feasible), no_fit.statuses)
        return no_fit

    async def choose_node_with_extenders(
        self, runner: ProfileRunner, state: CycleState, pod: PodInfo
    ) -> Choice | NoFit:
        """The snapshot stays as it is meanwhile, since it is the scheduling task that waits."""
        nodes, no_fit = self._pre_filter(runner, state, pod)
        for passed in self._searches(runner, state, pod, nodes, no_fit.statuses, sampled=True):
            feasible = await runner.extenders.filter(pod, passed, no_fit.statuses)
            if len(feasible) == 1:
                return Choice(feasible[0].name, feasible, no_fit.statuses)
            if len(feasible):
                scores = await runner.extenders.add_scores(pod, _score(runner, state, pod, feasible))
                return self._best(scores, no_fit.statuses)
        return no_fit

    def _pre_filter(
        self, runner: ProfileRunner, state: CycleState, pod: PodInfo, among: Nodes | None = None
    ) -> tuple[Nodes | None, NoFit]:
        """The nodes left to filter, and the outcome if none of them passes."""
        everyone: Nodes = self._engine.cache.nodes if among is None else among
        statuses = NodeStatuses(everyone)
        narrowed, status = runner.filters.pre_filter(state, pod, everyone.all)
        if status.is_rejected:
            statuses.record(everyone, [(np.ones(len(everyone), dtype=np.bool_), status)])
            return None, NoFit(statuses, len(everyone), status, tuple(narrowed))

        nodes = everyone
        if narrowed:
            allowed = everyone.named(frozenset.intersection(*narrowed.values()))
            statuses.record(everyone, [(~allowed, not_satisfying(list(narrowed), narrowed_out=True))])
            nodes = everyone.select(allowed)
        return nodes, NoFit(statuses, len(everyone), narrowed_by=tuple(narrowed))

    def _searches(
        self,
        runner: ProfileRunner,
        state: CycleState,
        pod: PodInfo,
        nodes: Nodes | None,
        statuses: NodeStatuses,
        *,
        sampled: bool = False,
    ) -> Iterator[Nodes]:
        """What passes the filters: first of the nominated node, which a preemptor takes if it can, then of all."""
        if nodes is None:
            return

        def passes(some: Nodes) -> Mask:
            nominees = self._engine.nominees_ahead_of(pod, some)
            return runner.filters.filter_with_nominees(state, pod, some, nominees, statuses)

        if nominated_name := self._engine.nominator.node_name(pod.uid):
            nominated = nodes.select(nodes.named([nominated_name]))
            yield nominated.select(passes(nominated))

        percentage = runner.profile.percentage_of_nodes_to_score
        sampled = bool(sampled or percentage or runner.filters.needs_sampling or runner.scores.needs_sampling)
        with runner.calls.point("Filter"):
            if sampled and (wanted := nodes_to_find(len(nodes), percentage)) < len(nodes):
                feasible = self._sampler.sample(nodes, wanted, passes)
            else:
                feasible = nodes.select(passes(nodes))
        yield feasible

    def _best(self, scores: NodeScores, statuses: NodeStatuses) -> Choice:
        best = (scores.total == scores.total.max()).nonzero()[0]
        chosen = scores.nodes[int(best[self._engine.random.randrange(len(best))])]
        return Choice(chosen.name, scores.nodes, statuses, scores)


def _score(runner: ProfileRunner, state: CycleState, pod: PodInfo, nodes: Nodes) -> NodeScores:
    runner.scores.pre_score(state, pod, nodes)
    return runner.scores.score(state, pod, nodes)
