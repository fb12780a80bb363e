"""Code that runs around another plugin's methods, without that plugin knowing."""

from collections.abc import Iterable

from kuberth.framework.events import ClusterEvent
from kuberth.framework.plugins import Plugin
from kuberth.framework.pod_info import PodInfo


class HookPlugin(Plugin):
    """Enable it under `multiPoint`, and define `before_X` or `after_X` for any method X of an extension point.

    Both take X's arguments, and `state` is the wrapped plugin's own. `after_X` also takes X's result, in
    which success is a Status and not None.

    - `before_X` returns None or a success to let X run. Anything else is the result, and X and `after_X` are skipped.
    - `after_X` returns None to keep the result. Anything else replaces it, so `Status()` overrules a rejection.

    Either form of Filter and Score can be hooked, whichever the plugin wrote. A hook may be `async` where X may.
    """

    wraps: str
    """The name of the plugin to run around, or `*` for all of the profile's."""

    wrapped: Plugin
    """Set after `__init__`. A hook has an instance for each plugin that it wraps."""

    innermost = False
    """Whether it sees results before other hooks change them. Otherwise, the first one enabled is outermost."""

    def events_to_register(self) -> Iterable[ClusterEvent] | None:
        """Added to the wrapped plugin's. A hook that rejects pods names the changes that may alter its mind."""
        return ()

    def attempt_started(self, pod: PodInfo) -> None:
        """Before PreFilter. Plugins also run outside attempts, in what-if views."""

    def attempt_ended(self, pod: PodInfo) -> None:
        """The pod was bound, or is back in the queue. Results added here are written with the attempt's others."""
