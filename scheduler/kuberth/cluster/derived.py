"""What a plugin works out from each node's amounts, kept for the next pod of the same kind."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from kuberth.cluster.columns import Column
from kuberth.cluster.node_entry import NodeEntry
from kuberth.framework import Ints

_MAX_KNOWN = 64
_MAX_LOOKUPS = 16
"""Beyond this many changed rows, computing them together is cheaper than looking each one up."""


class DerivedColumn(Column):
    """Unlike the other columns, it is brought up to date only when it is read."""

    def __init__(self, capacity: int) -> None:
        super().__init__(capacity)
        self.as_of = 0
        """The table's `change_count` when it was last read."""
        self._known: dict[Hashable, int] = {}
        """Results by amounts. Nodes of one pool that fill with like pods pass through the same few states."""

    def refresh(self, changed: Ints, entries: Sequence[NodeEntry], compute: Callable[[Ints | None], Ints]) -> None:
        """`compute` takes rows, or None for all of them."""
        if len(changed) > _MAX_LOOKUPS:
            self.array[: len(entries)] = _whole(compute(None))
            return
        unknown: dict[int, Hashable] = {}
        for row in changed.tolist():
            amounts = _amounts(entries[row])
            if (known := self._known.get(amounts)) is None:
                unknown[row] = amounts
            else:
                self.array[row] = known
        if unknown:
            rows = np.array(list(unknown))
            self.array[rows] = _whole(compute(rows))
            if len(self._known) > _MAX_KNOWN:
                self._known.clear()
            self._known.update(zip(unknown.values(), self.array[rows].tolist(), strict=True))


def _amounts(entry: NodeEntry) -> Hashable:
    return tuple(entry.allocatable.items()), tuple(entry.requested.items()), tuple(entry.non_zero_requested.items())


def _whole(results: Ints) -> Ints:
    return results.astype(np.int64, casting="safe", copy=False)
