"""PreScore, Score and NormalizeScore, and the sample of nodes that they see."""

from collections import Counter

import numpy as np
import pytest

from kuberth.engine.sampling import nodes_to_find
from kuberth.framework import CycleState, Status, default_normalize_score
from kuberth.sandbox.manifests import node, pod
from tests.support.config import profile
from tests.unit.engine.support import info, only, plugin

BY_RANK = {
    "score": lambda state, pod, node: int(node.labels["rank"]),
    "score_nodes": lambda state, pod, nodes: nodes.label("rank").map(int, 0),
}


def ranked(**ranks):
    return [node(name, labels={"rank": str(rank)}) for name, rank in ranks.items()]


@pytest.mark.parametrize("form", BY_RANK)
def test_either_form_of_score_chooses_the_node_and_gives_the_other(offline, form):
    rank = plugin(**{form: BY_RANK[form]})
    sim = offline(rank)
    sim.add(*ranked(a=10, b=90, c=50), pod("web"))
    assert sim.node_of("web") == "b"
    scorer, web, nodes = rank(None, sim.handle), info(sim, "web"), sim.handle.nodes
    assert [scorer.score(CycleState(), web, each) for each in nodes] == [10, 90, 50]
    assert list(scorer.score_nodes(CycleState(), web, nodes)) == [10, 90, 50]


def test_scores_are_normalised_then_weighted(offline):
    rank = plugin(
        "Rank", score=BY_RANK["score"], normalize_score=lambda state, pod, nodes, raw: default_normalize_score(raw)
    )
    enabled = [{"name": "Rank", "weight": 3}, {"name": "Flat"}]
    settings = profile(score={"disabled": [{"name": "*"}], "enabled": enabled})
    sim = offline(rank, plugin("Flat", score=lambda *_: 7), profiles=[settings])
    sim.add(*ranked(a=1000, b=3000), pod("web"))
    scores = sim.handle.run_score_plugins(CycleState(), info(sim, "web"), sim.handle.nodes)
    assert (scores["a"], scores.total.tolist()) == ({"Rank": 99, "Flat": 7}, [106, 307])
    with pytest.raises(KeyError):
        scores["missing"]


@pytest.mark.parametrize(
    ("raw", "reverse", "normalised"),
    [([0, 0], False, [0, 0]), ([0, 0], True, [100, 100]), ([1, 3], False, [33, 100]), ([1, 3], True, [67, 0])],
)
def test_default_normalisation(raw, reverse, normalised):
    assert default_normalize_score(np.array(raw), reverse=reverse).tolist() == normalised


def test_pre_score_gets_the_feasible_nodes_and_may_skip(offline):
    scored = []

    def pre_score(state, pod, nodes):
        state.write("feasible", nodes.names)
        return Status.skip() if pod.name == "skipped" else None

    def score_nodes(state, pod, nodes):
        scored.append((pod.name, state.read("feasible")))
        return [0] * len(nodes)

    sim = offline(plugin(pre_score=pre_score, score_nodes=score_nodes))
    sim.add(node("a"), node("tiny", cpu="10m"), node("c"), pod("skipped"), pod("web"))
    assert scored == [("web", ["a", "c"])]
    assert sim.node_of("skipped")


def test_a_lone_feasible_node_is_not_scored(offline):
    sim = offline(plugin(score=lambda *_: 1 / 0))
    sim.add(node("a"), node("tiny", cpu="10m"), pod("web"))
    assert sim.node_of("web") == "a"


def test_ties_are_broken_at_random_and_repeatably(offline):
    def placements():
        sim = offline(**only(point="score"))
        sim.add(*map(node, "abc"), *(pod(f"p{n}", cpu="1m") for n in range(90)))
        return [sim.node_of(f"p{n}") for n in range(90)]

    first = placements()
    assert min(first.count(name) for name in "abc") > 15
    assert placements() == first


@pytest.mark.parametrize(
    ("nodes", "percentage", "wanted"),
    [(99, 0, 99), (150, 0, 100), (500, 0, 230), (1000, 0, 420), (5000, 0, 500), (9000, 0, 450), (500, 100, 500)],
)
def test_sample_sizes_are_upstreams(nodes, percentage, wanted):
    assert nodes_to_find(nodes, percentage) == wanted


def three_zones():
    return [node(f"{zone}{n}", zone=zone, labels={"last": str(n == 99)}) for zone in "xyz" for n in range(100)]


@pytest.mark.parametrize(
    ("methods", "settings", "sampled"),
    [
        ({}, {}, 300),
        ({}, {"percentageOfNodesToScore": 40}, 120),
        ({"filter": lambda *_: None}, {}, 144),
        ({"score": lambda *_: 0}, {}, 144),
        ({"score": lambda *_: 0}, {"percentageOfNodesToScore": 100}, 300),
    ],
)
def test_every_node_is_scored_unless_asked_or_a_plugin_is_per_node(offline, methods, settings, sampled):
    sizes = []
    sim = offline(plugin(pre_score=lambda state, pod, nodes: sizes.append(len(nodes)), **methods), **settings)
    sim.add(*three_zones(), pod("web"))
    assert sizes == [sampled]


def test_samples_take_turns_span_zones_and_miss_no_rare_node(offline):
    samples = []
    sim = offline(plugin(pre_score=lambda state, pod, nodes: samples.append(nodes.names)), percentageOfNodesToScore=1)
    sim.add(*three_zones(), *map(pod, "abc"), pod("picky", nodeSelector={"last": "True"}), pod("huge", cpu="9"))
    assert len({*samples[0], *samples[1], *samples[2]}) == 300
    assert sorted(Counter(name[0] for name in samples[0]).values()) == [33, 33, 34]
    assert sorted(samples[3]) == ["x99", "y99", "z99"]
    assert "300 Insufficient cpu" in sim.why_pending("huge")
