from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import failures


def test_a_pod_is_not_tried_until_its_last_gate_is_lifted(offline):
    sim = offline()
    sim.add(node("n"), pod("p", schedulingGates=[{"name": "a"}, {"name": "b"}]))
    sim.patch("Pod", "p", {"spec": {"schedulingGates": [{"name": "b"}]}})
    sim.advance(400)
    assert (sim.node_of("p"), failures(sim, "p")) == (None, 0)
    sim.patch("Pod", "p", {"spec": {"schedulingGates": None}})
    assert sim.node_of("p") == "n"
