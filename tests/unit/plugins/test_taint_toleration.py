import pytest

from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import failures, reasons, scores


def taints(effect, *keys):
    return [{"key": key, "value": "v", "effect": effect} for key in keys]


def test_score_counts_untolerated_soft_taints(offline):
    sim = offline()
    sim.add(*(node(keys, taints=taints("PreferNoSchedule", *keys)) for keys in ("t", "at", "abc")))
    assert scores(sim, "TaintToleration", pod("p", tolerations=[{"key": "t", "value": "v"}])) == [300, 201, 0]


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute"])
@pytest.mark.parametrize(
    "change",
    [
        lambda sim: sim.patch("Node", "n", {"spec": {"taints": taints("PreferNoSchedule", "a")}}),
        lambda sim: sim.patch("Pod", "p", {"spec": {"tolerations": [{"operator": "Exists"}]}}),
        lambda sim: sim.add(node("new")),
    ],
    ids=["softened", "tolerated", "node added"],
)
def test_wakes_only_when_a_node_becomes_tolerable(offline, effect, change):
    sim = offline()
    sim.add(node("n", taints=taints(effect, "a", "b")), pod("p", tolerations=[{"key": "a", "value": "other"}]))
    assert reasons(sim, "p") == "1 node(s) had untolerated taint(s)"
    sim.patch("Node", "n", {"spec": {"taints": taints(effect, "a")}})
    sim.add(node("m", taints=taints(effect, "c")))
    assert failures(sim, "p") == 1
    change(sim)
    assert sim.node_of("p")
