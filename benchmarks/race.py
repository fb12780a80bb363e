"""One scheduler drains one workload, on a control plane of its own."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.audit import AuditError, audit
from benchmarks.contenders import Contender
from benchmarks.observer import BindingObserver
from benchmarks.workloads import Workload
from kuberth.sandbox.control_plane import ControlPlane
from kuberth.sandbox.processes import Process

_DEADLINE_SECONDS = 1800
_POLL_SECONDS = 0.5
_QUIET_POLLS = 4


@dataclass(frozen=True)
class Result:
    bound: int
    pods_per_second: float
    """From the first binding to the last."""
    cpu_ms_per_pod: float
    """The scheduler's own, from the first binding until its events have drained."""
    peak_mib: float
    seconds_to_first_binding: float
    events: int
    """How many the API server received."""


def race(workload: Workload, contender: Contender) -> Result:
    with ControlPlane(["--enable-priority-and-fairness=false"]) as plane:
        plane.client.create_all(workload.cluster)
        plane.client.create_all(workload.backlog)
        observer = BindingObserver(plane)
        started = time.monotonic()
        with contender(plane, workload) as scheduler:
            scheduler.wait_until(lambda: observer.first_binding.wait(1), "the first binding", _DEADLINE_SECONDS)
            cpu_at_first = cpu_seconds(scheduler)
            if workload.all_fit:
                expected = len(workload.backlog)
                scheduler.wait_until(lambda: len(observer.bound_at) >= expected, "every binding", _DEADLINE_SECONDS)
            events = _wait_until_quiet(plane, observer)
            cpu, peak = cpu_seconds(scheduler) - cpu_at_first, peak_mib(scheduler)
        if not observer.watching:
            raise AuditError("the watch for bindings broke off")
        audit(plane.client.items("Node"), plane.client.items("Pod"))
    times = sorted(observer.bound_at.values())
    return Result(
        bound=len(times),
        pods_per_second=(len(times) - 1) / (times[-1] - times[0]),
        cpu_ms_per_pod=1000 * cpu / len(times),
        peak_mib=peak,
        seconds_to_first_binding=times[0] - started,
        events=events,
    )


def cpu_seconds(process: Process) -> float:
    times = psutil.Process(process.popen.pid).cpu_times()
    return times.user + times.system


def peak_mib(process: Process) -> float:
    [kib] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.popen.pid}/status").read_text())
    return int(kib) / 1024


def _wait_until_quiet(plane: ControlPlane, observer: BindingObserver) -> int:
    """Until neither bindings nor events arrive any more. Returns the number of events."""
    progress: list[tuple[int, int]] = []
    while len(progress) <= _QUIET_POLLS or progress[-1] != progress[-1 - _QUIET_POLLS]:
        time.sleep(_POLL_SECONDS)
        page = plane.client.request("GET", plane.client.path("Event") + "?limit=1")
        progress.append((len(observer.bound_at), len(page["items"]) + page["metadata"].get("remainingItemCount", 0)))
    return progress[-1][1]
