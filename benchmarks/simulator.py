"""`make bench-simulator`: the simulator beside kube-scheduler on the trace, and then alone on ten times as much."""

import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from benchmarks.audit import audit
from benchmarks.contenders import PEER, kube_scheduler
from benchmarks.race import race
from benchmarks.trace import read_trace
from benchmarks.workloads import Workload

MAX_SHARE_OF_PEER = 1 / 3
COPIES = 10
MAX_SECONDS, MAX_MIB = 150, 2048
"""For that many copies of the trace."""


class Simulated(NamedTuple):
    placed: int
    seconds: float
    """The whole command: start-up, reading, scheduling and printing."""
    peak_mib: float


def simulate(workload: Workload) -> Simulated:
    with tempfile.TemporaryDirectory() as folder:
        inputs, report = Path(folder, "inputs.json"), Path(folder, "report.json")
        inputs.write_text(json.dumps([*workload.cluster, *workload.backlog]))
        with report.open("wb") as output:
            started = time.monotonic()
            process = subprocess.Popen([sys.executable, "-m", "kuberth", "simulate", inputs, "-ojson"], stdout=output)
            peak = _peak_mib_at_exit(process, started + MAX_SECONDS)
            seconds = time.monotonic() - started
        if process.returncode:
            sys.exit(f"kuberth simulate exited with {process.returncode}")
        nodes = {pod["name"]: pod["node"] for pod in json.loads(report.read_bytes())["pods"]}
    pods = [pod | {"spec": pod["spec"] | {"nodeName": nodes[pod["metadata"]["name"]]}} for pod in workload.backlog]
    audit(workload.cluster, pods)
    return Simulated(sum(map(bool, nodes.values())), seconds, peak)


def _peak_mib_at_exit(process: subprocess.Popen[bytes], deadline: float) -> float:
    """Polled, since the figure that `wait4` gives starts from this process's own size."""
    peak = 0.0
    while process.poll() is None:
        if time.monotonic() > deadline:
            process.kill()
            process.wait()
            sys.exit(f"kuberth simulate was stopped after {MAX_SECONDS} s, at {peak:,.0f} MiB")
        for kib in re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()):
            peak = int(kib) / 1024
        time.sleep(0.02)
    return peak


def main(
    trace: Annotated[Path, typer.Option(exists=True, help="The folder of the GPU cluster trace.")],
    every: Annotated[int, typer.Option(min=1, max=100, help="Take every Nth node and pod, to try this out.")] = 1,
) -> None:
    def workload(copies: int) -> Workload:
        whole = read_trace(trace, copies)
        return Workload(whole.cluster[::every], whole.backlog[::every], all_fit=False)

    def show(who: str, run: Workload, placed: int, seconds: float, mib: float) -> None:
        size = f"{len(run.cluster):>6,} nodes, {len(run.backlog):>6,} pods"
        print(f"{who:<17} {size}: {placed:>6,} placed in {seconds:5.1f} s, peak {mib:,.0f} MiB", flush=True)

    once = workload(1)
    peer = race(once, kube_scheduler)
    peer_seconds = peer.seconds_to_first_binding + (peer.bound - 1) / peer.pods_per_second
    show(PEER, once, peer.bound, peer_seconds, peer.peak_mib)
    small = simulate(once)
    show("kuberth simulate", once, *small)
    print(f"That is {small.seconds / peer_seconds:.2f} of the time from {PEER}'s start to its last binding.")
    tenfold = workload(COPIES)
    large = simulate(tenfold)
    show("kuberth simulate", tenfold, *large)

    if every == 1 and small.seconds >= peer_seconds * MAX_SHARE_OF_PEER:
        sys.exit(f"The trace must take under {MAX_SHARE_OF_PEER:.2f} of {PEER}'s time.")
    if large.seconds > MAX_SECONDS or large.peak_mib > MAX_MIB:
        sys.exit(f"{COPIES} times the trace must take at most {MAX_SECONDS} s and {MAX_MIB:,} MiB.")


if __name__ == "__main__":
    typer.run(main)
