import pytest

from kuberth.sandbox.manifests import node, pod
from tests.unit.plugins.probes import PREFERRED, REQUIRED, ZONE, failures, labelled, reasons, scores

DB = {"app": "db"}


def term(**fields):
    return {"topologyKey": ZONE, "labelSelector": {"matchLabels": DB}} | fields


def near(**fields):
    return {"podAffinity": {REQUIRED: [term(**fields)]}}


def away(**fields):
    return {"podAntiAffinity": {REQUIRED: [term(**fields)]}}


def preferring(kind, weight):
    return {kind: {PREFERRED: [{"weight": weight, "podAffinityTerm": term()}]}}


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, [200, 54, 0]),  # raw 7, 1 - 2 and -4
        ({"hardPodAffinityWeight": 12}, [156, 200, 0]),
        ({"ignorePreferredTermsOfExistingPods": True}, None),
    ],
)
def test_score_from_placed_pods_terms(offline, args, expected):
    sim = offline(args={"InterPodAffinity": args})
    sim.add(*(node(name, zone=name) for name in "abc"))
    terms = [
        ("a", preferring("podAffinity", 7)),
        ("b", near()),
        ("b", preferring("podAntiAffinity", 2)),
        ("c", preferring("podAntiAffinity", 4)),
    ]
    sim.add(*(pod(f"old{n}", nodeName=on, affinity=each) for n, (on, each) in enumerate(terms)))
    assert scores(sim, "InterPodAffinity", pod("p", labels=DB)) == expected


@pytest.mark.parametrize(
    "change",
    [
        lambda sim: sim.add(pod("db", labels=DB, nodeName="n")),
        lambda sim: sim.add(pod("db", labels=DB)),
        lambda sim: sim.patch("Pod", "stranger", labelled(**DB)),
    ],
    ids=["placed", "scheduled", "relabelled"],
)
def test_affinity_wakes_only_for_a_companion(offline, change):
    sim = offline()
    sim.add(node("n", zone="a"), pod("p", affinity=near()))
    sim.add(pod("stranger", nodeName="n"), pod("abroad", labels=DB, namespace="other", nodeName="n"))
    assert (reasons(sim, "p"), failures(sim, "p")) == ("1 node(s) didn't match pod affinity rules", 1)
    change(sim)
    assert sim.node_of("p") == "n"


def test_the_first_of_a_group_wakes_when_the_last_one_leaves(offline):
    sim = offline()
    sim.add(
        node("a", zone="a", unschedulable=True),
        node("b", zone="b"),
        pod("db", labels=DB, nodeName="a"),
        pod("p", labels=DB, affinity=near()),
    )
    assert sim.node_of("p") is None
    sim.delete("Pod", "db")
    assert sim.node_of("p") == "b"


@pytest.mark.parametrize(
    ("holder", "reason"),
    [
        ("p", "didn't match pod anti-affinity rules"),
        ("old", "didn't satisfy existing pods anti-affinity rules"),
    ],
)
@pytest.mark.parametrize(
    "change",
    [
        lambda sim, target: sim.delete("Pod", "old"),
        lambda sim, target: sim.patch("Pod", target, labelled(app="other")),
        lambda sim, target: sim.delete("Node", "a"),
        lambda sim, target: sim.patch("Node", "b", labelled(**{ZONE: "elsewhere"})),
    ],
    ids=["deleted", "relabelled", "its node left", "rezoned"],
)
def test_anti_affinity_wakes_in_both_directions(offline, holder, reason, change):
    target = "old" if holder == "p" else "p"
    role = {holder: {"affinity": away()}, target: {"labels": DB}}
    sim = offline()
    sim.add(
        node("a", zone="z"),
        node("b", zone="z"),
        pod("old", nodeName="a", **role["old"]),
        pod("stranger", nodeName="a"),
        pod("p", **role["p"]),
    )
    sim.delete("Pod", "stranger")
    assert (reasons(sim, "p"), failures(sim, "p")) == (f"2 node(s) {reason}", 1)
    change(sim, target)
    assert sim.node_of("p")


def test_wakes_when_a_namespace_comes_to_match(offline):
    sim = offline()
    sim.add(
        {"kind": "Namespace", "metadata": {"name": "data"}},
        node("n", zone="a"),
        pod("db", labels=DB, namespace="data", nodeName="n"),
    )
    sim.add(pod("p", affinity=near(namespaceSelector={"matchLabels": {"team": "x"}})))
    assert sim.node_of("p") is None
    sim.patch("Namespace", "data", labelled(team="x"))
    assert sim.node_of("p") == "n"
