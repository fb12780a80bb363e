"""What extension points return, beyond a Status."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from kuberth.framework.nodes import Ints, Mask, Nodes
from kuberth.framework.status import SUCCESS, Code, Status

MAX_NODE_SCORE = 100

MAX_ANNOTATION_BYTES = 256 * 1024
"""What Kubernetes allows for all of an object's annotations together, keys included."""

Rejection = tuple[Mask, Status]
"""Which nodes a filter turns down, and why."""


class PreFilterResult(NamedTuple):
    """Narrows the cycle to these nodes."""

    node_names: frozenset[str]


class PostFilterResult(NamedTuple):
    nominated_node_name: str | None = None
    """A name overrides the pod's nomination, and "" clears it. None leaves it as it is."""
    status: Status = SUCCESS
    """Success means that the pod should fit soon, and no later PostFilter plugin runs."""


class NodeToStatus(Protocol):
    """How each node fared in the filters. A node has the status of the first plugin that rejected it."""

    @property
    def passed(self) -> Mask:
        """For each of the nodes that were filtered, whether it is feasible."""

    def __getitem__(self, node_name: str) -> Status: ...

    def nodes_with(self, code: Code) -> Nodes:
        """The nodes that were rejected with this code."""

    def reasons(self) -> Counter[str]:
        """How many nodes gave each reason."""


@dataclass(frozen=True, slots=True)
class NodeScores:
    """The scores of some nodes, normalised and weighted."""

    nodes: Nodes
    by_plugin: Mapping[str, Ints]
    total: Ints

    def __getitem__(self, node_name: str) -> dict[str, int]:
        """One node's score from each plugin."""
        named = self.nodes.named([node_name])
        if not named.any():
            raise KeyError(node_name)
        return {plugin: int(scores[named][0]) for plugin, scores in self.by_plugin.items()}


def default_normalize_score(scores: Ints, *, reverse: bool = False) -> Ints:
    """Scale scores so that the highest is 100, or with `reverse`, so that it is 0."""
    highest = int(scores.max())
    scaled = scores * MAX_NODE_SCORE // highest if highest else scores
    return MAX_NODE_SCORE - scaled if reverse else scaled
