"""The `extenders` of a configuration."""

from collections.abc import Sequence
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, field

from kuberth.objects import is_extended_resource, parse_duration

_DEFAULT_TIMEOUT = 5.0


class ExtenderTlsConfig(msgspec.Struct, rename="camel", frozen=True, omit_defaults=True):
    insecure: bool = False
    server_name: str = ""
    cert_file: str = ""
    key_file: str = ""
    ca_file: str = ""
    cert_data: bytes = b""
    key_data: bytes = b""
    ca_data: bytes = b""

    def __post_init__(self) -> None:
        if self.insecure and (self.ca_file or self.ca_data):
            raise ValueError("insecure cannot be combined with a CA")
        if bool(self.cert_file or self.cert_data) != bool(self.key_file or self.key_data):
            raise ValueError("a client certificate and its key go together")


class ManagedResource(msgspec.Struct, rename="camel", frozen=True):
    name: str
    ignored_by_scheduler: bool = False

    def __post_init__(self) -> None:
        if not is_extended_resource(self.name):
            raise ValueError(f"{self.name!r} is not an extended resource, such as example.com/gpu")


class ExtenderConfig(msgspec.Struct, rename="camel", frozen=True):
    url_prefix: str
    filter_verb: str = ""
    prioritize_verb: str = ""
    preempt_verb: str = ""
    bind_verb: str = ""
    weight: Annotated[int, Meta(ge=0, lt=2**31)] = 0
    enable_https: bool = field(default=False, name="enableHTTPS")
    tls_config: ExtenderTlsConfig = ExtenderTlsConfig()
    http_timeout: str = "5s"
    node_cache_capable: bool = False
    managed_resources: tuple[ManagedResource, ...] = ()
    ignorable: bool = False

    def __post_init__(self) -> None:
        url = urlsplit(self.url_prefix)
        if self.verbs and not (url.scheme in ("http", "https") and url.hostname):
            raise ValueError("urlPrefix must start with http:// or https://, and name a host")
        if self.prioritize_verb and not self.weight:
            raise ValueError("prioritizeVerb needs a positive weight")
        parse_duration(self.http_timeout, "httpTimeout")

    @property
    def verbs(self) -> dict[str, str]:
        """The last part of the URL for each thing that it does."""
        paths = {
            "filter": self.filter_verb,
            "prioritize": self.prioritize_verb,
            "preempt": self.preempt_verb,
            "bind": self.bind_verb,
        }
        return {verb: path for verb, path in paths.items() if path}

    @property
    def timeout(self) -> float:
        return parse_duration(self.http_timeout) or _DEFAULT_TIMEOUT


def check_together(extenders: Sequence[ExtenderConfig]) -> None:
    """Raises ValueError."""
    if sum(bool(each.bind_verb) for each in extenders) > 1:
        raise ValueError("extenders: only one may have a bindVerb")
    managed = [resource.name for each in extenders for resource in each.managed_resources]
    if repeated := [name for name in managed if managed.count(name) > 1]:
        raise ValueError(f"extenders: {repeated[0]} is in managedResources twice")


def ignored_resources(extenders: Sequence[ExtenderConfig]) -> tuple[str, ...]:
    managed = (resource for each in extenders for resource in each.managed_resources)
    return tuple(resource.name for resource in managed if resource.ignored_by_scheduler)
