from kuberth.sandbox.manifests import node
from kuberth_plugins.node_unschedulable import NodeUnschedulable
from tests.parity import reproducer
from tests.parity.cases import pod
from tests.parity.exceptions import is_mismatch


def test_a_broken_plugin_is_caught_and_its_cluster_cut_down(bench, monkeypatch):
    monkeypatch.setattr(NodeUnschedulable, "filter_nodes", lambda *_: [])
    cluster = [node("a"), node("b"), node("cordoned", unschedulable=True), pod("bystander", nodeName="a")]
    mismatch = bench.replay(cluster, pod("probe"))
    assert is_mismatch(mismatch)

    replayed = reproducer.replay(bench, reproducer.report(bench, mismatch))

    assert [each["metadata"]["name"] for each in replayed.cluster if each["kind"] != "Namespace"] == ["cordoned"]
    assert replayed.differences["feasible"] == (set(), {"cordoned"})
