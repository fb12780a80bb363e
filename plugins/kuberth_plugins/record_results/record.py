"""What the plugins said in one attempt. Nodes are kept by name, since a record outlives the snapshot."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kuberth.framework import Ints, Nodes, Rejection

PASSED = "passed"


@dataclass
class Record:
    by_plugin: defaultdict[str, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    """By annotation, such as `reserve-result`, and then by plugin."""
    filters: dict[str, dict[str, str]] = field(default_factory=dict)
    scores: dict[str, dict[str, int]] = field(default_factory=dict)
    final_scores: dict[str, dict[str, int]] = field(default_factory=dict)
    nominations: dict[str, str] | None = None
    """Each nominated node with its plugin, or None if no PostFilter ran."""
    selected_node: str = ""
    filtering: bool = True
    """Filters that run later are preemption's trials, or the check before a late binding."""
    _rejected_by: dict[str, str] = field(default_factory=dict)

    def add_filter(self, plugin: str, nodes: Nodes, rejections: Sequence[Rejection]) -> None:
        """Nodes that have already failed are left out, since upstream would not have asked about them."""
        names = nodes.names
        reasons: dict[str, dict[str, None]] = {}
        for mask, status in rejections:
            for position in np.flatnonzero(mask).tolist() if not status.is_success else ():
                reasons.setdefault(names[position], {}).update(dict.fromkeys(status.reasons))
        for name in names:
            if name not in self._rejected_by:
                self.filters.setdefault(name, {})[plugin] = ", ".join(reasons[name]) if name in reasons else PASSED
                if name in reasons:
                    self._rejected_by[name] = plugin

    def add_scores(self, table: dict[str, dict[str, int]], plugin: str, nodes: Nodes, scores: Ints) -> None:
        for name, score in zip(nodes.names, scores.tolist(), strict=True):
            table.setdefault(name, {})[plugin] = score

    def nodes_by_interest(self) -> list[str]:
        """The chosen or nominated node, then the best scored, then those that got furthest."""

        def interest(name: str) -> tuple[bool, int, int]:
            is_chosen = name == self.selected_node or name in (self.nominations or ())
            return is_chosen, sum(self.final_scores.get(name, {}).values()), len(self.filters.get(name, ()))

        return sorted(sorted(self.filters.keys() | self.scores.keys()), key=interest, reverse=True)

    def was_rejected(self, node_name: str) -> bool:
        return node_name in self._rejected_by
