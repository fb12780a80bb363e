"""Changes that have a size, found by bisection: how little to request, and how many nodes to add.

These ask about the whole cluster, so they also answer for many replicas, and for a plugin that judges a group.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence

from kuberth.explain.changes import Change, Changes
from kuberth.explain.cluster_changes import add_nodes
from kuberth.explain.requests import lower_request
from kuberth.explain.wording import step
from kuberth.framework import NodeInfo, PodInfo

_MAX_TEMPLATES = 12


def lowered_requests(pod: PodInfo, suffices: Callable[[Change], bool]) -> Iterator[Changes]:
    for resource, asked in pod.requests.items():

        def is_too_much(amount: int, resource: str = resource) -> bool:
            change = lower_request(pod, resource, amount)
            return change is None or not suffices(change)

        amounts = range(step(resource), asked, step(resource))
        amounts = amounts[bisect_left(amounts, True, key=lambda n: lower_request(pod, resource, n) is not None) :]
        if amounts and not is_too_much(amounts[0]):
            largest = amounts[bisect_left(amounts, True, lo=1, key=is_too_much) - 1]
            yield tuple(filter(None, [lower_request(pod, resource, largest)]))


def added_nodes(templates: Sequence[NodeInfo], most: int, suffices: Callable[[Change], bool]) -> Iterator[Changes]:
    """The fewest nodes, like the earliest template of which so few will do."""
    best: list[Changes] = []
    for like in templates[:_MAX_TEMPLATES]:
        if most and suffices(add_nodes(like, most)):
            most = bisect_left(range(1, most), True, key=lambda count: suffices(add_nodes(like, count)))
            best = [(add_nodes(like, most + 1),)]
    yield from best
