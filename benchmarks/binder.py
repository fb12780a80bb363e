"""The ceiling: a process that only posts bindings. It watches nothing, decides nothing and writes no events."""

import json
import signal
import sys
from pathlib import Path

import uvloop

from benchmarks.lean_client import PROTOBUF, LeanClient, Request

_CONNECTIONS = 64


def _field(number: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    size = len(content)
    length = [size] if size < 128 else [size & 127 | 128, size >> 7]
    return bytes([number << 3 | 2, *length]) + content


def _binding(pod_name: str, node_name: str) -> bytes:
    """As protobuf, which costs the API server least."""
    metadata = _field(1, _field(1, pod_name.encode()))
    target = _field(2, _field(1, b"Node"), _field(3, node_name.encode()))
    return b"k8s\0" + _field(1, _field(1, b"v1"), _field(2, b"Binding")) + _field(2, metadata, target)


def main(plan_file: Path) -> None:
    plan = json.loads(plan_file.read_bytes())
    client = LeanClient(plan["server"], Path(plan["ca_file"]), plan["token"])
    path = "/api/v1/namespaces/default/pods/{}/binding"
    timetable = [
        Request(0, client.encode("POST", path.format(pod_name), _binding(pod_name, node_name), PROTOBUF))
        for pod_name, node_name in plan["placements"].items()
    ]
    uvloop.run(client.send(timetable, _CONNECTIONS))
    signal.pause()  # like a scheduler, it stays to be measured


if __name__ == "__main__":
    main(Path(sys.argv[1]))
