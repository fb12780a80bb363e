import pytest

from benchmarks import workloads
from benchmarks.audit import AuditError, audit
from kuberth.sandbox.manifests import node, pod


def placed(manifest, node_name):
    return manifest | {"spec": manifest["spec"] | {"nodeName": node_name}}


def test_an_overcommitted_node_fails():
    first, second = (pod(name, cpu="3", nodeName="n") for name in "ab")
    audit([node("n")], [first, pod("waiting", cpu="1001m")])
    with pytest.raises(AuditError, match="n is overcommitted on cpu"):
        audit([node("n")], [first, second])


def test_a_pending_pod_that_fits_fails():
    with pytest.raises(AuditError, match="waiting is pending, but fits on n"):
        audit([node("n")], [pod("a", cpu="3", nodeName="n"), pod("waiting", cpu="1")])


@pytest.mark.parametrize(("build", "problem"), [(workloads.zone_spread, "skewed"), (workloads.anti_affinity, "repel")])
def test_a_broken_topology_rule_fails(build, problem):
    nodes, pods = workloads.nodes(5), build(workloads.Size(5, 3)).backlog
    audit(nodes, [placed(each, f"node-{n}") for n, each in enumerate(pods)])
    with pytest.raises(AuditError, match=problem):
        audit(nodes, [placed(each, "node-0") for each in pods])
