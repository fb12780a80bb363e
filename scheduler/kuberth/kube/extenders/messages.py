"""An extender's replies. Go reads a field whatever its case, and extenders in the wild rely on that."""

from typing import Annotated, Any, TypeVar

import msgspec

from kuberth.objects import KubeObject

T = TypeVar("T")

_KEYED_BY_NODE = ("failednodes", "failedandunresolvablenodes", "nodenametometavictims")
_OBJECTS = "items"


class _Reply(msgspec.Struct, rename=lambda name: name.replace("_", "")):
    pass


class NodeList(_Reply):
    items: list[KubeObject] = []


class FilterResult(_Reply):
    nodes: NodeList | None = None
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] = {}
    failed_and_unresolvable_nodes: dict[str, str] = {}
    error: str = ""


class HostPriority(_Reply):
    host: str = ""
    score: Annotated[int, msgspec.Meta(gt=-(2**24), lt=2**24)] = 0
    """Meant to be 0 to 10, which upstream does not check. The bound only keeps the weighted sum in an int64."""


class MetaPod(_Reply):
    uid: str = ""


class MetaVictims(_Reply):
    pods: list[MetaPod] = []
    num_pdb_violations: int = 0


class PreemptionResult(_Reply):
    node_name_to_meta_victims: dict[str, MetaVictims] = {}


class BindingResult(_Reply):
    error: str = ""


def decode(body: bytes, kind: type[T]) -> T:
    """Raises msgspec.DecodeError."""
    return msgspec.convert(_folded(msgspec.json.decode(body)), kind)


def _folded(value: Any, field: str = "") -> Any:
    """With fields' names in lower case, and null fields left out."""
    if isinstance(value, list) and field != _OBJECTS:
        return [_folded(each) for each in value]
    if not isinstance(value, dict):
        return value
    if field in _KEYED_BY_NODE:
        return {node: _folded(each) for node, each in value.items()}
    return {name.lower(): _folded(each, name.lower()) for name, each in value.items() if each is not None}
