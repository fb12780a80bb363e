import pytest

from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import ZONE, failures, labelled, reasons, scores

WEB = {"app": "web"}
SKEWED = "node(s) didn't match pod topology spread constraints"
SERVICE = {"kind": "Service", "metadata": {"name": "web", "namespace": "default"}, "spec": {"selector": WEB}}
TAINT = {"key": "t", "effect": "NoSchedule"}


def web(name, **spec):
    return pod(name, labels=WEB, **spec)


def spreading(when="DoNotSchedule", **fields):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": when, "labelSelector": {"matchLabels": WEB}}
    return web("p", topologySpreadConstraints=[rule | fields])


def test_score(offline):
    sim = offline()
    sim.add(
        *(node(name, zone=name) for name in "abc"),
        node("none"),
        *(web(f"w{n}", nodeName=on) for n, on in enumerate("aab")),
    )
    # Counts 2, 1 and 0, times ln 5, round to 3, 2 and 0.
    assert scores(sim, "PodTopologySpread", spreading("ScheduleAnyway")) == [0, 66, 200, 0]


def test_system_defaults_spread_a_services_pods(offline):
    sim = offline()
    sim.add(node("a", zone="a"), node("b", zone="b"), web("w", nodeName="a"))
    assert scores(sim, "PodTopologySpread", web("p")) is None
    sim.add(SERVICE)
    # round(2 ln 4 + 2 + 4) = 9 against 6.
    assert scores(sim, "PodTopologySpread", web("p")) == [132, 200]


@pytest.mark.parametrize(
    "change",
    [
        lambda sim: sim.delete("Pod", "w"),
        lambda sim: sim.patch("Pod", "w", labelled(app="other")),
        lambda sim: sim.patch("Pod", "w", {"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}),
        lambda sim: sim.add(web("w2", nodeName="full")),
        lambda sim: sim.delete("Node", "full"),
        lambda sim: sim.patch("Node", "full", labelled(**{ZONE: None})),
        lambda sim: sim.patch("Node", "full", {"spec": {"taints": [TAINT]}}),
        lambda sim: sim.patch("Node", "bare", labelled(**{ZONE: "c"})),
    ],
    ids=["deleted", "relabelled", "terminating", "evened", "zone gone", "zone unlabelled", "zone tainted", "new zone"],
)
def test_wakes_only_when_the_skew_may_have_changed(offline, change):
    sim = offline()
    sim.add(
        node("a", zone="a"),
        node("full", "0", zone="b"),
        node("bare"),
        web("w", nodeName="a"),
        spreading(nodeTaintsPolicy="Honor"),
    )
    assert reasons(sim, "p") == f"1 Insufficient cpu, 1 {SKEWED}, 1 {SKEWED} (missing required label)"
    sim.add(pod("stranger", nodeName="a"), web("abroad", namespace="other", nodeName="a"))
    sim.patch("Node", "bare", labelled(x="y"))
    assert failures(sim, "p") == 1
    change(sim)
    assert sim.node_of("p")


def test_min_domains_waits_for_another_zone(offline):
    sim = offline()
    sim.add(node("a", zone="a"), web("w", nodeName="a"), spreading(minDomains=2))
    assert reasons(sim, "p") == f"1 {SKEWED}"
    sim.add(node("b", zone="b"))
    assert sim.node_of("p") == "b"


def test_a_default_constraint_ends_with_the_service(offline):
    rule = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    sim = offline(args={"PodTopologySpread": {"defaultingType": "List", "defaultConstraints": [rule]}})
    sim.add(SERVICE, node("bare"), web("p"))
    assert sim.node_of("p") is None
    sim.delete("Service", "web")
    assert sim.node_of("p") == "bare"
