"""Services outside the scheduler that have a say in its decisions."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from kuberth.framework.nodes import Ints, Nodes
from kuberth.framework.pod_info import PodInfo
from kuberth.framework.results import Rejection


class Victims(NamedTuple):
    pods: Sequence[PodInfo]
    pdb_violations: int


class Extender(Protocol):
    """Its requests raise PluginError."""

    @property
    def name(self) -> str: ...

    @property
    def ignorable(self) -> bool:
        """Whether scheduling goes on without it when a request fails."""

    @property
    def verbs(self) -> frozenset[str]:
        """Which of `filter`, `prioritize`, `preempt` and `bind` it serves."""

    def is_interested(self, pod: PodInfo) -> bool:
        """Whether the pod names a resource that it manages, if it manages any."""

    async def filter(self, pod: PodInfo, nodes: Nodes) -> list[Rejection]: ...

    async def prioritize(self, pod: PodInfo, nodes: Nodes) -> Ints:
        """Scores that are already weighted, and scaled to the plugins' range."""

    async def preempt(self, pod: PodInfo, victims: Mapping[str, Victims], nodes: Nodes) -> dict[str, Victims]:
        """Of the candidate nodes, those that it accepts, each with the victims that it wants there."""

    async def bind(self, pod: PodInfo, node_name: str) -> None: ...
