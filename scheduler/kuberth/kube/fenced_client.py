"""The official Python client, held to the Lease like every other writer."""

from collections.abc import Callable
from typing import Any

from kubernetes.client import ApiClient, Configuration


class FencedClient(ApiClient):
    """The check is made for each write, since a plugin may take the client on a standby and keep it for ever."""

    def __init__(self, configuration: Configuration, check_leading: Callable[[], None]) -> None:
        super().__init__(configuration)
        self._check_leading = check_leading

    def call_api(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if method.upper() not in ("GET", "HEAD"):
            self._check_leading()
        return super().call_api(method, *args, **kwargs)
