"""What a plugin remembers between the extension points of one attempt to schedule one pod."""

import copy
from collections.abc import Hashable
from typing import Any

_REQUIRED: Any = object()


class CycleState:
    """One plugin's view of an attempt's state. Keys are private to the plugin, so they cannot collide."""

    __slots__ = ("_data", "_owner", "skipped_filters", "skipped_scores")

    def __init__(self) -> None:
        self._data: dict[tuple[str, Hashable], Any] = {}
        self._owner = ""
        self.skipped_filters: set[str] = set()
        """Internal. The plugins that returned Skip from PreFilter."""
        self.skipped_scores: set[str] = set()
        """Internal. The plugins that returned Skip from PreScore."""

    def read(self, key: Hashable, default: Any = _REQUIRED) -> Any:
        """The value last written. Without a default, a missing key raises KeyError."""
        value = self._data.get((self._owner, key), default)
        if value is _REQUIRED:
            raise KeyError(key)
        return value

    def write(self, key: Hashable, value: Any) -> None:
        self._data[self._owner, key] = value

    def delete(self, key: Hashable) -> None:
        self._data.pop((self._owner, key), None)

    def clone(self) -> "CycleState":
        """An independent copy of every plugin's state. Values are deep-copied, except pods, nodes and plugins."""
        clone = self.view(self._owner)
        clone._data = copy.deepcopy(self._data)
        clone.skipped_filters = set(self.skipped_filters)
        clone.skipped_scores = set(self.skipped_scores)
        return clone

    def view(self, plugin_name: str) -> "CycleState":
        """The same state as the named plugin sees it. This is how two plugins share a value on purpose."""
        view = object.__new__(CycleState)
        view._data = self._data
        view._owner = plugin_name
        view.skipped_filters = self.skipped_filters
        view.skipped_scores = self.skipped_scores
        return view
