"""Notes when pods change, as the API server tells any client, at the least cost to the server."""

import contextlib
import threading
import time
from http import HTTPStatus
from urllib.parse import urlencode

import msgspec
import urllib3

from kuberth.objects import KubeObject
from kuberth.sandbox.control_plane import ControlPlane

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class _WatchEvent(msgspec.Struct):
    type: str
    object: KubeObject


class _PodWatch:
    """It sees the changes from now on, and ends with the control plane."""

    def __init__(self, plane: ControlPlane, field_selector: str = "") -> None:
        self._plane, self._field_selector = plane, field_selector
        self._response = self._open(plane.client.request("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"])
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    @property
    def watching(self) -> bool:
        return self._thread.is_alive()

    def _open(self, version: str) -> urllib3.BaseHTTPResponse:
        query = urlencode({"watch": "true", "resourceVersion": version, "fieldSelector": self._field_selector})
        self._version = version
        return urllib3.PoolManager(ca_certs=str(self._plane.ca_file), retries=False).request(
            "GET",
            f"{self._plane.server}/api/v1/pods?{query}",
            headers={"Authorization": f"Bearer {self._plane.token}", "Accept": _METADATA_ONLY},
            preload_content=False,
        )

    def _read(self) -> None:
        decode = msgspec.json.Decoder(_WatchEvent).decode
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            while self._response.status == HTTPStatus.OK:
                with self._response:
                    for event in map(decode, self._response):
                        if event.type == "ERROR" or not self._note(event):
                            return
                        self._version = event.object.metadata.resource_version
                self._response = self._open(self._version)  # the server ends a watch that a burst leaves behind

    def _note(self, event: _WatchEvent) -> bool:
        """Returns whether to go on watching."""
        raise NotImplementedError


class BindingObserver(_PodWatch):
    def __init__(self, plane: ControlPlane) -> None:
        self.bound_at: dict[str, float] = {}
        self.first_binding = threading.Event()
        super().__init__(plane, "spec.nodeName!=")

    def _note(self, event: _WatchEvent) -> bool:
        if event.type == "ADDED":
            self.bound_at[event.object.metadata.name] = time.monotonic()
            self.first_binding.set()
        return True


class FirstWriteObserver(_PodWatch):
    """A scheduler may preempt for a whole backlog before it binds any of it, so its clock starts at any write."""

    def __init__(self, plane: ControlPlane) -> None:
        self.at = 0.0
        self.seen = threading.Event()
        super().__init__(plane)

    def _note(self, event: _WatchEvent) -> bool:
        self.at = time.monotonic()
        self.seen.set()
        return False
