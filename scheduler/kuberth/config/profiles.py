"""Resolves a profile's `plugins` and `pluginConfig` into what runs at each point, by upstream's rules."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kuberth.config.errors import InputError, unknown
from kuberth.config.registry import Registry, args_type_of, points_of
from kuberth.config.schema import KubeSchedulerProfile, PluginRef, PluginSet
from kuberth.config.strict import convert_strictly
from kuberth.framework import HookPlugin, Plugin
from kuberth.framework.plugins import EXTENSION_POINTS

DEFAULT_PLUGINS = (
    PluginRef("SchedulingGates"),
    PluginRef("PrioritySort"),
    PluginRef("NodeUnschedulable"),
    PluginRef("NodeName"),
    PluginRef("TaintToleration", 3),
    PluginRef("NodeAffinity", 2),
    PluginRef("NodePorts"),
    PluginRef("NodeResourcesFit", 1),
    PluginRef("VolumeRestrictions"),
    PluginRef("NodeVolumeLimits"),
    PluginRef("VolumeBinding"),
    PluginRef("VolumeZone"),
    PluginRef("PodTopologySpread", 2),
    PluginRef("InterPodAffinity", 2),
    PluginRef("DynamicResources"),
    PluginRef("DefaultPreemption"),
    PluginRef("NodeResourcesBalancedAllocation", 1),
    PluginRef("ImageLocality", 1),
    PluginRef("DefaultBinder"),
)


@dataclass(frozen=True)
class PluginChoice:
    plugin: type[Plugin]
    args: Any


@dataclass(frozen=True)
class Profile:
    name: str
    percentage_of_nodes_to_score: int
    points: Mapping[str, Sequence[str]]
    """The plugins' names in running order, for every extension point."""
    weights: Mapping[str, int]
    plugins: Mapping[str, PluginChoice]
    hooks: Sequence[str] = ()
    """Those of `plugins` that run around others."""


def resolve_profile(source: KubeSchedulerProfile, name: str, percentage: int, registry: Registry, path: str) -> Profile:
    for point in ("multiPoint", *EXTENSION_POINTS):
        _check_names(source.plugins.at(point), point, registry, f"{path}.plugins.{point}")

    multi_point = _merge_with_defaults(source.plugins.multi_point)
    points = {}
    for point in EXTENSION_POINTS:
        candidates = [each.name for each in multi_point if point in points_of(registry.get(each.name))]
        points[point] = _expand(source.plugins.at(point), candidates)
    if len(points["queueSort"]) != 1:
        found = ", ".join(points["queueSort"]) or "none"
        raise InputError(f"exactly one queueSort plugin is required; found {found}", f"{path}.plugins")
    if not points["bind"]:
        raise InputError("at least one bind plugin is required", f"{path}.plugins")

    # As upstream, a plugin listed without a weight has weight 1, not its default one.
    weights = {each.name: each.weight or 1 for each in (*multi_point, *source.plugins.score.enabled)}
    used = dict.fromkeys(plugin for names in points.values() for plugin in names)
    hooks = [each.name for each in multi_point if issubclass(registry.get(each.name), HookPlugin)]
    for hook in hooks:
        if (target := getattr(registry.get(hook), "wraps", None)) != "*" and target not in used:
            cause = unknown("plugin", target, used) if target else "set `wraps` to the name of a plugin"
            raise InputError(f"hook {hook} wraps nothing in this profile: {cause}", f"{path}.plugins.multiPoint")
    return Profile(
        name=name,
        percentage_of_nodes_to_score=percentage,
        points=points,
        weights={plugin: weights[plugin] for plugin in points["score"]},
        plugins=_choose([*used, *hooks], source, registry, f"{path}.pluginConfig"),
        hooks=hooks,
    )


def _check_names(plugin_set: PluginSet, point: str, registry: Registry, path: str) -> None:
    seen = set()
    for position, ref in enumerate(plugin_set.enabled):
        where = f"{path}.enabled[{position}].name"
        implemented = points_of(_find(registry, ref.name, where))
        if point != "multiPoint" and point not in implemented:
            raise InputError(f"{ref.name} is not a {point} plugin; it has {', '.join(implemented)}", where)
        if ref.name in seen:
            raise InputError(f"{ref.name} is listed twice", where)
        seen.add(ref.name)


def _find(registry: Registry, name: str, where: str) -> type[Plugin]:
    try:
        return registry.get(name)
    except InputError as error:
        raise error.within(where) from error.__cause__


def _merge_with_defaults(custom: PluginSet) -> list[PluginRef]:
    """An enabled default keeps its place. One that is disabled and enabled again moves to the end."""
    disabled = {each.name for each in custom.disabled}
    merged = {} if "*" in disabled else {each.name: each for each in DEFAULT_PLUGINS if each.name not in disabled}
    return list((merged | {each.name: each for each in custom.enabled}).values())


def _expand(own: PluginSet, multi_point: Sequence[str]) -> list[str]:
    enabled = [each.name for each in own.enabled]
    disabled = {each.name for each in own.disabled}
    inherited = [] if "*" in disabled else [name for name in multi_point if name not in disabled]
    overriding = [name for name in enabled if name in inherited]
    return list(dict.fromkeys([*overriding, *inherited, *enabled]))


def _choose(
    used: Sequence[str], source: KubeSchedulerProfile, registry: Registry, path: str
) -> dict[str, PluginChoice]:
    configured = {}
    for position, config in enumerate(source.plugin_config):
        where = f"{path}[{position}]"
        if config.name in configured:
            raise InputError(f"{config.name} is configured twice", f"{where}.name")
        plugin = _find(registry, config.name, f"{where}.name")
        args = {name: value for name, value in config.args.items() if name not in ("apiVersion", "kind")}
        configured[config.name] = PluginChoice(plugin, convert_strictly(args, args_type_of(plugin), f"{where}.args"))

    def with_default_args(name: str) -> PluginChoice:
        plugin = registry.get(name)
        return PluginChoice(plugin, convert_strictly({}, args_type_of(plugin), f"{path}[name={name}].args"))

    return {name: configured.get(name) or with_default_args(name) for name in used}
