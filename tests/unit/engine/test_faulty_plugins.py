"""A plugin that breaks its contract fails one pod's attempt, with the cause in an event, and nothing else."""

import asyncio

import numpy as np
import pytest

from kuberth.framework import (
    ClusterEvent,
    Code,
    FilterPlugin,
    PluginError,
    PostFilterResult,
    PreFilterResult,
    ScorePlugin,
    Status,
)
from kuberth.objects import NODES
from kuberth.sandbox.manifests import node, pod
from tests.unit.engine.support import condition, failures, only, plugin

POINTS = {
    "pre_enqueue": "PreEnqueue",
    "pre_filter": "PreFilter",
    "filter": "Filter",
    "pre_score": "PreScore",
    "score": "Score",
    "reserve": "Reserve",
    "permit": "Permit",
    "pre_bind": "PreBind",
}


def raising(error):
    def fail(*_):
        raise error

    return fail


FAULTS = {
    "raises": raising(ValueError("boom")),
    "exits": raising(SystemExit(1)),
    "is cancelled": raising(asyncio.CancelledError()),
    "returns an error": lambda: Status.error("boom"),
    "returns text": lambda: "yes",
    "has no reasons": lambda: Status(Code.UNSCHEDULABLE, None),
    "has text for reasons": lambda: Status(Code.UNSCHEDULABLE, "no room"),
    "has a number for a reason": lambda: Status.unschedulable(7),
    "has no code": lambda: Status(["no room"]),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("method", POINTS)
def test_a_fault_fails_one_pod_until_it_is_mended(offline, method, fault):
    broken = {"bad"}

    def misbehave(*args):
        name = args[0 if method == "pre_enqueue" else 1].name
        return FAULTS[fault]() if name in broken else 0 if method == "score" else None

    sim = offline(plugin(**{method: misbehave}))
    sim.add(node("a"), node("b"), pod("bad"), pod("good"))
    assert sim.node_of("good")
    assert condition(sim, "bad")["reason"] == "SchedulerError"
    assert failures(sim, "bad")[0].startswith(f'running {POINTS[method]} plugin "Probe": ')
    broken.clear()
    sim.advance(3)
    assert sim.node_of("bad")


@pytest.mark.parametrize(
    ("methods", "cause"),
    [
        ({"score": lambda *_: 101}, "scored 101 for node a, outside 0 to 100"),
        ({"score_nodes": lambda *_: [5, -1]}, "scored -1 for node b, outside 0 to 100"),
        ({"score": lambda *_: 0, "normalize_score": lambda *_: [0, 200]}, "scored 200 for node b"),
        ({"score": lambda *_: 0, "normalize_score": lambda *_: None}, "one score for each of 2 nodes"),
        ({"score": lambda *_: 0.5}, "must be a whole number, but got 0.5"),
        ({"score": lambda *_: None}, "must be a whole number, but got None"),
        ({"score_nodes": lambda *_: [1]}, "one score for each of 2 nodes"),
        ({"filter_nodes": lambda *_: [(np.ones(3, dtype=bool), Status.unschedulable())]}, "a boolean array"),
        ({"filter_nodes": lambda *_: [(np.ones(2, dtype=int), Status.unschedulable())]}, "a boolean array"),
        ({"filter_nodes": lambda *_: [(np.ones(2, dtype=bool), "no")]}, "returned 'no', not a Status"),
        ({"filter_nodes": lambda state, pod, nodes: nodes.allocatable("cpu").fill(0)}, "read-only"),
        ({"filter": lambda *_: False}, "returned False, not a Status"),
        ({"filter": lambda *_: Status.skip()}, "means nothing here"),
        ({"pre_filter": lambda *_: PreFilterResult("a")}, "narrowed to 'a', not a set of node names"),
        ({"pre_filter": lambda *_: PreFilterResult(None)}, "not a set of node names"),
        ({"pre_score": lambda *_: Status.unschedulable()}, "means nothing here"),
        ({"reserve": lambda *_: Status.wait(1)}, "means nothing here"),
        ({"reserve": lambda *_: asyncio.sleep(0)}, "Reserve cannot be async"),
        ({"permit": lambda *_: Status.wait(-1)}, "cannot wait for -1 seconds"),
        ({"permit": lambda *_: Status.wait(float("nan"))}, "cannot wait for nan seconds"),
    ],
)
def test_a_wrong_result_is_named(offline, methods, cause):
    sim = offline(plugin(**methods))
    sim.add(node("a"), node("b"), pod("web"))
    assert condition(sim, "web")["reason"] == "SchedulerError"
    assert 'plugin "Probe"' in sim.why_pending("web")
    assert cause in sim.why_pending("web")


@pytest.mark.parametrize("post_filter", [raising(ValueError()), lambda *_: "a", lambda *_: PostFilterResult(7)])
def test_a_faulty_post_filter_leaves_the_pod_waiting_for_room(offline, post_filter):
    sim = offline(plugin(post_filter=post_filter))
    sim.add(node("tiny", cpu="10m"), pod("web"))
    assert '1 Insufficient cpu. running PostFilter plugin "Probe": ' in sim.why_pending("web")
    sim.add(node("a"))
    assert sim.node_of("web") == "a"


def test_faults_in_unreserve_and_post_bind_do_not_stop_other_plugins(offline):
    calls = []
    sound = plugin(
        "Sound",
        unreserve=lambda state, pod, node: calls.append(pod.name),
        permit=lambda state, pod, node: Status.unschedulable("no") if pod.name == "refused" else None,
    )
    faulty = plugin(unreserve=raising(ValueError()), post_bind=raising(ValueError()))
    sim = offline(sound, faulty, plugin("Last", post_bind=lambda state, pod, node: calls.append(pod.name)))
    sim.add(node("a"), pod("refused"), pod("web"))
    assert (calls, failures(sim, "web")) == (["refused", "web"], [])


def test_a_sort_key_that_raises_fails_its_pod(offline):
    sorter = plugin(sort_key=lambda queued: int(queued.pod.labels["rank"]))
    sim = offline(sorter, **only(sorter, point="queueSort"))
    sim.add(node("a"), pod("ranked", labels={"rank": "1"}), pod("unranked"))
    assert (sim.node_of("ranked"), sim.why_pending("unranked")) == (
        "a",
        "running QueueSort plugin \"Probe\": KeyError: 'rank'",
    )


def test_keys_that_cannot_be_compared_lose_no_pod_and_are_logged_once(offline, logs):
    sorter = plugin(sort_key=lambda queued: queued.pod.labels.get("rank", 0))
    sim = offline(sorter, **only(sorter, point="queueSort"))
    sim.add(node("n"), pod("a"), pod("b", labels={"rank": "1"}), *map(pod, "cdef"))
    assert [each.name for each in sim.events("Scheduled")] == list("abcdef")
    assert sum("cannot be compared" in each["event"] for each in logs) == 1


@pytest.mark.parametrize("error", [ValueError(), SystemExit(), asyncio.CancelledError()], ids=repr)
def test_a_faulty_informer_handler_stops_nothing(offline, error):
    sim = offline()
    sim.handle.informer(NODES).subscribe(raising(error))
    sim.add(node("a"), pod("web"))
    assert sim.node_of("web") == "a"


def test_a_huge_or_malformed_reason_is_made_storable(offline):
    sim = offline(plugin(filter=lambda *_: Status.unresolvable("\ud800" + "x" * 100_000)))
    sim.add(node("a"), pod("web"))
    assert sim.why_pending("web").startswith("0/1 nodes are available: 1 ?xxx")
    assert len(sim.why_pending("web")) == 32 * 1024


def test_an_unreadable_pod_fails_alone_and_an_unreadable_node_gets_no_pods(offline):
    sim = offline()
    sim.add(node("odd", taints="none"), node("a", cpu="1"), pod("odd", cpu="lots"), pod("web"), pod("large", cpu="2"))
    assert sim.why_pending("odd").startswith("could not read the pod: ")
    assert (sim.node_of("web"), sim.node_of("large")) == ("a", None)


async def asynchronous(*_):
    pass


class Columnar(FilterPlugin, ScorePlugin):
    def filter_nodes(self, state, pod, nodes):
        return []

    def score_nodes(self, state, pod, nodes):
        return [0] * len(nodes)


@pytest.mark.parametrize(
    ("faulty", "cause"),
    [
        (type("Probe", (Columnar,), {"__init__": raising(ValueError("boom"))}), "ValueError: boom"),
        (plugin(filter=lambda *_: None, events=[(NODES,)]), "events_to_register must give ClusterEvents"),
        (plugin(filter=lambda *_: None, events=[ClusterEvent(NODES, print)]), "events_to_register must give"),
        (plugin(unreserve=asynchronous), "unreserve cannot be async"),
        (plugin(score=asynchronous), "score cannot be async"),
        (type("Probe", (Columnar,), {"filter": lambda *_: None}), "filter would never run"),
        (type("Probe", (Columnar,), {"score": lambda *_: 0}), "score would never run"),
    ],
)
def test_a_plugin_that_could_never_work_is_refused_at_start_up(offline, faulty, cause):
    with pytest.raises(PluginError, match=f'plugin "Probe": .*{cause}'):
        offline(faulty)
