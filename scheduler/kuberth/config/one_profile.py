"""The configuration of someone who has some plugins and no file."""

from collections.abc import Mapping, Sequence
from typing import Any

from kuberth.config.loading import HEADER
from kuberth.config.profiles import DEFAULT_PLUGINS
from kuberth.config.registry import Registry, points_of


def defaults_and(names: Sequence[str], registry: Registry, args: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """One profile, in which these follow the default plugins, except where they would then never run."""

    def at(point: str) -> list[dict[str, str]]:
        return [{"name": name} for name in added if point in points_of(registry.get(name))]

    defaults = {each.name for each in DEFAULT_PLUGINS}  # which would lose their weights by being listed
    added = [name for name in dict.fromkeys(names) if name not in defaults]
    plugins = {
        "multiPoint": {
            "enabled": [{"name": name} for name in added],
            "disabled": [{"name": "PrioritySort"}] if at("queueSort") else [],
        },
        "bind": {"enabled": at("bind")},
    }
    plugin_config = [{"name": name, "args": each} for name, each in (args or {}).items()]
    return {**HEADER, "profiles": [{"plugins": plugins, "pluginConfig": plugin_config}]}
