"""Reads the cluster that is asked about."""

from collections.abc import Sequence
from pathlib import Path

from kuberth.kube.snapshot import read_live
from kuberth.simulator.inputs import read_inputs
from kuberth.simulator.store import Manifest


def read_cluster(snapshot: Sequence[Path], kubeconfig: str) -> list[Manifest]:
    if not snapshot:
        return read_live(kubeconfig, annotation_prefixes=[""])  # a plugin may read any, and none is written out
    inputs = read_inputs(snapshot)
    return [*inputs.custom, *inputs.manifests]
