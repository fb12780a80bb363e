"""`make soak`: churn pods with ever new labels and templates, and check that nothing accumulates."""

import itertools
import time
from collections.abc import Iterator
from typing import Annotated

import psutil
import typer
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.manifests import HOSTNAME, REQUIRED, ZONE, nodes
from kuberth.sandbox.client import Manifest
from kuberth.sandbox.control_plane import ControlPlane
from kuberth.sandbox.daemon_process import DaemonProcess
from kuberth.sandbox.manifests import node, pod

_NODES = 200
_WAVE = 1000
_REPLICAS = 5
_ALLOWED_GROWTH = 1.05
"""Of resident memory, over the second half of the run."""


def main(pods: Annotated[int, typer.Option(min=10 * _WAVE, max=1_000_000)] = 100_000) -> None:
    with (
        ControlPlane(["--enable-priority-and-fairness=false"]) as plane,
        DaemonProcess([f"--kubeconfig={plane.kubeconfig}"], plane.folder / "kuberth.log") as daemon,
    ):
        plane.client.create_all(nodes(_NODES))
        daemon.wait_until_ready()
        resident, waves = [], pods // _WAVE
        for wave in range(1, waves + 1):
            _churn(plane, daemon, wave)
            resident.append(psutil.Process(daemon.popen.pid).memory_info().rss / 2**20)
            if wave % (waves // 10) == 0:
                print(f"{wave * _WAVE:>9,} pods  {resident[-1]:6.1f} MiB  {_tables(daemon)}", flush=True)
        daemon.wait_until(lambda: not _decided(daemon) and not _tables(daemon), "the tables to empty", timeout=120)
    growth = resident[-1] / resident[waves // 2 - 1]
    print(f"The tables are empty. Memory at the end is {growth:.3f} times that at half way.")
    raise typer.Exit(growth > _ALLOWED_GROWTH)


def _churn(plane: ControlPlane, daemon: DaemonProcess, wave: int) -> None:
    """Every wave also brings a node with a new label and taint, which leaves before its pods do."""
    visitor, mark = f"visitor-{wave}", f"example.com/wave-{wave}"
    plane.client.create(node(visitor, labels={mark: "x"}, taints=[{"key": mark, "effect": "PreferNoSchedule"}]))
    plane.client.create_all(itertools.islice(_pods(wave, mark), _WAVE))
    daemon.wait_until(lambda: _decided(daemon) == _WAVE, "a wave to be decided", timeout=600)
    plane.client.delete("Node", visitor)
    plane.client.delete_all("Pod")
    daemon.wait_until(lambda: _decided(daemon) == 0, "a wave to go", timeout=600)


def _decided(daemon: DaemonProcess) -> float:
    time.sleep(0.5)  # a scrape costs as much as many pods do
    placed = daemon.metric("scheduler_cache_size", type="pods")
    return placed + daemon.metric("scheduler_pending_pods", queue="unschedulable")


def _pods(wave: int, node_label: str) -> Iterator[Manifest]:
    for group in itertools.count():
        app = f"app-{wave}-{group}"
        peers = {"labelSelector": {"matchLabels": {"app": app}}}
        templates: list[Manifest] = [
            {},
            {
                "topologySpreadConstraints": [
                    {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **peers}
                ]
            },
            {"affinity": {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, **peers}]}}},
            {"affinity": {"podAffinity": {REQUIRED: [{"topologyKey": ZONE, **peers}]}}},
            {"tolerations": [{"key": app, "operator": "Exists"}]},
        ]
        if group % 50 == 1:
            templates = [{"nodeSelector": {node_label: "x"}}]
        elif group % 50 == 2:  # these two fit nowhere
            templates = [{"nodeSelector": {app: "x"}}]
        elif group % 50 == 3:
            templates = [{"resources": {f"example.com/{app}": "1"}}]
        for replica in range(_REPLICAS):
            labels = {"app": app, f"{app}-{replica}": "unique"}
            memory = f"{100_000 + wave * _WAVE + group}Ki"
            yield pod(f"{app}-{replica}", "10m", memory, labels=labels, **templates[group % len(templates)])


def _tables(daemon: DaemonProcess) -> dict[str, int]:
    """Those that are not empty."""
    families = text_string_to_metric_families(daemon.get("/metrics")[1])
    [sizes] = [family.samples for family in families if family.name == "kuberth_table_size"]
    return {sample.labels["table"]: int(sample.value) for sample in sizes if sample.value}


if __name__ == "__main__":
    typer.run(main)
