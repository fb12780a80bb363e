"""The schedulers, each configured as an operator would for speed."""

import json
from collections.abc import Callable
from pathlib import Path

from benchmarks.workloads import Workload
from kuberth.config.loading import HEADER
from kuberth.sandbox.binaries import binary
from kuberth.sandbox.control_plane import ControlPlane
from kuberth.sandbox.daemon_process import DaemonProcess
from kuberth.sandbox.processes import Process

PEER = "kube-scheduler"


def kube_scheduler(plane: ControlPlane, workload: Workload) -> Process:
    """With its default sampling, and its client's rate limit lifted."""
    config = _write_config(plane, {"qps": 5000, "burst": 5000})
    return Process([binary(PEER), f"--config={config}", "--secure-port=0"], plane.folder / f"{PEER}.log")


def kuberth(plane: ControlPlane, workload: Workload) -> Process:
    """With its defaults, so it scores every node."""
    return DaemonProcess([f"--config={_write_config(plane, {})}"], plane.folder / "kuberth.log")


def _write_config(plane: ControlPlane, limits: dict[str, int]) -> Path:
    document = {
        **HEADER,
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), **limits},
        "leaderElection": {"resourceName": "kuberth"},
        "profiles": [{"schedulerName": "kuberth"}],
    }
    path = plane.folder / "scheduler.json"
    path.write_text(json.dumps(document))
    return path


Contender = Callable[[ControlPlane, Workload], Process]
CONTENDERS: dict[str, Contender] = {PEER: kube_scheduler, "kuberth": kuberth}
