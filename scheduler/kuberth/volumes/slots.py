"""Numbers that stay with a thing for as long as it exists, so that facts about many things can be arrays."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from kuberth.framework import Ints, NodeInfo, Nodes

KeyT = TypeVar("KeyT", bound=Hashable)

_RADIX = 64


class Slots(Generic[KeyT]):
    """Slot 0 is never given out, so a zero in a column of slots refers to nothing."""

    def __init__(self) -> None:
        self.of: dict[KeyT, int] = {}
        self.keys: dict[int, KeyT] = {}
        self.capacity = 16
        self._free: list[int] = []
        self._columns: dict[Hashable, Ints] = {}

    def add(self, key: KeyT) -> int:
        slot = self.of[key] = self._free.pop() if self._free else len(self.of) + 1
        self.keys[slot] = key
        if slot == self.capacity:
            self._columns = {name: np.pad(column, (0, self.capacity)) for name, column in self._columns.items()}
            self.capacity *= 2
        return slot

    def remove(self, key: KeyT) -> None:
        slot = self.of.pop(key)
        del self.keys[slot]
        self._free.append(slot)
        for column in self._columns.values():
            column[slot] = 0

    def column(self, name: Hashable) -> Ints:
        """A number for each slot, 0 until it is set. The array is good until the next `add`."""
        if name not in self._columns:
            self._columns[name] = np.zeros(self.capacity, dtype=np.int64)
        return self._columns[name]


class NodeSlots(Slots[str]):
    """By node name. The snapshot's rows would not do, since they move when a node leaves."""

    def of_nodes(self, nodes: Nodes) -> Ints:
        """`column[slots.of_nodes(nodes)]` lines up with `nodes`.

        An attribute is read back with a call for each distinct value, so a slot is kept as two digits.
        """
        high, low = (nodes.attribute(_Digit(self, place)).map(int, missing=0) for place in (0, 1))
        slots: Ints = high * _RADIX + low
        return slots


@dataclass(frozen=True, slots=True)
class _Digit:
    slots: NodeSlots
    place: int

    def __call__(self, node: NodeInfo) -> int:
        return divmod(self.slots.of[node.name], _RADIX)[self.place]


class MultiMap(dict[Hashable, set[KeyT]]):
    """Sets by key. One that empties is dropped."""

    def add(self, key: Hashable, item: KeyT) -> None:
        self.setdefault(key, set()).add(item)

    def discard(self, key: Hashable, item: KeyT) -> None:
        if key in self:
            self[key].discard(item)
            if not self[key]:
                del self[key]
