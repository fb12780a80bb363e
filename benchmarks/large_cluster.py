"""Fills a control plane with running pods, without the two requests that each would take.

The API server admits and stores one specimen of each shape. Its stored bytes are then copied in etcd under other
names of the same length, which keeps the protobuf valid.
"""

import base64
import itertools
import subprocess
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
import urllib3

from benchmarks import production
from benchmarks.production import SHAPES, digest
from kuberth.sandbox.binaries import binary
from kuberth.sandbox.client import Manifest
from kuberth.sandbox.control_plane import ControlPlane

NAMESPACES = 50
_PUTS_IN_A_TRANSACTION = 100

Record = tuple[bytes, bytes]
"""A key and its value in etcd."""


class _Specimen:
    """A stored object, and the texts in it that each copy replaces."""

    def __init__(self, plane: ControlPlane, key: str, created: Manifest, **texts: str) -> None:
        self._texts = {"uid": created["metadata"]["uid"], **texts}
        self._key = key.encode()
        [taken] = _etcd(plane, "deleterange", {"key": self._key, "prev_kv": True})["prev_kvs"]
        self._value = base64.b64decode(taken["value"])

    def copy(self, texts: Mapping[str, str]) -> Record:
        key, value = self._key, self._value
        for name, old in self._texts.items():
            if len(texts[name]) != len(old):
                raise ValueError(f"{texts[name]!r} cannot stand for {old!r}")
            change = old.encode(), texts[name].encode()
            key, value = key.replace(*change), value.replace(*change)
        return key, value


def save_large_cluster(folder: Path, nodes: int, pods: int) -> None:
    """For `ControlPlane(saved=folder)`."""
    with ControlPlane() as plane, tempfile.TemporaryDirectory() as scratch:
        for index in range(NAMESPACES):
            plane.client.create_namespace(_namespace(index))
        node, shapes = _node_specimen(plane), [_workload_specimens(plane, shape) for shape in range(SHAPES)]
        plane.api_server.kill()  # or it would decode each copy as it comes
        zones = ({"name": _node_name(n), "zone": f"zone-{n % 3}", "uid": str(uuid.uuid4())} for n in range(nodes))
        records = itertools.chain(map(node.copy, zones), _workloads(shapes, nodes, pods))
        while batch := list(itertools.islice(records, _PUTS_IN_A_TRANSACTION)):
            _etcd(plane, "txn", {"success": [{"request_put": {"key": key, "value": value}} for key, value in batch]})
        plane.save(Path(scratch, "etcd"))
        # The database alone. With its log, etcd would start by reading every write into memory again.
        restore = ["snapshot", "restore", f"{scratch}/etcd/member/snap/db", "--skip-hash-check", f"--data-dir={folder}"]
        subprocess.run([binary("etcdctl"), *restore], check=True, capture_output=True)


def _workloads(shapes: list[tuple[_Specimen, _Specimen]], nodes: int, pods: int) -> Iterator[Record]:
    numbers = itertools.count()
    for index, replicas in enumerate(production.replica_counts(pods)):
        owner, pod = shapes[index % SHAPES]
        shared = _deployment_texts(f"app-{index:06}", index) | {"owner": str(uuid.uuid4())}
        yield owner.copy(shared | {"uid": shared["owner"]})
        for number in itertools.islice(numbers, replicas):
            own = {
                "uid": str(uuid.uuid4()),
                "suffix": f"p{number:05x}",
                "node": _node_name(number % nodes),
                "token_volume": f"kube-api-access-{number:05x}",
                "container": digest(str(number)),
            }
            yield pod.copy(shared | own)


def _node_specimen(plane: ControlPlane) -> _Specimen:
    texts = {"name": "node-zzzzz", "zone": "zone-z"}
    created = plane.client.create(production.kubelet_node(**texts))
    return _Specimen(plane, f"/registry/minions/{texts['name']}", created, **texts)


def _workload_specimens(plane: ControlPlane, shape: int) -> tuple[_Specimen, _Specimen]:
    """A ReplicaSet and its running pod."""
    texts = _deployment_texts(f"app-shape{shape}", 0)
    namespace, own = texts["namespace"], {"suffix": "suffix", "node": "node-zzzzz", "container": digest("container")}
    owner = plane.client.create(production.replica_set(texts["app"], texts["hash"], namespace, shape))
    pod = plane.client.create(production.replica(owner, own["suffix"], own["node"]))
    name = pod["metadata"]["name"]
    plane.client.patch("Pod", name, {"status": production.running_status(pod, own["container"])}, namespace, "status")
    own |= {"owner": owner["metadata"]["uid"], "token_volume": pod["spec"]["volumes"][-1]["name"]}
    return (
        _Specimen(plane, f"/registry/replicasets/{namespace}/{owner['metadata']['name']}", owner, **texts),
        _Specimen(plane, f"/registry/pods/{namespace}/{name}", pod, **texts, **own),
    )


def _deployment_texts(app: str, index: int) -> dict[str, str]:
    return {"app": app, "checksum": digest(app), "hash": digest(f"{app} hash", 10), "namespace": _namespace(index)}


def _namespace(index: int) -> str:
    return f"team-{index % NAMESPACES:02}"


def _node_name(index: int) -> str:
    return f"node-{index:05}"


def _etcd(plane: ControlPlane, verb: str, request: Mapping[str, Any]) -> Any:
    """Its JSON gateway takes bytes as base64, which is how msgspec writes them."""
    url = f"{plane.etcd_url}/v3/kv/{verb}"
    response = urllib3.request("POST", url, body=msgspec.json.encode(request), timeout=120, retries=False)
    if response.status != 200:
        raise RuntimeError(f"etcd refused a {verb}: {response.data.decode()}")
    return msgspec.json.decode(response.data)
