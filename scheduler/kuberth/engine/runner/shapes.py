"""Mistakes in a plugin's class that would otherwise pass in silence, or fail every pod."""

import inspect

from kuberth.framework import Action, ClusterEvent, FilterPlugin, Plugin, ScorePlugin
from kuberth.framework.plugins import EXTENSION_POINTS
from kuberth.objects import Resource

MAY_BE_ASYNC = ("post_filter", "pre_bind", "bind", "post_bind")
_TWO_FORMS = ((FilterPlugin, "filter", "filter_nodes"), (ScorePlugin, "score", "score_nodes"))


def check_class(plugin: type[Plugin]) -> None:
    """Raises TypeError."""
    for point in EXTENSION_POINTS.values():
        for method in filter(_must_be_plain, vars(point)) if issubclass(plugin, point) else ():
            if inspect.iscoroutinefunction(getattr(plugin, method)):
                raise TypeError(f"{method} cannot be async")

    for point, per_node, all_nodes in _TWO_FORMS:
        if issubclass(plugin, point):
            narrow, wide = _defined_in(plugin, per_node), _defined_in(plugin, all_nodes)
            if wide not in (point, narrow) and issubclass(narrow, wide):
                raise TypeError(f"{per_node} would never run, as {wide.__name__} has {all_nodes}: override that")


def check_event(event: object) -> None:
    """Raises TypeError."""
    match event:
        case ClusterEvent(Resource(), Action(), hint) if hint is None or callable(hint):
            return
    raise TypeError(f"events_to_register must give ClusterEvents of (resource, action, hint), not {event!r:.200}")


def _must_be_plain(method: str) -> bool:
    return not method.startswith("_") and method not in MAY_BE_ASYNC


def _defined_in(plugin: type[Plugin], method: str) -> type:
    return next(each for each in plugin.__mro__ if method in vars(each))
