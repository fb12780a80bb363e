"""A guest's `pluginConfig` args: kube-scheduler-wasm-extension's, then the limits that it does not have."""

from typing import Annotated

from msgspec import Meta, field

from kuberth.framework import PluginArgs
from kuberth.objects import parse_duration, parse_quantity


class WebAssemblyArgs(PluginArgs, frozen=True):
    guest_url: str = field(name="guestURL")
    guest_config: str = ""
    log_severity: Annotated[int, Meta(ge=0, le=3)] = 0
    argv: tuple[str, ...] = field(default=(), name="Args")

    sha256: Annotated[str, Meta(pattern=r"^([0-9a-fA-F]{64})?$")] = ""
    memory_limit: str = "256Mi"
    call_timeout: str = "2s"
    max_instances: Annotated[int, Meta(ge=1, le=1024)] = 80
    """The default is above the number of bindings in flight, so only pods that wait can exhaust it."""

    def __post_init__(self) -> None:
        if not self.guest_url.startswith(("file://", "http://", "https://")):
            raise ValueError("guestURL must start with file://, http:// or https://")
        if not 8 * 2**20 <= self.memory_bytes <= 4 * 2**30:
            raise ValueError("memoryLimit must be from 8Mi to 4Gi")
        if not 0 < self.call_seconds <= 60:
            raise ValueError("callTimeout must be above 0s and at most 1m")

    @property
    def memory_bytes(self) -> int:
        try:
            return int(parse_quantity(self.memory_limit))
        except ValueError as error:
            raise ValueError(f"memoryLimit: {error}") from None

    @property
    def call_seconds(self) -> float:
        return parse_duration(self.call_timeout, "callTimeout")
