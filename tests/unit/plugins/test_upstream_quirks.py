"""Corners of upstream's behaviour, with the values that kube-scheduler 1.34 gives."""

from kuberth.framework import CycleState, PodInfo
from kuberth.objects import PODS
from kuberth.sandbox.manifests import node, pod

ZONE = "topology.kubernetes.io/zone"
WEB = {"app": "web"}


def test_dynamic_resources_has_its_say_before_preemption(offline):
    cluster = offline()
    cluster.add(node("a", cpu="1"), pod("first", cpu="1"), pod("second", cpu="1"))

    assert cluster.why_pending("second") == (
        "0/1 nodes are available: 1 Insufficient cpu. no new claims to deallocate, "
        "preemption: 0/1 nodes are available: 1 No preemption victims found for incoming pod."
    )


def test_default_spreading_counts_zoneless_nodes_in_the_zone_with_an_empty_name(offline):
    cluster = offline()
    cluster.add(
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": "web", "namespace": "default"},
            "spec": {"selector": WEB},
        },
        node("blank", labels={ZONE: ""}),
        node("zoned", zone="a"),
        node("zoneless"),
        *(pod(f"web-{n}", labels=WEB, nodeName="zoneless") for n in range(3)),
        pod("probe", labels=WEB, schedulerName="another"),
    )
    handle, state = cluster.handle, CycleState()
    probe = PodInfo(handle.informer(PODS).get("probe", "default"))
    handle.run_pre_score_plugins(state, probe, handle.nodes)
    scores = handle.run_score_plugins(state, probe, handle.nodes)

    spread = {name: scores[name]["PodTopologySpread"] for name in ("blank", "zoned", "zoneless")}
    assert spread == {"blank": 120, "zoned": 200, "zoneless": 180}
