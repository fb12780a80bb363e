"""Arrays with one row for each node, and the cache that holds those in use.

A column is built the first time a plugin asks for it, is then kept current row by row, and is dropped
once nobody asks. The cost of a change in the cluster thus follows what the workloads actually use.
"""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from kuberth.cluster.node_entry import NodeEntry
from kuberth.framework import Ints
from kuberth.objects.quantity import MAX_AMOUNT


class Column:
    def __init__(self, capacity: int) -> None:
        self.array: Ints = np.zeros(capacity, dtype=np.int64)
        self.read_only: Ints = self.array.view()
        """What plugins get slices of, so that a stray `+=` raises and does not corrupt the cluster."""
        self.read_only.flags.writeable = False
        self.used = True

    def move(self, source: int, target: int) -> None:
        """Move a row into an empty one."""
        self.array[target] = self.array[source]
        self.array[source] = 0


class AmountColumn(Column):
    def __init__(self, capacity: int, entries: Sequence[NodeEntry], read: Callable[[NodeEntry], int]) -> None:
        super().__init__(capacity)
        self._read = read
        self.array[: len(entries)] = [min(read(entry), MAX_AMOUNT) for entry in entries]

    def refresh(self, row: int, entry: NodeEntry) -> None:
        self.array[row] = min(self._read(entry), MAX_AMOUNT)


class AttributeColumn(Column):
    """Interned values: the array holds codes, and code 0 is None."""

    def __init__(self, capacity: int, entries: Sequence[NodeEntry], read: Callable[[NodeEntry], Any]) -> None:
        super().__init__(capacity)
        self._read = read
        self.values: list[Any] = [None]
        """By code. A code that no node has any more holds None until it is reused."""
        self.code_of: dict[Hashable, int] = {None: 0}
        self._holders = [0]
        self._free_codes: list[int] = []
        self.array[: len(entries)] = [self._acquire(read(entry)) for entry in entries]

    def refresh(self, row: int, entry: NodeEntry) -> None:
        self.set(row, self._read(entry))

    def set(self, row: int, value: Hashable) -> None:
        code = self._acquire(value)
        self.clear(row)
        self.array[row] = code

    def clear(self, row: int) -> None:
        if code := int(self.array[row]):
            self.array[row] = 0
            self._holders[code] -= 1
            if not self._holders[code]:
                del self.code_of[self.values[code]]
                self.values[code] = None
                self._free_codes.append(code)

    def _acquire(self, value: Hashable) -> int:
        code = self.code_of.get(value)
        if code is None:
            if not self._free_codes:
                self._free_codes.append(len(self.values))
                self.values.append(None)
                self._holders.append(0)
            code = self.code_of[value] = self._free_codes.pop()
            self.values[code] = value
        if code:
            self._holders[code] += 1
        return code


KeyT = TypeVar("KeyT", bound=Hashable)
ColumnT = TypeVar("ColumnT", bound=Column)


class ColumnCache(Generic[KeyT, ColumnT]):
    """Columns by key, built on demand. Past `limit`, the one that has gone longest unused makes way."""

    def __init__(
        self, build: Callable[[KeyT], ColumnT], limit: int, on_drop: Callable[[KeyT], None] = lambda key: None
    ) -> None:
        self.columns: dict[KeyT, ColumnT] = {}
        self._build = build
        self._limit = limit
        self._on_drop = on_drop

    def __iter__(self) -> Iterator[ColumnT]:
        return iter(self.columns.values())

    def __len__(self) -> int:
        return len(self.columns)

    def get(self, key: KeyT) -> ColumnT:
        column = self.columns.pop(key, None)
        if column is None:
            if len(self.columns) >= self._limit:
                self.drop(next(iter(self.columns)))
            column = self._build(key)
        self.columns[key] = column
        column.used = True
        return column

    def drop(self, key: KeyT) -> None:
        del self.columns[key]
        self._on_drop(key)

    def drop_all(self) -> None:
        for key in list(self.columns):
            self.drop(key)

    def drop_unused(self) -> None:
        """Drop the columns that nobody has asked for since the last call."""
        for key, column in list(self.columns.items()):
            if not column.used:
                self.drop(key)
            column.used = False
