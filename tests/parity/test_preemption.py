"""Rules for choosing among preemption's candidates that random clusters seldom turn on."""

import pytest

from kuberth.sandbox.manifests import node
from tests.parity.cases import pod

WEB = {"app": "web"}
NOT_DB = {"matchExpressions": [{"key": "app", "operator": "NotIn", "values": ["db"]}]}
EARLY, LATE = "2020-01-01T00:00:00Z", "2021-01-01T00:00:00Z"


def chosen_node(bench, *others):
    comparison = bench.replay([node("a"), node("b"), *others], pod("probe", cpu="4", priority=100))
    assert not comparison.differences
    return comparison.upstream.nominated


@pytest.mark.parametrize(
    ("on_a", "on_b"),
    [pytest.param([10, 1], [10, 2], id="lower sum"), pytest.param([10], [10, -5], id="a negative priority adds too")],
)
def test_the_sum_of_priorities_comes_before_start_times(bench, on_a, on_b):
    victims = [
        pod(f"{name}{priority}", nodeName=name, priority=priority, status={"startTime": started})
        for name, priorities, started in (("a", on_a, EARLY), ("b", on_b, LATE))
        for priority in priorities
    ]
    assert chosen_node(bench, *victims) == "a"


@pytest.mark.parametrize(
    ("selector", "labels", "disrupted", "expected"),
    [
        pytest.param(NOT_DB, WEB, {}, "b", id="protected"),
        pytest.param(NOT_DB, WEB, {"cheap": EARLY}, "a", id="already disrupted"),
        pytest.param(NOT_DB, {}, {}, "a", id="no labels"),
        pytest.param({}, WEB, {}, "a", id="empty selector"),
        pytest.param(None, WEB, {}, "a", id="no selector"),
    ],
)
def test_whom_a_spent_budget_protects(bench, selector, labels, disrupted, expected):
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "spent", "namespace": "default"},
        "spec": {"selector": selector},
        "status": {"disruptionsAllowed": 0, "disruptedPods": disrupted},
    }
    cheap, dear = pod("cheap", nodeName="a", labels=labels), pod("dear", nodeName="b", priority=10)
    assert chosen_node(bench, budget, cheap, dear) == expected
