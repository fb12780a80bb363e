"""Each deliberate difference at its smallest. If upstream mends one, its test fails and the exception can go."""

import pytest

from kuberth.sandbox.manifests import node
from tests.parity import exceptions
from tests.parity.cases import nominee, only_on, over_zones, pod

WEB = {"app": "web"}


def test_evicting_a_terminating_pod_does_not_lower_the_skew(bench):
    cluster = [
        node("crowded", zone="a"),
        node("cordoned", zone="b", unschedulable=True),
        pod("staying", labels=WEB, nodeName="crowded", priority=100),
        pod("leaving", labels=WEB, nodeName="crowded", terminating=True),
    ]
    probe = pod("probe", labels=WEB, priority=10, topologySpreadConstraints=over_zones({"matchLabels": WEB}))
    comparison = bench.replay(cluster, probe)

    assert comparison.upstream.victims == {"default/leaving"}
    assert not comparison.kuberth.victims
    assert exceptions.exception_for(comparison) is exceptions.terminating_victim_counted_twice


def test_an_empty_spread_selector_counts_no_nominee(bench):
    cluster = [node("promised", zone="a"), node("free", zone="b"), nominee("nominee", "promised")]
    comparison = bench.replay(cluster, pod("probe", topologySpreadConstraints=over_zones({})))

    assert comparison.upstream.feasible == {"free"}
    assert comparison.kuberth.feasible == {"free", "promised"}
    assert exceptions.exception_for(comparison) is exceptions.empty_selector_counts_nominees


def test_a_pre_filter_rejection_shows_no_internal_error(bench):
    comparison = bench.replay([node("a"), node("b")], pod("probe", affinity=only_on("a", "b")))

    assert comparison.upstream.post_filter == "not found"
    assert comparison.kuberth.post_filter == (
        "no new claims to deallocate, preemption: 0/2 nodes are available: 2 Preemption is not helpful for scheduling."
    )
    assert exceptions.exception_for(comparison) is exceptions.internal_error_in_message


@pytest.mark.parametrize(
    ("nominated", "upstream"),
    [
        ("named", "1 Insufficient cpu, 1 node(s) didn't satisfy plugin(s) [NodeAffinity NodeResourcesFit]"),
        ("other", "1 Insufficient cpu, 1 node(s) didn't match Pod's node affinity/selector"),
    ],
)
def test_a_nomination_does_not_change_why_nodes_were_ruled_out(bench, nominated, upstream):
    probe = pod("probe", cpu="9", affinity=only_on("named"), status={"nominatedNodeName": nominated})
    comparison = bench.replay([node("named"), node("other")], probe)

    assert comparison.upstream.rejection.endswith(upstream)
    assert comparison.kuberth.rejection.endswith("1 node(s) didn't satisfy plugin(s) [NodeAffinity]")
    assert exceptions.exception_for(comparison) is exceptions.nomination_garbles_narrowing


def test_a_host_port_stays_taken_until_its_last_user_goes(bench):
    """Random clusters have no two users of a port on a node."""
    containers = [{"name": "main", "image": "app", "ports": [{"containerPort": 80, "hostPort": 80}]}]
    users = [pod(name, nodeName="a", containers=containers) for name in ("first", "second")]
    assert not bench.replay([node("a"), *users], pod("early", containers=containers)).differences

    bench.world.delete(users[0])
    comparison = bench.compare(pod("late", containers=containers))

    assert comparison.upstream.feasible == {"a"}
    assert "didn't have free ports" in comparison.kuberth.rejection


def test_an_image_counts_for_more_as_soon_as_it_spreads(bench, monkeypatch):
    """Random runs restart kube-scheduler when images change. Left running, it keeps an idle node's old count."""
    image = {"status": {"images": [{"names": ["registry.k8s.io/pause:3.10"], "sizeBytes": 900 * 2**20}]}}
    has_it, gets_it, busy = node("has-it"), node("gets-it"), node("busy", unschedulable=True)
    has_it["status"] |= image["status"]
    # The probes that kube-scheduler binds must go elsewhere, since a new pod refreshes a node.
    has_it["spec"]["taints"] = [{"key": "spot", "effect": "PreferNoSchedule"}]
    before = bench.replay([busy, has_it, gets_it], pod("early"))
    assert not before.differences

    monkeypatch.setattr(bench.oracle, "restart", lambda: None)
    bench.world.patch(gets_it, image)
    after = bench.compare(pod("late"))

    idle, fresh = ("has-it", "ImageLocality"), ("gets-it", "ImageLocality")
    assert after.upstream.scores[idle] == before.upstream.scores[idle] < after.upstream.scores[fresh]
    assert after.kuberth.scores[idle] == after.kuberth.scores[fresh] == after.upstream.scores[fresh]
