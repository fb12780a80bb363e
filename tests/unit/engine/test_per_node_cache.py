from collections import Counter

import pytest

from kuberth.framework import FilterPlugin, ScorePlugin, Status
from kuberth.sandbox.manifests import node, pod
from tests.support.config import load


@pytest.fixture
def asked():
    return Counter()


@pytest.fixture
def teams(asked):
    class Teams(FilterPlugin, ScorePlugin):
        def pod_template(self, pod):
            return pod.labels.get("team"), pod.spec.node_selector

        def filter(self, state, pod, node):
            asked["filter", node.name] += 1
            if node.labels.get("team") == "broken":
                return Status.error("unlucky")
            return None if node.labels.get("team") == pod.labels["team"] else Status.unresolvable("other team")

        def score(self, state, pod, node):
            asked["score", node.name] += 1
            return int(node.labels["rank"])

    return Teams


def owned(name, team, rank=0):
    return node(name, "64", labels={"team": team, "rank": str(rank)})


def place(sim, name, team="x"):
    sim.add(pod(name, "1m", "1Mi", labels={"team": team, "index": name}))
    return sim.node_of(name)


def test_each_node_is_asked_once_for_each_template(offline, teams, asked):
    sim = offline(teams)
    sim.add(owned("a", "x", 100), owned("b", "x"), owned("c", "y"))
    assert [place(sim, f"p{n}") for n in range(3)] == ["a"] * 3
    assert asked == Counter([*(("filter", name) for name in "abc"), ("score", "a"), ("score", "b")])
    assert place(sim, "other", "y") == "c"
    assert asked["filter", "a"] == 2


def test_only_a_node_that_changed_is_asked_again(offline, teams, asked):
    sim = offline(teams)
    sim.add(owned("a", "x", 50), owned("b", "x"), owned("c", "y", 100))
    place(sim, "first")
    asked.clear()
    sim.patch("Node", "c", {"metadata": {"labels": {"team": "x"}}})
    assert place(sim, "second") == "c"
    assert set(asked) == {("filter", "c"), ("score", "c")}


def test_answers_follow_their_nodes_when_others_come_and_go(offline, teams, asked):
    sim = offline(teams)
    sim.add(owned("a", "x", 100), owned("b", "x", 50), owned("c", "x"), owned("d", "y"))
    place(sim, "first")
    asked.clear()
    sim.delete("Node", "a")
    assert (place(sim, "second"), asked) == ("b", {})
    sim.add(owned("a", "y", 100), owned("e", "x", 90))
    assert place(sim, "third") == "e"


def test_an_error_is_not_remembered_and_a_reload_forgets_the_rest(offline, teams, asked):
    sim = offline(teams)
    sim.add(owned("a", "x"), owned("b", "broken"))
    place(sim, "web")
    assert sim.why_pending("web") == 'running Filter plugin "Teams": unlucky'
    sim.advance(2)
    assert (asked["filter", "a"], asked["filter", "b"]) == (1, 2)
    sim.start(sim.scheduler.reload(load(teams)))
    assert asked["filter", "a"] == 2


def test_a_cached_plugin_needs_no_sampling(offline, teams):
    sim = offline(teams)
    sim.add(*(owned(f"n{n}", "x", 100 * (n == 299)) for n in range(300)))
    assert [place(sim, f"p{n}") for n in range(3)] == ["n299"] * 3
