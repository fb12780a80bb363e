"""Asks the filters about a pod that is not in the cluster."""

import msgspec

from kuberth.framework import CycleState, PodInfo
from kuberth.objects import PODS


def info(manifest):
    identified = manifest | {"metadata": {"uid": manifest["metadata"]["name"], **manifest["metadata"]}}
    return PodInfo(PODS.decode(msgspec.json.encode(identified)))


def feasible(sim, manifest, nodes=None):
    state, pod = CycleState(), info(manifest)
    nodes = sim.handle.nodes if nodes is None else nodes
    assert sim.handle.run_pre_filter_plugins(state, pod)[1].is_success
    return set(nodes.select(sim.handle.run_filter_plugins(state, pod, nodes).passed).names)


def volume_of(sim, claim_name):
    return sim.get("PersistentVolumeClaim", claim_name)["spec"].get("volumeName")


def annotations_of(sim, kind, name):
    return sim.get(kind, name)["metadata"].get("annotations", {})
