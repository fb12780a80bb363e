"""JSON merge patches, and as much of strategic merge as a scheduler's patches use."""

from collections.abc import Mapping
from typing import Any


def patched(document: Any, patch: Any, *, strategic: bool = False) -> Any:
    """A changed copy. It shares the parts that the patch leaves alone."""
    if not isinstance(patch, Mapping):
        return patch
    result = dict(document) if isinstance(document, Mapping) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        elif strategic and key == "conditions":
            by_type = {each["type"]: each for each in result.get(key) or ()}
            by_type |= {each["type"]: patched(by_type.get(each["type"]), each) for each in value}
            result[key] = list(by_type.values())
        else:
            result[key] = patched(result.get(key), value, strategic=strategic)
    return result
