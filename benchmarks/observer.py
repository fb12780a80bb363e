"""Notes when each pod is bound, as the API server tells any client, at the least cost to the server."""

import contextlib
import threading
import time
from urllib.parse import urlencode

import msgspec
import urllib3

from kuberth.objects import KubeObject
from kuberth.sandbox.control_plane import ControlPlane

_METADATA_ONLY = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"


class _WatchEvent(msgspec.Struct):
    type: str
    object: KubeObject


class BindingObserver:
    """It sees the pods bound from now on, and ends with the control plane."""

    def __init__(self, plane: ControlPlane) -> None:
        self.bound_at: dict[str, float] = {}
        self.first_binding = threading.Event()
        version = plane.client.request("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"]
        query = urlencode({"watch": "true", "resourceVersion": version, "fieldSelector": "spec.nodeName!="})
        self._response = urllib3.PoolManager(ca_certs=str(plane.ca_file)).request(
            "GET",
            f"{plane.server}/api/v1/pods?{query}",
            headers={"Authorization": f"Bearer {plane.token}", "Accept": _METADATA_ONLY},
            preload_content=False,
        )
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    @property
    def watching(self) -> bool:
        return self._thread.is_alive()

    def _read(self) -> None:
        decode = msgspec.json.Decoder(_WatchEvent).decode
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            for line in self._response:
                if (event := decode(line)).type == "ADDED":
                    self.bound_at[event.object.metadata.name] = time.monotonic()
                    self.first_binding.set()
