import pytest

from kuberth.sandbox.manifests import node, pod


@pytest.mark.parametrize(
    "spec",
    [
        {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}}]},
        {"volumes": [{"name": "v", "ephemeral": {}}]},
    ],
)
def test_a_pod_with_claims_is_left_unschedulable(offline, spec):
    sim = offline()
    sim.add(node("n"), pod("p", **spec))
    assert sim.node_of("p") is None
    assert "Claims, which Kuberth does not support" in sim.why_pending("p")
