from kuberth.framework import PermitPlugin, Status
from kuberth.sandbox.manifests import node, pod


def test_a_pod_waits_until_a_node_has_room(offline):
    sim = offline()
    sim.add(node("small", cpu="1"), pod("web", cpu="2"))
    assert sim.why_pending("web").startswith("0/1 nodes are available: 1 Insufficient cpu.")
    sim.add(node("large"))
    assert (sim.node_of("web"), sim.why_pending("web")) == ("large", None)


def test_timeouts_pass_in_virtual_time(offline):
    class Hold(PermitPlugin):
        def permit(self, state, pod, node_name):
            return Status.wait(600)

    sim = offline(Hold)
    sim.add(node("n"), pod("web"))
    sim.advance(599)
    assert sim.why_pending("web") is None
    sim.advance(1)
    assert "rejected due to timeout after waiting 10m0s" in sim.why_pending("web")
