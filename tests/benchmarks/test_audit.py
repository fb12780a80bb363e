import pytest

from benchmarks import manifests, workloads
from benchmarks.audit import (
    AuditError,
    audit,
    audit_conditions,
    audit_devices,
    audit_fast_disks,
    audit_victims,
    audit_volumes,
)
from benchmarks.manifests import placed
from benchmarks.workloads import Size
from kuberth.sandbox.manifests import node, pod

NODES = manifests.nodes(10)


def on(pods, *numbers):
    return [placed(each, f"node-{number}") for each, number in zip(pods, numbers, strict=False)]


def test_an_overcommitted_node_fails():
    first, second = (pod(name, cpu="3", nodeName="n") for name in "ab")
    audit([node("n")], [first, pod("waiting", cpu="1001m")])
    with pytest.raises(AuditError, match="n is overcommitted on cpu"):
        audit([node("n")], [first, second])


def test_a_pending_pod_that_fits_fails():
    audit([node("n")], [pod("choosy", nodeSelector={"disk": "tape"})])
    with pytest.raises(AuditError, match="waiting is pending, but fits on n"):
        audit([node("n")], [pod("a", cpu="3", nodeName="n"), pod("waiting", cpu="1")])


def test_a_pending_pod_without_its_condition_fails():
    audit_conditions([pod("told") | {"status": {"conditions": [{"reason": "Unschedulable"}]}}])
    with pytest.raises(AuditError, match="untold is pending"):
        audit_conditions([pod("untold")])


@pytest.mark.parametrize(
    ("build", "right", "wrong", "problem"),
    [
        (workloads.all_different, [0], [1], "does not accept"),
        (workloads.zone_spread, [0, 1, 2], [0, 3, 6], "skewed"),
        (workloads.anti_affinity, [0, 1, 2], [0, 1, 0], "repel"),
        (workloads.pod_affinity, [0, 3, 6], [0, 3, 1], "attract"),
    ],
)
def test_a_broken_placement_rule_fails(build, right, wrong, problem):
    pods = build(Size(10, 10)).backlog
    audit(NODES, on(pods, *right))
    with pytest.raises(AuditError, match=problem):
        audit(NODES, on(pods, *wrong))


def test_only_outranked_pods_may_go_and_they_must_really_go():
    low, high, rival = pod("low"), *(pod(name, priorityClassName="high", nodeName="n") for name in ("high", "rival"))
    assert audit_victims([low, high], [high]) == 1
    with pytest.raises(AuditError, match="low has gone"):
        audit_victims([low], [])
    with pytest.raises(AuditError, match="rival has gone"):
        audit_victims([rival, high], [high])
    with pytest.raises(AuditError, match="low has not gone"):
        audit_victims([low, high], [low | {"metadata": {"name": "low", "deletionTimestamp": "now"}}, high])


def test_a_volume_out_of_reach_or_over_the_limit_fails():
    workload = workloads.volumes(Size(10, 180))
    in_first_zone = workload.backlog[::3]
    audit_volumes(NODES, on(in_first_zone, *[0] * 39), workload.existing)
    with pytest.raises(AuditError, match="too many volumes"):
        audit_volumes(NODES, on(in_first_zone, *[0] * 40), workload.existing)
    with pytest.raises(AuditError, match="cannot reach"):
        audit_volumes(NODES, on(in_first_zone, 1), workload.existing)


@pytest.mark.parametrize(
    ("consumer", "pool", "device", "problem"),
    [
        ("job-0", "node-0", "gpu-1", "not reserved"),
        ("job-1", "node-0", "gpu-0", "taken"),
        ("job-1", "node-5", "gpu-1", "not on"),
    ],
)
def test_a_wrong_allocation_fails(consumer, pool, device, problem):
    def claim(name, consumer, pool, device):
        allocation = {"devices": {"results": [{"pool": pool, "device": device}]}}
        return manifests.device_claim(name) | {
            "status": {"allocation": allocation, "reservedFor": [{"name": consumer}]}
        }

    workload = workloads.devices(Size(10, 12))
    pods, first = on(workload.backlog, 0, 0), claim("gpu-0", "job-0", "node-0", "gpu-0")
    audit_devices(pods, [first, claim("gpu-1", "job-1", "node-0", "gpu-1")], workload.existing)
    with pytest.raises(AuditError, match=problem):
        audit_devices(pods, [first, claim("gpu-1", consumer, pool, device)], workload.existing)


def test_a_plugin_that_did_not_run_fails():
    audit_fast_disks(NODES, on([pod("a")], 2))
    with pytest.raises(AuditError, match="slow disk"):
        audit_fast_disks(NODES, on([pod("a")], 1))
