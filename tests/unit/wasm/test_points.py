"""What each export's result means."""

import struct

import pytest

from kuberth.framework import Action, BindPlugin, ClusterEvent
from kuberth.objects import NODES, PODS
from kuberth.sandbox.manifests import node, pod
from kuberth_plugins.wasm.abi import cluster_events
from tests.unit.engine.support import nomination, relabel
from tests.unit.wasm.guests import BUFFER, OK, OK64, STUBS, say, text

BY_DIGIT = "(call $high (call $node_digit))"
NO_DEFAULTS = {"disabled": [{"name": "*"}], "enabled": [{"name": "Guest"}]}


def test_every_point_runs_in_order(run, said):
    order = ["prefilter", *["filter"] * 2, "prescore", *["score"] * 2, "normalizescore"]
    order += ["reserve", "permit", "prebind", "bind", "postbind"]
    sim = run(nodes=2, points={"bind": NO_DEFAULTS}, **{name: say(name) + body for name, body in STUBS.items()})
    assert said() == ["_start", "enqueue"]
    sim.add(pod("p"))
    assert said() == ["_start", *order]
    assert sim.node_of("p")


def test_each_node_has_its_own_status_and_reason(run):
    reject = f"""(if (i32.lt_u (call $node_digit) (i32.const 3))
                   (then (call $result.status_reason (i32.const 4096) (call $currentNodeName {BUFFER}))))
                 (i32.const 3)"""
    sim = run(filter=reject)
    sim.add(pod("p"))
    assert sim.why_pending("p").startswith("0/3 nodes are available: 1 n1, 1 n2, 1 node(s) were rejected by Guest.")


def test_a_filter_sees_only_what_earlier_filters_kept_and_only_a_sample(run, said):
    sim = run(nodes=0, filter=f"(call $say (call $currentNodeName {BUFFER})) {OK}")
    sim.add(node("cordoned", unschedulable=True), *(node(f"n{number}") for number in range(400)), pod("p"))
    asked = said()
    assert "cordoned" not in asked
    assert 128 < len(asked) == len(set(asked)) < 400


def test_pre_filter_narrows_the_nodes(run):
    sim = run(prefilter=f"(call $result.node_names {text(b'n2' + bytes(2) + b'n3')}) {OK}")
    sim.add(*(pod(f"p{number}") for number in range(3)))
    assert {sim.node_of(f"p{number}") for number in range(3)} == {"n2"}


def test_pre_filter_skips_the_filter(run):
    sim = run(prefilter="(i32.const 5)", filter="unreachable")
    sim.add(pod("p"))
    assert sim.node_of("p")


def test_pre_filter_runs_first_even_if_the_profile_leaves_it_out(run, said):
    points = {"preFilter": {"disabled": [{"name": "Guest"}]}}
    sim = run(nodes=2, points=points, prefilter=say("prefilter") + "(i32.const 2)", score=say("score") + OK64)
    sim.add(pod("p"), pod("q"))
    assert said() == ["prefilter", "score", "score"] * 2


@pytest.mark.parametrize(("scores", "winner"), [("", "n3"), ("null", "n3"), ('{"n3":0,"n1":90,"n2":5}', "n1")])
def test_scores_are_normalized_by_name(run, said, scores, winner):
    normalize = f"(call $say (call $nodeScoreList {BUFFER})) (call $result.normalized_score_list {text(scores)}) {OK}"
    sim = run(prescore=f"(call $say (call $filteredNodeList {BUFFER})) {OK}", score=BY_DIGIT, normalizescore=normalize)
    sim.add(pod("p"))
    assert said() == ['["n1","n2","n3"]', '{"n1":1,"n2":2,"n3":3}']
    assert sim.node_of("p") == winner


@pytest.mark.parametrize(
    ("exports", "message"),
    [
        ({"filter": f"(call $result.status_reason {text('oops')}) (i32.const 1)"}, 'Filter plugin "Guest": oops'),
        ({"filter": "(i32.const 77)"}, "unknown status 77"),
        ({"filter": "(call $result.status_reason (i32.const -9) (i32.const 99)) (i32.const 1)"}, "outside its memory"),
        ({"score": "(call $high (i32.const -4))"}, "scored -4"),
        ({"score": "(i64.const 2)"}, 'Score plugin "Guest": node(s) were rejected'),
        ({"score": OK64, "normalizescore": f"(call $result.normalized_score_list {text('[')}) {OK}"}, "cannot be read"),
        (
            {"score": OK64, "normalizescore": f"""(call $result.normalized_score_list {text('{"n1":1}')}) {OK}"""},
            "no score for node 'n2'",
        ),
        ({"reserve": "(i32.const 1)"}, 'Reserve plugin "Guest": the guest returned Error'),
        ({"permit": "(call $high (i32.const 1))"}, 'Permit plugin "Guest"'),
        ({"filter": OK, "prebind": "(i32.const 1)"}, 'PreBind plugin "Guest"'),
    ],
)
def test_a_bad_answer_fails_the_attempt(run, exports, message):
    sim = run(**exports)
    sim.add(pod("p"))
    assert message in sim.why_pending("p")


def test_permit_waits_for_its_milliseconds_and_then_unreserves(run, said):
    sim = run(permit="(i64.or (call $high (i32.const 4)) (i64.const 1500))", unreserve=say("unreserve"))
    sim.add(pod("p"))
    sim.advance(1.4)
    assert (said(), sim.why_pending("p")) == ([], None)
    sim.advance(0.2)
    assert said() == ["unreserve"]
    assert "timeout after waiting 1.5s" in sim.why_pending("p")


def test_a_bind_that_reports_success_leaves_the_binding_to_the_next_binder(run):
    bound = []

    class Next(BindPlugin):
        async def bind(self, state, pod, node_name):
            bound.append(pod.name)
            await self.handle.api.bind(pod, node_name)

    sim = run(Next, points={"bind": {"disabled": [{"name": "DefaultBinder"}]}}, **STUBS)
    sim.add(pod("p"))
    assert bound == ["p"]
    assert sim.node_of("p")


def test_a_post_filter_that_nominates_nothing_leaves_the_pod_to_preemption(run):
    sim = run(nodes=1, points={"postFilter": {"enabled": [{"name": "Guest"}]}}, **STUBS)
    assert sim.handle.list_plugins()["postFilter"][0] == "Guest"
    sim.add(pod("low", cpu="4"))
    sim.add(pod("high", cpu="4", priority=10))
    sim.advance(2)
    assert sim.node_of("high") == "n1"


@pytest.mark.parametrize(("name", "nominated"), [("n2", "n2"), ("nowhere", None)])
def test_post_filter_nominates_a_node_that_exists(run, said, name, nominated):
    nominate = f"(call $say (call $nodeToStatusMap {BUFFER})) (call $result.nominated_node_name {text(name)})"
    sim = run(
        nodes=2, filter="(i32.add (call $node_digit) (i32.const 1))", postfilter=f"{nominate} (i64.const {2**32})"
    )
    sim.add(pod("p"))
    assert said() == ['{"n1":2,"n2":3}']
    assert nomination(sim, "p") == nominated


def test_only_the_registered_events_wake_a_pod(run, said):
    records = text(struct.pack("<II", 1, 1) + b"odd")
    sim = run(nodes=1, enqueue=f"(call $result.cluster_events {records})", prefilter=say("tried") + "(i32.const 3)")
    sim.add(pod("p"))
    relabel(sim, "Node", "n1", new="label")
    sim.advance(20)
    assert said() == ["tried"]
    sim.add(node("n2"))
    assert said() == ["tried"]


@pytest.mark.parametrize(
    ("records", "events"),
    [
        ([], None),
        ([(1, 1), (10, 1)], None),
        ([(4, 63), (99, 63)], []),
        ([(1, 63)], [ClusterEvent(NODES, Action.ALL)]),
        ([(1, 8 | 16)], [ClusterEvent(NODES, Action.UPDATE_LABEL | Action.UPDATE_NODE_TAINT)]),
        ([(0, 2 | 4)], [ClusterEvent(PODS, Action.DELETE | Action.UPDATE)]),
    ],
)
def test_cluster_events(records, events):
    assert cluster_events(records) == events
