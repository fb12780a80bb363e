from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import scores

BALANCED = "NodeResourcesBalancedAllocation"


def test_two_resources_score_by_half_their_gap(offline):
    sim = offline()
    sim.add(node("even", "4", "4Gi"), node("uneven", "2", "8Gi"), node("no-memory", "2", "0"))
    assert scores(sim, BALANCED, pod("p", "1", "1Gi")) == [100, 81, 100]
    assert scores(sim, BALANCED, pod("p", None, None)) is None


def test_three_resources_score_by_standard_deviation(offline):
    sim = offline(args={BALANCED: {"resources": [{"name": each} for each in ("cpu", "memory", "a.io/gpu")]}})
    sim.add(node("three", "4", "2Gi", resources={"a.io/gpu": "4"}), node("two", "4", "2Gi"))
    assert scores(sim, BALANCED, pod("p", "1", "1Gi", resources={"a.io/gpu": "3"})) == [79, 87]
