"""Chooses a node for a pod, or finds out why there is none. It changes nothing."""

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

    def choose_node(self, runner: ProfileRunner, state: CycleState, pod: PodInfo) -> Choice | NoFit:
        """Raises PluginError."""
        feasible = self._find_feasible(runner, state, pod)
        if isinstance(feasible, NoFit):
            return feasible
        if len(feasible) == 1:
            return Choice(feasible[0].name, feasible)
        runner.scores.pre_score(state, pod, feasible)
        scores = runner.scores.score(state, pod, feasible)
        best = np.flatnonzero(scores.total == scores.total.max())
        return Choice(feasible[int(best[self._engine.random.randrange(len(best))])].name, feasible, scores)

    def _find_feasible(self, runner: ProfileRunner, state: CycleState, pod: PodInfo) -> Nodes | NoFit:
        everyone: Nodes = self._engine.cache.nodes
        statuses = NodeStatuses(everyone)
        narrowed, status = runner.filters.pre_filter(state, pod, everyone)
        if status.is_rejected:
            statuses.record(everyone, [(np.ones(len(everyone), dtype=np.bool_), status)])
            return NoFit(statuses, len(everyone), status, tuple(narrowed))

        nodes = everyone
        if narrowed:
            allowed = everyone.named(frozenset.intersection(*narrowed.values()))
            statuses.record(everyone, [(~allowed, not_satisfying(list(narrowed), narrowed_out=True))])
            nodes = everyone.select(allowed)
        with runner.calls.point("Filter"):
            feasible = self._filter(runner, state, pod, nodes, statuses)
        return feasible if len(feasible) else NoFit(statuses, len(everyone), narrowed_by=tuple(narrowed))

    def _filter(
        self, runner: ProfileRunner, state: CycleState, pod: PodInfo, nodes: Nodes, statuses: NodeStatuses
    ) -> Nodes:
        nominees = self._engine.nominees_ahead_of(pod)

        def passes(some: Nodes) -> Mask:
            return runner.filters.filter_with_nominees(state, pod, some, nominees, statuses)

        # A pod that preempted for a node takes it without looking further.
        if nominated_name := self._engine.nominator.node_name(pod.uid):
            nominated = nodes.select(nodes.named([nominated_name]))
            if passes(nominated).any():
                return nominated

        percentage = runner.profile.percentage_of_nodes_to_score
        samples = percentage or runner.filters.per_node or runner.scores.per_node
        if samples and (wanted := nodes_to_find(len(nodes), percentage)) < len(nodes):
            return self._sampler.sample(nodes, wanted, passes)
        return nodes.select(passes(nodes))
