import pytest

from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import failures, reasons


def listening(name, port, **spec):
    return pod(name, containers=[{"name": "main", "ports": [{"hostPort": 80} | port]}], **spec)


@pytest.mark.parametrize(
    ("wanted", "fits"),
    [
        ({}, False),
        ({"hostIP": "10.0.0.1", "protocol": "TCP"}, False),
        ({"hostIP": "10.0.0.2"}, True),
        ({"hostIP": "::"}, True),
        ({"protocol": "UDP"}, True),
        ({"hostPort": 81}, True),
    ],
)
def test_conflicts(offline, wanted, fits):
    sim = offline()
    sim.add(node("n"), listening("old", {"hostIP": "10.0.0.1"}, nodeName="n"), listening("p", wanted))
    assert bool(sim.node_of("p")) == fits


@pytest.mark.parametrize(
    "change", [lambda sim: sim.delete("Pod", "old"), lambda sim: sim.add(node("new"))], ids=["freed", "node added"]
)
def test_wakes_only_when_its_port_may_be_free(offline, change):
    sim = offline()
    sim.add(
        node("n"),
        listening("old", {}, nodeName="n"),
        listening("other", {"hostPort": 81}, nodeName="n"),
        listening("p", {}),
    )
    sim.delete("Pod", "other")
    assert (reasons(sim, "p"), failures(sim, "p")) == (
        "1 node(s) didn't have free ports for the requested pod ports",
        1,
    )
    change(sim)
    assert sim.node_of("p")
