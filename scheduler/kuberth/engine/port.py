"""What the engine needs from a cluster, real or simulated."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol

from kuberth.config.extenders import ExtenderConfig
from kuberth.framework import Api, EventRecorder, Extender
from kuberth.objects import KubeObject, Pod, Resource

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

interrupted_binds: ContextVar[list[Callable[[], Awaitable[bool]]]] = ContextVar("interrupted_binds")
"""One binding cycle's. An `Api.bind` that is cancelled, as by its plugin's timeout, may still take effect, so it
leaves here a call that waits for the truth and says whether the pod was bound."""


class WatchSink(Protocol):
    """Takes one kind's list and watch, in order. A list may start again at any time."""

    def list_started(self) -> None: ...
    def changed(self, objects: Sequence[KubeObject]) -> None: ...
    def deleted(self, deleted: KubeObject) -> None: ...

    def list_ended(self) -> None:
        """Whatever the list did not mention is gone."""

    def interrupted(self) -> None:
        """Changes are being missed, until `resumed` or the end of a list."""

    def resumed(self) -> None: ...

    def when_closed(self, stop: Callable[[], None]) -> None:
        """`stop` is called once the kind is no longer wanted. The sink ignores whatever comes later."""


class ClusterPort(Protocol):
    @property
    def api(self) -> Api: ...
    @property
    def client(self) -> "ApiClient": ...

    def recorder(self, controller: str) -> EventRecorder: ...

    def extenders(self, configs: Sequence[ExtenderConfig]) -> Sequence[Extender]:
        """Raises PluginError."""

    def watch(self, resource: Resource[Any], sink: WatchSink) -> None:
        """Start feeding `sink`. Pods that have succeeded or failed count as deleted."""

    async def patch_pod_status(self, pod: Pod, patch: Mapping[str, Any]) -> Pod:
        """A strategic merge patch that waits behind bindings."""
