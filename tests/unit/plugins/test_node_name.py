import msgspec

from kuberth.framework import CycleState, PodInfo
from kuberth.objects import PODS
from kuberth.sandbox.manifests import node, pod


def test_only_the_named_node_passes(offline):
    sim = offline()
    sim.add(node("a"), node("b"))
    named = PodInfo(PODS.decode(msgspec.json.encode(pod("p", nodeName="b"))))
    statuses = sim.handle.run_filter_plugins_with_nominated_pods(CycleState(), named, sim.handle.nodes)
    assert statuses.passed.tolist() == [False, True]
    assert statuses["a"].message == "node(s) didn't match the requested node name"
