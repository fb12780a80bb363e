"""Configurations in a line."""

from kuberth.config.loading import HEADER, ConfigLoader
from kuberth.config.registry import Registry


def profile(*enabled, name="kuberth", args=None, **points):
    """`enabled` are plugin classes or names to add to the defaults. `args` is by plugin name."""
    refs = [{"name": getattr(each, "name", each)} for each in enabled]
    return {
        "schedulerName": name,
        "plugins": {"multiPoint": {"enabled": refs}, **points},
        "pluginConfig": [{"name": plugin, "args": each} for plugin, each in (args or {}).items()],
    }


def document(**settings):
    return {**HEADER, "leaderElection": {"leaderElect": False}, **settings}


def load(*plugins, args=None, **settings):
    """Unless `profiles` are given, there is one, which runs the defaults and then `plugins`."""
    classes = [each for each in plugins if isinstance(each, type)]
    settings.setdefault("profiles", [profile(*plugins, args=args)])
    return ConfigLoader(Registry(classes)).resolve(document(**settings))
