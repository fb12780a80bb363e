import pytest

from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import failures, labelled, reasons


@pytest.mark.parametrize(
    "change",
    [
        lambda sim: sim.patch("Node", "n", {"spec": {"unschedulable": False}}),
        lambda sim: sim.patch(
            "Pod", "p", {"spec": {"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}]}}
        ),
        lambda sim: sim.add(node("new")),
    ],
    ids=["uncordoned", "tolerated", "node added"],
)
def test_wakes_only_when_a_node_opens(offline, change):
    sim = offline()
    sim.add(node("n", unschedulable=True), pod("p"))
    sim.add(node("m", unschedulable=True))
    assert (reasons(sim, "p"), failures(sim, "p")) == ("1 node(s) were unschedulable", 1)
    change(sim)
    assert sim.node_of("p")


def test_a_pod_moves_from_one_obstacle_to_the_next(offline):
    sim = offline()
    sim.add(node("n", unschedulable=True), pod("p", nodeSelector={"a": "b"}))
    sim.patch("Node", "n", {"spec": {"unschedulable": False}})
    sim.patch("Node", "n", labelled(a="b"))
    assert sim.node_of("p") == "n"
