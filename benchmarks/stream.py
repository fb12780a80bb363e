"""Creates pods and churns nodes by a timetable that is the same for every scheduler, however it keeps up."""

import asyncio
import itertools
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import msgspec
import uvloop

from benchmarks.lean_client import LeanClient, Request
from benchmarks.manifests import numbered_node
from benchmarks.workloads import Stream
from kuberth.sandbox.control_plane import ControlPlane

STEADY_PER_SECOND = 100
SURGE_PER_SECOND = 1000
_PAUSE_SECONDS = 1
"""Before the surge, so that it does not delay the last steady pods."""
_HEARTBEAT_SECONDS = 300
"""How often a kubelet reports a status that has not changed."""
_CONNECTIONS = 32


def offer(
    plane: ControlPlane, stream: Stream, node_count: int, until: Callable[[], object], timeout: float
) -> dict[str, float]:
    """Returns when each pod was due, by `time.monotonic`. The churn goes on while `until` blocks."""
    creator, churner = (LeanClient(plane.server, plane.ca_file, plane.token) for _ in range(2))
    surge_begins = len(stream.steady) / STEADY_PER_SECOND + _PAUSE_SECONDS
    pods = [(n / STEADY_PER_SECOND, each) for n, each in enumerate(stream.steady)]
    pods += [(surge_begins + n / SURGE_PER_SECOND, each) for n, each in enumerate(stream.surge)]
    path = plane.client.path("Pod")
    timetable = [Request(due, creator.encode("POST", path, msgspec.json.encode(each))) for due, each in pods]

    async def run() -> None:
        churn = asyncio.create_task(churner.send(_churn(churner, node_count), connections=1))
        await asyncio.wait_for(creator.send(timetable, _CONNECTIONS), timeout)
        await asyncio.to_thread(until)
        if not churn.cancel():
            churn.result()

    uvloop.run(run())
    return {each["metadata"]["name"]: creator.started + due for due, each in pods}


def _churn(client: LeanClient, node_count: int) -> Iterator[Request]:
    """Each second a node joins, the oldest leaves, and a share of the others report their status."""
    reports = max(1, node_count // _HEARTBEAT_SECONDS)
    for second in itertools.count():
        joining = msgspec.json.encode(numbered_node(node_count + second))
        yield Request(second, client.encode("POST", "/api/v1/nodes", joining))
        yield Request(second, client.encode("DELETE", f"/api/v1/nodes/node-{second}"))
        ready = {"type": "Ready", "lastHeartbeatTime": datetime.now(UTC).isoformat(timespec="seconds")}
        patch = msgspec.json.encode({"status": {"conditions": [ready]}})
        for n in range(reports):
            path = f"/api/v1/nodes/node-{second + 1 + (second * reports + n) % node_count}/status"
            request = client.encode("PATCH", path, patch, "application/strategic-merge-patch+json")
            yield Request(second + n / reports, request)
