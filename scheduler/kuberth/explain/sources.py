"""Reads the cluster that is asked about."""

from pathlib import Path

from kuberth.kube.snapshot import read_live
from kuberth.simulator.inputs import read_inputs
from kuberth.simulator.store import Manifest


def read_cluster(snapshot: Path | None, kubeconfig: str) -> list[Manifest]:
    if snapshot is None:
        return read_live(kubeconfig, annotation_prefixes=[""])  # a plugin may read any, and none is written out
    inputs = read_inputs([snapshot])
    return [*inputs.custom, *inputs.manifests]
