"""Takes pods through the engine's steps, from PreEnqueue to Reserve, in ways that can be undone."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from kuberth.engine.algorithm import Algorithm, Choice, NoFit
from kuberth.explain.bench import Bench
from kuberth.framework import CycleState, Nodes, PluginError, PodInfo


class Placement(NamedTuple):
    placed: list[PodInfo]
    """Each on its node."""
    left: list[PodInfo]


def choose(bench: Bench, state: CycleState, pod: PodInfo) -> Choice | NoFit:
    """Ties are broken afresh, so that the same case always has the same answer."""
    bench.engine.random.seed(pod.key)
    return Algorithm(bench.engine).choose_node(bench.runner(pod), state, pod)


def feasible_among(bench: Bench, pod: PodInfo, nodes: Nodes) -> list[str]:
    """None of them, if the pod is held back or a plugin fails on it."""
    runner, state = bench.runner(pod), CycleState()
    try:
        if not runner.pre_enqueue(pod).is_success:
            return []
        narrowed, status = runner.handle.run_pre_filter_plugins(state, pod)
        if status.is_rejected:
            return []
        if narrowed is not None:
            nodes = nodes.select(nodes.named(narrowed.node_names))
        return nodes.select(runner.handle.run_filter_plugins_with_nominated_pods(state, pod, nodes).passed).names
    except PluginError:
        return []


@contextmanager
def placed_in_turn(bench: Bench, pods: Sequence[PodInfo], *, stop_at_first_left: bool = False) -> Iterator[Placement]:
    """Until the block ends, each pod that fits has its room, its volumes and its devices."""
    placement = Placement([], [])
    with ExitStack() as undo:
        for pod in pods:
            if node_name := _reserve(bench, pod, undo):
                placement.placed.append(pod.on(node_name))
                undo.enter_context(bench.runner(pod).handle.what_if(add=placement.placed[-1:]))
            else:
                placement.left.append(pod)
                if stop_at_first_left:
                    break
        yield placement


def _reserve(bench: Bench, pod: PodInfo, undo: ExitStack) -> str | None:
    runner, state = bench.runner(pod), CycleState()
    try:
        if pod.unreadable or not runner.pre_enqueue(pod).is_success:
            return None
        if isinstance(choice := choose(bench, state, pod), NoFit):
            return None
        with ExitStack() as reservation:
            reservation.enter_context(runner.handle.what_if())
            reservation.callback(runner.binders.unreserve, state, pod, choice.node_name)
            if not runner.binders.reserve(state, pod, choice.node_name).is_success:
                return None
            undo.push(reservation.pop_all())
    except PluginError:
        return None
    return choice.node_name
